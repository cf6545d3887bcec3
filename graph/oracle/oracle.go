// Package oracle interprets a graph in the plainest way, a node and an element
// at a time, to compare the planner, the backends and drivers with. It shares
// no code with them. Floats are computed in float64, and rounded at each node.
package oracle

import (
	"cmp"
	"math"
	"slices"

	"github.com/reprise/reprise/graph/ir"
)

// Outcome is what running a graph gives.
type Outcome struct {
	Results  [][]ir.Scalar
	Params   [][]ir.Scalar // after the writes
	BadIndex bool          // a Check failed
}

// Run evaluates g. Its writes happen whether or not a Check fails.
func Run(g *ir.Graph, params [][]ir.Scalar) Outcome {
	in := interpreter{values: make(map[*ir.Node][]ir.Scalar)}
	for i, p := range g.Params {
		in.values[p] = params[i]
	}
	out := Outcome{Params: slices.Clone(params)}
	for _, r := range g.Results {
		out.Results = append(out.Results, in.value(r))
	}
	for _, w := range g.Writes {
		out.Params[w.Param] = in.value(w.Value)
	}
	out.BadIndex = in.badIndex
	return out
}

type interpreter struct {
	values   map[*ir.Node][]ir.Scalar
	badIndex bool
}

func (in *interpreter) value(n *ir.Node) []ir.Scalar {
	v, ok := in.values[n]
	if !ok {
		v = in.evaluate(n)
		in.values[n] = v
	}
	return v
}

// each calls visit with every index and coordinate of a shape, in order.
func each(shape ir.Shape, visit func(i int, at []int)) {
	at := make([]int, len(shape))
	for i := range shape.Len() {
		for axis, rest := len(shape)-1, i; axis >= 0; axis-- {
			at[axis], rest = rest%shape[axis], rest/shape[axis]
		}
		visit(i, at)
	}
}

func index(shape ir.Shape, at []int) int {
	i := 0
	for axis, size := range shape {
		i = i*size + at[axis]
	}
	return i
}

func (in *interpreter) evaluate(n *ir.Node) []ir.Scalar {
	if n.Op == ir.Result {
		return in.value(n.In[0].Expand()[n.ResultIndex()])
	}
	args := make([][]ir.Scalar, len(n.Operands()))
	for i, x := range n.Operands() {
		args[i] = in.value(x)
	}
	out := make([]ir.Scalar, n.Len())
	switch {
	case n.Op == ir.Check:
		for _, i := range args[0] {
			in.badIndex = in.badIndex || i < 0 || i >= ir.Scalar(n.Limit())
		}
		return args[0]
	case n.Op == ir.Reshape || n.Op.Class() == ir.Marker:
		return args[0]
	case n.Op == ir.ScatterAdd || n.Op == ir.UpdateSlice:
		return update(n, args)
	case n.Op == ir.Dequantize:
		dequantize(n, args, out)
	case n.Op == ir.ArgSort || n.Op == ir.TopK || n.Op == ir.CumSum:
		alongLines(n, args[0], out)
	case n.Op.Class() == ir.Reduction:
		reduce(n, args[0], out)
	default:
		each(n.Shape, func(i int, at []int) { out[i] = element(n, args, i, at) })
	}
	return out
}

// element computes element i of n, whose coordinates it may change.
func element(n *ir.Node, args [][]ir.Scalar, i int, at []int) ir.Scalar {
	switch n.Op {
	case ir.Const:
		return n.Value
	case ir.Iota:
		return ir.Scalar(i)
	case ir.Data:
		return n.DType.At(n.Stored().Host(), i)
	case ir.MatMul:
		return dot(n, args, at)
	}
	if n.Op.Class() == ir.Elementwise {
		var x [3]ir.Scalar
		for j := range args {
			x[j] = args[j][i]
		}
		return elementwise(n, x[0], x[1], x[2])
	}

	from := n.In[0].Shape
	switch n.Op {
	case ir.Permute:
		for axis, c := range slices.Clone(at) {
			at[n.Permutation()[axis]] = c
		}
	case ir.Broadcast:
		for axis := range at {
			at[axis] %= from[axis]
		}
	case ir.Slice:
		at[n.Axis()] = n.Start() + n.Step()*at[n.Axis()]
	case ir.Window:
		at[n.Axis()] = n.Step()*at[n.Axis()] + n.Dilation()*at[len(from)]
	case ir.Pad:
		if at[n.Axis()] -= n.Start(); at[n.Axis()] < 0 || at[n.Axis()] >= from[n.Axis()] {
			return 0
		}
	case ir.Concat:
		if axis := n.Axis(); at[axis] >= from[axis] {
			at[axis] -= from[axis]
			return args[1][index(n.In[1].Shape, at)]
		}
	case ir.Gather, ir.SliceAt:
		pick(n, n.Shape, args[1], i, at)
	}
	return args[0][index(from, at)]
}

