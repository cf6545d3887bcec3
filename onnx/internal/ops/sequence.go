package ops

import (
	"slices"
	"strings"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/tensor"
)

// MaxItems is the most tensors in a sequence.
const MaxItems = 1 << 20

// fewItems is the most tensors that a compiled function splits into, and that are joined by a kernel for each between cuts.
const fewItems = 256

// Positions are not Host inputs: in a loop they would give each iteration a plan.
func init() {
	register(
		Row{
			Name: "SequenceEmpty", Since: 11, Attrs: Attrs{"dtype": Int},
			Check: func(n *Node) { n.CheckDType("dtype") }, Multi: func(*Call) []Value { return oneSequence(nil) },
		},
		Row{Name: "SequenceConstruct", Since: 11, Inputs: Many, Multi: func(c *Call) []Value { return oneSequence(c.All()) }},
		Row{Name: "SequenceLength", Since: 11, Inputs: 1, Run: func(c *Call) *tensor.Tensor { return tensor.Scalar(int64(len(c.Items(0)))) }},
		Row{Name: "SequenceAt", Since: 11, Inputs: 2, Run: func(c *Call) *tensor.Tensor { return c.Items(0)[sequencePosition(c, 1, 0)] }},
		Row{Name: "SequenceInsert", Since: 11, Inputs: 3, Multi: sequenceInsert},
		Row{Name: "SequenceErase", Since: 11, Inputs: 2, Multi: sequenceErase},
		Row{Name: "SplitToSequence", Since: 11, Inputs: 2, Attrs: Attrs{"axis": Int, "keepdims": Int}, Host: []int{1}, Multi: splitToSequence},
		Row{
			Name: "ConcatFromSequence", Since: 11, Inputs: 1, Attrs: Attrs{"axis": Int, "new_axis": Int},
			Check: func(n *Node) { n.Require("axis") },
			Run: func(c *Call) *tensor.Tensor {
				return joinItems(c, c.Items(0), c.Int("axis", 0), c.Flag("new_axis", false))
			},
		},

		Row{Name: "Optional", Since: 15, Inputs: 1, Attrs: Attrs{"type": Type}, Multi: func(c *Call) []Value { return []Value{c.Arg(0)} }},
		Row{Name: "OptionalHasElement", Since: 15, Inputs: 1, ShapeOnly: true, Run: func(c *Call) *tensor.Tensor { return tensor.Scalar(c.Arg(0).Kind != None) }},
		Row{Name: "OptionalGetElement", Since: 15, Inputs: 1, Multi: optionalElement},
	)
}

func oneSequence(items []*tensor.Tensor) []Value { return []Value{SequenceOf(items...)} }

func optionalElement(c *Call) []Value {
	if c.Arg(0).Kind == None {
		c.Failf("the optional has no element")
	}
	return []Value{c.Arg(0)}
}

// sequencePosition reads input i as a position in the first input, counted from its start. It may be so many past the last item.
func sequencePosition(c *Call, i, past int) int {
	n, at := len(c.Items(0)), c.HostInt(i)
	if at < -n || at >= n+past {
		c.Failf("there is no position %d in a sequence of %d tensors", at, n)
	}
	if at < 0 {
		return at + n
	}
	return at
}

func sequenceInsert(c *Call) []Value {
	items, t := c.Items(0), c.In(1)
	n, at := len(items), len(items)
	if c.HasInput(2) {
		at = sequencePosition(c, 2, 1)
	}
	switch {
	case n >= MaxItems:
		c.Failf("a sequence may have at most %d tensors", MaxItems)
	case n > 0 && t.DType() != items[0].DType():
		c.Failf("the tensor is %v, but the sequence is of %v", t.DType(), items[0].DType())
	case at < n || n < cap(items) && items[:n+1][n] != nil:
		items = slices.Clip(items) // Only the first to append may use the spare room. So a loop appends in constant time.
	}
	return oneSequence(slices.Insert(items, at, t))
}

func sequenceErase(c *Call) []Value {
	items := c.Items(0)
	at := len(items) - 1
	if c.HasInput(1) {
		at = sequencePosition(c, 1, 0)
	}
	switch at {
	case -1:
		c.Failf("the sequence is empty")
	case 0:
		return oneSequence(items[1:])
	case len(items) - 1:
		return oneSequence(items[:at])
	}
	return oneSequence(slices.Concat(items[:at], items[at+1:]))
}

func splitToSequence(c *Call) []Value {
	x, sizes := c.In(0), c.HostInts(1)
	axis := c.Axis(c.Int("axis", 0), x.Rank())
	part, count := 0, len(sizes) // the size of equal parts
	if sizes == nil || c.In(1).Rank() == 0 {
		if part = append(sizes, 1)[0]; part < 1 {
			c.Failf("the size of a part is %d; it must be at least 1", part)
		}
		count = x.Dim(axis)/part + min(x.Dim(axis)%part, 1)
	}
	if count > MaxItems {
		c.Failf("there would be %d parts; a sequence may have at most %d", count, MaxItems)
	} else if count > fewItems {
		c.Alone()
	}
	if part == 1 && !c.Flag("keepdims", true) { // PyTorch's unbind gives the size, though keepdims should then be ignored
		return oneSequence(x.Unbind(axis))
	}
	if part > 0 {
		sizes = convertEach(firstInts(count), func(i int) int { return min(part, x.Dim(axis)-i*part) })
	}
	return oneSequence(x.Split(axis, sizes...))
}

// joinItems concatenates tensors, along a new axis or one of theirs.
func joinItems(c *Call, items []*tensor.Tensor, axis int, newAxis bool) *tensor.Tensor {
	switch {
	case len(items) > fewItems && c.Scope == nil: // there is no gradient to keep
		return joinOnHost(c, items, axis, newAxis)
	case newAxis:
		return tensor.Stack(axis, items...)
	}
	return tensor.Concat(axis, items...)
}

func joinOnHost(c *Call, items []*tensor.Tensor, axis int, newAxis bool) *tensor.Tensor {
	if newAxis {
		axis = c.Axis(axis, items[0].Rank()+1)
	} else {
		axis = c.Axis(axis, items[0].Rank())
	}
	shapeOf := func(t *tensor.Tensor) ir.Shape {
		if newAxis {
			return slices.Insert(t.Shape(), axis, 1)
		}
		return t.Shape()
	}
	dt, first, size := items[0].DType(), shapeOf(items[0]), 0
	for i, t := range items {
		shape := shapeOf(t)
		if t.DType() != dt || len(shape) != len(first) || !shape.With(axis, first[axis]).Equal(first) {
			c.Failf("tensor %d is %v%v and tensor 0 is %v%v; they cannot be joined along axis %d", i, t.DType(), t.Shape(), dt, items[0].Shape(), axis)
		}
		size += shape[axis]
		trace.Begin(c.Op).Shape(first.With(axis, size))
	}
	joined := first.With(axis, size)
	if joined.Len() == 0 {
		return tensor.Full(dt, 0, joined...)
	}
	parts := convertEach(items, func(t *tensor.Tensor) string {
		trace.Must(c.Op, c.Context().Err())
		return c.Read(t).Data
	})
	var data strings.Builder
	data.Grow(joined.Len() * dt.Size())
	rows := joined[:axis].Len()
	for row := range rows {
		for _, part := range parts {
			width := len(part) / rows
			data.WriteString(part[row*width:][:width])
		}
	}
	return Literal{dt, joined, data.String()}.Tensor()
}
