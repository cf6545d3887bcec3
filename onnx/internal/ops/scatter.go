package ops

import (
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/tensor"
)

func init() {
	checkReduction := func(n *Node) { n.OneOf("reduction", "none", "add", "mul", "max", "min") }
	register(
		Row{Name: "GatherElements", Since: 11, Inputs: 2, Attrs: Attrs{"axis": Int}, Run: gatherElements},
		Row{Name: "GatherND", Since: 11, Inputs: 2, Attrs: Attrs{"batch_dims": Int}, Run: gatherND},
		Row{Name: "Scatter", Since: 9, Inputs: 3, Attrs: Attrs{"axis": Int}, Run: scatterElements},
		Row{Name: "ScatterElements", Since: 11, Inputs: 3, Attrs: Attrs{"axis": Int, "reduction": Text}, Check: checkReduction, Run: scatterElements},
		Row{Name: "ScatterND", Since: 11, Inputs: 3, Attrs: Attrs{"reduction": Text}, Check: checkReduction, Run: scatterND},
		Row{
			Name: "TensorScatter", Since: 24, Inputs: 3, Attrs: Attrs{"axis": Int, "mode": Text},
			Check: func(n *Node) { n.OneOf("mode", "linear", "circular") }, Run: tensorScatter,
		},
		Row{Name: "ReverseSequence", Since: 10, Inputs: 2, Attrs: Attrs{"batch_axis": Int, "time_axis": Int}, Run: reverseSequence},
	)
}

// checkedBelow returns integers as int64s. One that is not from 0 to limit−1 fails the call that uses it.
func checkedBelow(c *Call, t *tensor.Tensor, what string, limit int) *tensor.Tensor {
	o := trace.Begin(c.Op, (*trace.Tensor)(t))
	return (*tensor.Tensor)(o.End(o.Index(o.In[0], what, limit))).Cast(tensor.Int64)
}

// alongAxis returns a vector as a tensor of some rank, whose other sizes are 1.
func alongAxis(vector *tensor.Tensor, axis, rank int) *tensor.Tensor {
	return vector.Reshape(slices.Repeat(ir.Shape{1}, rank).With(axis, vector.Len())...)
}

// elementsAxis returns the axis of GatherElements or ScatterElements, having checked the indices' other axes.
func elementsAxis(c *Call) int {
	x, indices := c.In(0), c.In(1)
	axis := c.Axis(c.Int("axis", 0), x.Rank())
	if indices.Rank() != x.Rank() ||
		!slices.EqualFunc(ir.Shape(indices.Shape()).With(axis, 0), x.Shape(), func(size, most int) bool { return size <= most }) {
		c.Failf("the indices are %v and the data %v; they must have its axes, and be no larger but along axis %d", indices.Shape(), x.Shape(), axis)
	}
	return axis
}

func gatherElements(c *Call) *tensor.Tensor {
	x, indices, axis := c.In(0), c.In(1), elementsAxis(c)
	for other, size := range indices.Shape() {
		if other != axis {
			x = x.Slice(other, 0, size)
		}
	}
	return x.Gather(axis, fromStart(indices, x.Dim(axis)))
}

func scatterElements(c *Call) *tensor.Tensor {
	x, indices, updates, axis := c.In(0), c.In(1), c.In(2), elementsAxis(c)
	if !slices.Equal(indices.Shape(), updates.Shape()) {
		c.Failf("the indices are %v and the updates %v; they must have one shape", indices.Shape(), updates.Shape())
	}
	rows := tensor.Full(tensor.Int64, 0)
	for a, size := range x.Shape() {
		coordinate := positionsAlong(indices.Dim(a), a, x.Rank())
		if a == axis {
			coordinate = checkedBelow(c, fromStart(indices, size), "index", size)
		}
		rows = rows.MulScalar(float64(size)).Add(coordinate)
	}
	return scatterRows(c, x.Reshape(x.Len(), 1), rows.Reshape(indices.Len()), updates.Reshape(indices.Len(), 1)).Reshape(x.Shape()...)
}

// addressedRows is for the ops whose indices have coordinates along their last axis. It returns the data as a matrix
// with a row for each slice that they can pick, the row that each picks, and the shape of those slices together.
func addressedRows(c *Call, batchAxes int) (matrix, rows *tensor.Tensor, picked []int) {
	x, indices := c.In(0), c.In(1)
	shape, last := ir.Shape(x.Shape()), indices.Rank()-1
	if batchAxes < 0 || batchAxes > last || batchAxes+indices.Dim(-1) > len(shape) || !shape[:batchAxes].Equal(indices.Shape()[:batchAxes]) {
		c.Failf("indices of the shape %v do not address data of the shape %v, with %d axes in common", indices.Shape(), shape, batchAxes)
	}
	addressed, list := batchAxes+indices.Dim(-1), ir.Shape(indices.Shape()[:last])
	rows = tensor.Full(tensor.Int64, 0, list...)
	for a, size := range shape[:addressed] {
		if rows = rows.MulScalar(float64(size)); a < batchAxes {
			rows = rows.Add(positionsAlong(size, a, last))
		} else {
			rows = rows.Add(checkedBelow(c, fromStart(indices.Select(last, a-batchAxes), size), "index", size))
		}
	}
	return x.Reshape(shape[:addressed].Len(), shape[addressed:].Len()), rows.Reshape(list.Len()), slices.Concat(list, shape[addressed:])
}

