package tensor

import (
	"math"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/autodiff"
	"github.com/reprise/reprise/internal/trace"
)

// derivative is what a gradient rule has to work with.
type derivative struct {
	node   *ir.Node
	g, out *Tensor   // the result's gradient, and the result
	in     []*Tensor // the operands
}

// applyRule records the gradients of one node's operands. It is a [trace.Rules].
func applyRule(body *trace.Body, step autodiff.Step) {
	tensor := func(n *ir.Node) *Tensor { return (*Tensor)(trace.NewTensor(n, body)) }
	d := derivative{node: step.Node, g: tensor(step.Grad), out: tensor(step.Out)}
	for _, in := range step.In {
		d.in = append(d.in, tensor(in))
	}
	if d.node.Op == ir.Custom {
		applyCustomRule(body, step, d)
		return
	}
	for i, in := range d.node.In {
		if step.Wants(in) {
			step.Add(in, rules[d.node.Op](d, i).node())
		}
	}
}

// rules gives the gradient of each primitive's operand i. Being written in
// tensor ops, the rules have gradients themselves.
var rules = [ir.NumOps]func(d derivative, i int) *Tensor{
	ir.Neg:     func(d derivative, _ int) *Tensor { return d.g.Neg() },
	ir.Abs:     func(d derivative, _ int) *Tensor { return d.g.Mul(d.in[0].Sign()) },
	ir.Exp:     func(d derivative, _ int) *Tensor { return d.g.Mul(d.out) },
	ir.Expm1:   func(d derivative, _ int) *Tensor { return d.g.Mul(d.in[0].Exp()) },
	ir.Log:     func(d derivative, _ int) *Tensor { return d.g.Div(d.in[0]) },
	ir.Log1p:   func(d derivative, _ int) *Tensor { return d.g.Div(d.in[0].AddScalar(1)) },
	ir.Sqrt:    func(d derivative, _ int) *Tensor { return d.g.Div(d.out.Scale(2)) },
	ir.Sin:     func(d derivative, _ int) *Tensor { return d.g.Mul(d.in[0].Cos()) },
	ir.Cos:     func(d derivative, _ int) *Tensor { return d.g.Mul(d.in[0].Sin()).Neg() },
	ir.Tanh:    func(d derivative, _ int) *Tensor { return d.g.Mul(d.out.Square().oneMinus()) },
	ir.Erf:     func(d derivative, _ int) *Tensor { return d.g.Mul(d.in[0].Square().Neg().Exp().Scale(2 / math.SqrtPi)) },
	ir.Sigmoid: func(d derivative, _ int) *Tensor { return d.g.Mul(d.out.Mul(d.out.oneMinus())) },
	ir.Floor:   func(d derivative, _ int) *Tensor { return FullLike(d.g, 0) },
	ir.Round:   func(d derivative, _ int) *Tensor { return FullLike(d.g, 0) },
	ir.Cast:    func(d derivative, _ int) *Tensor { return d.g.Cast(d.in[0].DType()) },

	ir.Add:   func(d derivative, _ int) *Tensor { return d.g },
	ir.Sub:   func(d derivative, i int) *Tensor { return negatedIf(i == 1, d.g) },
	ir.Mul:   func(d derivative, i int) *Tensor { return d.g.Mul(d.in[1-i]) },
	ir.Div:   divRule,
	ir.Fmod:  fmodRule,
	ir.Pow:   powRule,
	ir.Atan2: atan2Rule,
	ir.Max:   func(d derivative, i int) *Tensor { return unlessBeaten(d, d.in[i].Less(d.in[1-i])) },
	ir.Min:   func(d derivative, i int) *Tensor { return unlessBeaten(d, d.in[1-i].Less(d.in[i])) },
	ir.Where: whereRule,

	ir.Reshape:   func(d derivative, _ int) *Tensor { return d.g.Reshape(d.in[0].Shape()...) },
	ir.Permute:   permuteRule,
	ir.Broadcast: broadcastRule,
	ir.Slice:     sliceRule,
	ir.Window:    windowRule,
	ir.Pad:       func(d derivative, _ int) *Tensor { return d.part(0, d.node.Start()) },
	ir.Concat:    func(d derivative, i int) *Tensor { return d.part(i, i*d.in[0].Dim(d.axis())) },
	ir.Fence:     func(d derivative, _ int) *Tensor { return d.g },
	ir.Recall:    func(d derivative, _ int) *Tensor { return d.g },

	// The indices were checked on the way forward, so these go below the public ops.
	ir.Gather:      gatherRule,
	ir.ScatterAdd:  scatterAddRule,
	ir.SliceAt:     sliceAtRule,
	ir.UpdateSlice: updateSliceRule,

	ir.ReduceSum:  func(d derivative, _ int) *Tensor { return d.g.BroadcastTo(d.in[0].Shape()...) },
	ir.ReduceProd: prodRule,
	ir.ReduceMax:  extremeRule,
	ir.ReduceMin:  extremeRule,
	ir.CumSum:     func(d derivative, _ int) *Tensor { return d.g.Flip(d.axis()).CumSum(d.axis()).Flip(d.axis()) },
	ir.MatMul:     matMulRule,

	ir.Collective: collectiveRule,
}

