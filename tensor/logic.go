package tensor

import (
	"math"

	"github.com/reprise/reprise/graph/ir"
)

// Less returns t < u, as bools. Every comparison with NaN is false, but NotEqual.
func (t *Tensor) Less(u *Tensor) *Tensor { return t.binary("Less", ir.Less, u) }

// LessEqual returns t ≤ u.
func (t *Tensor) LessEqual(u *Tensor) *Tensor { return t.binary("LessEqual", ir.LessEqual, u) }

// Greater returns t > u.
func (t *Tensor) Greater(u *Tensor) *Tensor { return t.mirrored("Greater", ir.Less, u) }

// GreaterEqual returns t ≥ u.
func (t *Tensor) GreaterEqual(u *Tensor) *Tensor { return t.mirrored("GreaterEqual", ir.LessEqual, u) }

// mirrored records a primitive of u and t, in that order.
func (t *Tensor) mirrored(name string, prim ir.Op, u *Tensor) *Tensor {
	o := begin(name, t, u)
	x, y := o.pair()
	o.Accepts(prim, x)
	return o.end(ir.Apply(prim, y, x))
}

// Equal returns t = u, element by element.
func (t *Tensor) Equal(u *Tensor) *Tensor { return t.equal("Equal", u) }

// NotEqual returns t ≠ u.
func (t *Tensor) NotEqual(u *Tensor) *Tensor { return t.equal("NotEqual", u).Not() }

func (t *Tensor) equal(name string, u *Tensor) *Tensor {
	if begin(name, t).x.DType == ir.Bool {
		return t.binary(name, ir.Xor, u).Not()
	}
	return t.binary(name, ir.Equal, u)
}

// IsNaN reports which elements are NaN.
func (t *Tensor) IsNaN() *Tensor { return t.equal("IsNaN", t).Not() }

// IsInf reports which elements of a float tensor are infinite.
func (t *Tensor) IsInf() *Tensor { return t.floats("IsInf").Abs().is(math.Inf(1)) }

// IsFinite reports which elements of a float tensor are neither infinite nor NaN.
func (t *Tensor) IsFinite() *Tensor { return t.floats("IsFinite").Abs().Less(FullLike(t, math.Inf(1))) }

// is reports which elements equal v.
func (t *Tensor) is(v float64) *Tensor { return t.Equal(FullLike(t, v)) }

// Where returns a where cond is true, and b elsewhere. All three broadcast together.
func Where(cond, a, b *Tensor) *Tensor {
	o := begin("Where", cond, a, b)
	o.condition(o.x)
	o.SameType(o.In[1:]...)
	shape := o.Common(o.In[0].Shape, o.In[1].Shape, o.In[2].Shape)
	return o.end(ir.Apply(ir.Where, o.In[0].Broadcast(shape), o.In[1].Broadcast(shape), o.In[2].Broadcast(shape)))
}

// MaskedFill returns t with v wherever mask, which broadcasts to it, is true.
func (t *Tensor) MaskedFill(mask *Tensor, v float64) *Tensor {
	o := begin("MaskedFill", t, mask)
	o.condition(o.In[1])
	return o.end(ir.Apply(ir.Where, o.Expand(o.In[1], o.x.Shape), o.like(v), o.x))
}

func (o op) condition(n *ir.Node) {
	if n.DType != ir.Bool {
		o.Failf("the condition must be bool, not %v; make one with a comparison", n.DType)
	}
}