func gatherND(c *Call) *tensor.Tensor {
	matrix, rows, picked := addressedRows(c, c.Int("batch_dims", 0))
	return matrix.Take(0, rows).Reshape(picked...)
}

func scatterND(c *Call) *tensor.Tensor {
	matrix, rows, picked := addressedRows(c, 0)
	if !slices.Equal(c.In(2).Shape(), picked) {
		c.Failf("the updates are %v; they must be %v", c.In(2).Shape(), picked)
	}
	return scatterRows(c, matrix, rows, c.In(2).Reshape(rows.Len(), matrix.Dim(1))).Reshape(c.In(0).Shape()...)
}

// scatterRows writes each row of updates to a row of a matrix, by the node's reduction. With none, the last one wins.
func scatterRows(c *Call, matrix, rows, updates *tensor.Tensor) *tensor.Tensor {
	reduction := c.Text("reduction", "none")
	switch {
	case updates.Len() == 0:
		return matrix
	case reduction == "add" && matrix.DType() != tensor.Bool:
		return matrix.ScatterAdd(0, rows.Unsqueeze(1), updates)
	}
	combine := scatterReduction(reduction, matrix.DType())
	if reduction != "none" {
		sorted, order := rows.Cast(tensor.Int32).Sort(0, false)
		rows, updates = sorted, accumulateRuns(sorted.Unsqueeze(1), updates.Take(0, order), combine)
	}
	source := tensor.Full(tensor.Int32, -1, matrix.Dim(0)).Scatter(0, rows, tensor.Arange(rows.Len()))
	untouched := source.Less(tensor.Full(tensor.Int32, 0)).Unsqueeze(1)
	return tensor.Where(untouched, matrix, combine(matrix, updates.Take(0, source.ReLU())))
}

func scatterReduction(name string, dt tensor.DType) func(old, update *tensor.Tensor) *tensor.Tensor {
	switch {
	case name == "none":
		return func(_, update *tensor.Tensor) *tensor.Tensor { return update }
	case dt == tensor.Bool && (name == "add" || name == "max"):
		return (*tensor.Tensor).Or
	case dt == tensor.Bool:
		return (*tensor.Tensor).And
	case name == "max":
		return (*tensor.Tensor).Maximum
	case name == "min":
		return (*tensor.Tensor).Minimum
	}
	return (*tensor.Tensor).Mul
}

// accumulateRuns combines each row with those before it that have the same key, in log n passes. The keys are sorted.
func accumulateRuns(keys, rows *tensor.Tensor, combine func(a, b *tensor.Tensor) *tensor.Tensor) *tensor.Tensor {
	n := rows.Dim(0)
	for span := 1; span < n; span += min(span, n-span) {
		same := keys.Equal(keys.Slice(0, 0, n-span).PadWith(-1, 0, span, 0))
		rows = tensor.Where(same, combine(rows.Slice(0, 0, n-span).Pad(0, span, 0), rows), rows)
	}
	return rows
}

func tensorScatter(c *Call) *tensor.Tensor {
	cache, update := c.In(0), c.In(1)
	axis, rank := c.Axis(c.Int("axis", -2), cache.Rank()), cache.Rank()
	if axis == 0 || update.Rank() != rank || update.Dim(axis) > cache.Dim(axis) ||
		!ir.Shape(update.Shape()).With(axis, cache.Dim(axis)).Equal(cache.Shape()) {
		c.Failf("an update of the shape %v does not fit in %v along axis %d, which cannot be the first", update.Shape(), cache.Shape(), axis)
	}
	size, n := cache.Dim(axis), update.Dim(axis)
	if n == 0 {
		return cache
	}
	source := positionsAlong(size, axis, rank) // in the update, of each position in the cache
	if starts := c.Optional(2); starts != nil {
		starts = alongAxis(starts.Reshape(cache.Dim(0)), 0, rank)
		if c.Text("mode", "linear") == "linear" {
			source = source.Sub(checkedBelow(c, starts, "write index", size-n+1))
		} else {
			source = source.Sub(starts).Mod(tensor.Full(tensor.Int64, float64(size)))
		}
	}
	inside := source.Clamp(0, float64(n-1))
	return tensor.Where(inside.Equal(source), update.Gather(axis, inside), cache)
}

func reverseSequence(c *Call) *tensor.Tensor {
	x, batch, time := c.In(0), c.Int("batch_axis", 1), c.Int("time_axis", 0)
	if min(batch, time) != 0 || max(batch, time) != 1 {
		c.Failf("the batch axis is %d and the time axis %d; one must be 0 and the other 1", batch, time)
	}
	lengths := alongAxis(checkedBelow(c, c.In(1).Reshape(x.Dim(batch)), "length", x.Dim(time)+1), batch, x.Rank())
	steps := positionsAlong(x.Dim(time), time, x.Rank())
	return x.Gather(time, tensor.Where(steps.Less(lengths), lengths.Sub(steps).AddScalar(-1), steps))
}