func (d derivative) axis() int { return d.node.Axis() }

// part returns the gradient where operand i lies in the result, from start along the axis.
func (d derivative) part(i, start int) *Tensor {
	return d.g.Slice(d.axis(), start, start+d.in[i].Dim(d.axis()))
}

// of returns a node as a tensor that belongs where the gradient does.
func (d derivative) of(n *ir.Node) *Tensor { return begin("Grad", d.g).end(n) }

func collectiveRule(d derivative, _ int) *Tensor {
	x := d.node.Exchange()
	x.Kind = x.Kind.Adjoint()
	var when *ir.Node
	if len(d.in) > 1 {
		when = d.in[1].node()
	}
	return d.of(d.g.node().Collective(x, when))
}

func negatedIf(negate bool, t *Tensor) *Tensor {
	if negate {
		return t.Neg()
	}
	return t
}

func divRule(d derivative, i int) *Tensor {
	if i == 0 {
		return d.g.Div(d.in[1])
	}
	return d.g.Mul(d.out).Div(d.in[1]).Neg()
}

// fmodRule finds the quotient from the remainder, since x / y may round up to a whole number.
func fmodRule(d derivative, i int) *Tensor {
	if i == 0 {
		return d.g
	}
	return d.g.Mul(d.out.Sub(d.in[0]).Div(d.in[1]).Round().StopGrad())
}

// powRule takes the limit where the formula would multiply 0 by an infinity.
func powRule(d derivative, i int) *Tensor {
	x, y := d.in[0], d.in[1]
	if i == 0 {
		return d.g.Mul(y).Mul(x.Pow(y.AddScalar(-1).MaskedFill(y.is(0).And(x.is(0)), 1)))
	}
	return d.g.Mul(d.out).Mul(x.MaskedFill(x.is(0).And(y.GreaterEqual(FullLike(y, 0))), 1).Log())
}

// atan2Rule gives 0 at the origin, where the angle has no gradient.
func atan2Rule(d derivative, i int) *Tensor {
	squared := d.in[0].Square().Add(d.in[1].Square())
	return negatedIf(i == 1, d.g.Mul(d.in[1-i]).Div(squared.MaskedFill(squared.is(0), 1)))
}

// unlessBeaten is the rule of Max and Min. Operands that tie get half each.
func unlessBeaten(d derivative, beaten *Tensor) *Tensor {
	return Where(d.in[0].Equal(d.in[1]), d.g.Scale(0.5), d.g.MaskedFill(beaten, 0))
}

func whereRule(d derivative, i int) *Tensor {
	if i == 1 {
		return Where(d.in[0], d.g, FullLike(d.g, 0))
	}
	return d.g.MaskedFill(d.in[0], 0)
}

func permuteRule(d derivative, _ int) *Tensor {
	inverse := make([]int, len(d.node.Shape))
	for i, axis := range d.node.Permutation() {
		inverse[axis] = i
	}
	return d.g.Permute(inverse...)
}

func broadcastRule(d derivative, _ int) *Tensor {
	repeated := slices.DeleteFunc(ir.Axes(d.g.Rank()), func(axis int) bool { return d.g.Dim(axis) == d.in[0].Dim(axis) })
	return d.g.SumKeep(repeated...)
}