// pick moves at, element i of a part, to where the index puts it in n's first operand.
func pick(n *ir.Node, part ir.Shape, indices []ir.Scalar, i int, at []int) {
	axis := n.Axis()
	size := n.In[0].Shape[axis]
	if !n.HasStart() {
		at[axis] = min(max(int(indices[i]), 0), size-1)
	} else {
		at[axis] += min(max(int(indices[0]), 0), size-part[axis])
	}
}

func update(n *ir.Node, args [][]ir.Scalar) []ir.Scalar {
	out := slices.Clone(args[0])
	each(n.In[2].Shape, func(i int, at []int) {
		pick(n, n.In[2].Shape, args[1], i, at)
		to := index(n.Shape, at)
		if n.Op == ir.ScatterAdd {
			out[to] = number(n.DType, out[to]).combine(ir.Add, number(n.DType, args[2][i])).round(n.DType)
		} else {
			out[to] = args[2][i]
		}
	})
	return out
}

func dot(n *ir.Node, args [][]ir.Scalar, at []int) ir.Scalar {
	last := len(at) - 1
	a, b := slices.Clone(at), slices.Clone(at)
	sum := number(n.DType, 0)
	for k := range n.In[0].Shape[last] {
		a[last], b[last-1] = k, k
		x, y := args[0][index(n.In[0].Shape, a)], args[1][index(n.In[1].Shape, b)]
		if n.IsHalfMatMul() {
			x, y = number(n.DType, x).round(ir.Float16), number(n.DType, y).round(ir.Float16)
		}
		sum = sum.combine(ir.Add, number(n.DType, x).combine(ir.Mul, number(n.DType, y)))
	}
	return sum.round(n.DType)
}

func reduce(n *ir.Node, x, out []ir.Scalar) {
	how := map[ir.Op]struct {
		op    ir.Op
		start float64
	}{
		ir.ReduceSum: {ir.Add, 0}, ir.ReduceProd: {ir.Mul, 1},
		ir.ReduceMax: {ir.Max, math.Inf(-1)}, ir.ReduceMin: {ir.Min, math.Inf(1)},
	}[n.Op]
	totals := slices.Repeat([]exact{number(n.DType, n.DType.Scalar(how.start))}, len(out))
	each(n.In[0].Shape, func(i int, at []int) {
		for _, axis := range n.ReducedAxes() {
			at[axis] = 0
		}
		total := &totals[index(n.Shape, at)]
		*total = total.combine(how.op, number(n.DType, x[i]))
	})
	for i, total := range totals {
		out[i] = total.round(n.DType)
	}
}

// alongLines computes a CumSum, an ArgSort or a TopK.
func alongLines(n *ir.Node, x, out []ir.Scalar) {
	axis, dt, shape := n.Axis(), n.In[0].DType, n.In[0].Shape
	step := n.Shape.Strides()[axis]
	each(n.Shape.With(axis, min(n.Shape[axis], 1)), func(_ int, at []int) {
		start := index(shape, at)
		order := ir.Axes(shape[axis])
		if n.Op == ir.CumSum {
			sum := number(dt, 0)
			for _, j := range order {
				sum = sum.combine(ir.Add, number(dt, x[start+j*step]))
				out[start+j*step] = sum.round(dt)
			}
			return
		}
		slices.SortStableFunc(order, func(i, j int) int {
			if n.Op == ir.TopK || n.Descending() {
				i, j = j, i
			}
			a, b := number(dt, x[start+i*step]), number(dt, x[start+j*step])
			// cmp puts NaN first, so compare the negatives backwards.
			return cmp.Or(cmp.Compare(-b.f, -a.f), a.compareInts(b))
		})
		for j, from := range order[:n.Shape[axis]] {
			out[index(n.Shape, at)+j*step] = ir.Scalar(from)
		}
	})
}