func sliceRule(d derivative, _ int) *Tensor {
	axis, start, step := d.axis(), d.node.Start(), d.node.Step()
	g := d.g
	if g.Len() == 0 {
		return FullLike(d.in[0], 0)
	}
	if step < 0 {
		g, start, step = g.Flip(axis), start+(g.Dim(axis)-1)*step, -step
	}
	return d.of(g.node().Spread(axis, step).Placed(axis, start, d.in[0].Dim(axis)))
}

// windowRule adds overlapping windows, as a sum of layers in which none overlap.
func windowRule(d derivative, _ int) *Tensor {
	axis, step, dilation := d.axis(), d.node.Step(), d.node.Dilation()
	last, size := d.g.Rank()-1, d.in[0].Dim(axis)
	g := d.g.node().Spread(last, dilation).Permute(slices.Insert(ir.Axes(last), axis+1, last)...)
	flat := d.in[0].node().Shape.With(axis, d.g.Dim(axis)*step)
	var total *ir.Node
	for start, span := 0, (d.g.Dim(last)-1)*dilation+1; start < span; start += step {
		layer := g.Slice(axis+1, start, 1, span-start).Placed(axis+1, 0, step).Reshape(flat...)
		if layer = layer.Placed(axis, start, size); total != nil {
			layer = ir.Apply(ir.Add, total, layer)
		}
		total = layer
	}
	return d.of(total)
}

func gatherRule(d derivative, _ int) *Tensor {
	return d.of(d.in[0].node().Like(0).ScatterAdd(d.axis(), d.in[1].node(), d.g.node()))
}

func scatterAddRule(d derivative, i int) *Tensor {
	if i == 0 {
		return d.g
	}
	return d.of(d.g.node().Gather(d.axis(), d.in[1].node()))
}

func sliceAtRule(d derivative, _ int) *Tensor {
	return d.of(d.in[0].node().Like(0).UpdateSlice(d.axis(), d.in[1].node(), d.g.node()))
}

func updateSliceRule(d derivative, i int) *Tensor {
	g, start, u := d.g.node(), d.in[1].node(), d.in[2].node()
	if i == 0 {
		return d.of(g.UpdateSlice(d.axis(), start, u.Like(0)))
	}
	return d.of(d.node.Replaced(g))
}

// prodRule finds the product of the other elements without dividing by zero.
func prodRule(d derivative, _ int) *Tensor {
	x, axes := d.in[0], d.node.ReducedAxes()
	others := func(t *Tensor) *Tensor { return t.SumKeep(axes...).Sub(t) }
	zero := x.is(0)
	nonzero := x.MaskedFill(zero, 1)
	zeros := others(zero.Cast(Int32))
	// A single other zero stays a factor, for the sake of second derivatives.
	factor := Where(zeros.is(1), others(x.MaskedFill(zero.Not(), 0)), zeros.is(0).Cast(x.DType()))
	return d.g.Mul(nonzero.ProdKeep(axes...)).Div(nonzero).Mul(factor)
}

func extremeRule(d derivative, _ int) *Tensor {
	chosen := d.in[0].attains(d.out)
	// Sixteen bits may not hold the number of ties.
	share := d.g.Cast(Float32).Div(chosen.Cast(Float32).SumKeep(d.node.ReducedAxes()...)).Cast(d.g.DType())
	return Where(chosen, share, FullLike(d.in[0], 0))
}

// matMulRule computes the gradient of a transposed operand transposed, so that
// it comes out in the layout of the weight that it will update.
func matMulRule(d derivative, i int) *Tensor {
	left, right := d.g.node(), d.in[1].Transpose(-2, -1).node()
	if i == 1 {
		left, right = d.in[0].Transpose(-2, -1).node(), d.g.node()
	}
	product := d.node.MatMulLike // the gradient of a half-precision matmul is one too
	last := len(left.Shape) - 1
	if operand := d.node.In[i]; operand.Op == ir.Permute && operand.Permutation()[last-1] == last {
		return d.of(product(right.Swap(last-1, last), left.Swap(last-1, last)).Swap(last-1, last))
	}
	return d.of(product(left, right))
}
