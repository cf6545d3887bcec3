package tensor

import (
	"math"

	"github.com/reprise/reprise/graph/ir"
)

// unary records a primitive of t.
func (t *Tensor) unary(prim ir.Op) *Tensor {
	o := begin(prim.String(), t)
	o.Accepts(prim, o.x)
	return o.end(ir.Apply(prim, o.x))
}

// binary records a primitive of t and u, broadcast together.
func (t *Tensor) binary(name string, prim ir.Op, u *Tensor) *Tensor {
	o := begin(name, t, u)
	x, y := o.pair()
	o.Accepts(prim, x)
	return o.end(ir.Apply(prim, x, y))
}

// pair returns the two operands, which must have one type, broadcast together.
func (o op) pair() (x, y *ir.Node) {
	o.SameType(o.In...)
	shape := o.Common(o.In[0].Shape, o.In[1].Shape)
	return o.In[0].Broadcast(shape), o.In[1].Broadcast(shape)
}

// withScalar records a primitive of t and a number.
func (t *Tensor) withScalar(name string, prim ir.Op, c float64) *Tensor {
	o := begin(name, t)
	o.Accepts(prim, o.x)
	if dt := o.x.DType; dt.IsFloat() { // c is not rounded to 16 bits
		wide := o.x.Cast(dt.Wide())
		return o.end(ir.Apply(prim, wide, wide.Like(c)).Cast(dt))
	}
	return o.end(ir.Apply(prim, o.x, o.like(c)))
}

// Cast converts the elements. A float becomes an integer by truncation; one
// that is out of range becomes the nearest that is not, and NaN becomes 0.
// Integers wrap around. Whatever is not zero becomes true.
func (t *Tensor) Cast(dt DType) *Tensor {
	o := begin("Cast", t)
	if o.x.DType == o.dtype(dt) {
		return o.end(o.x.Alias())
	}
	return o.end(o.x.Cast(ir.DType(dt)))
}

// Add returns t + u.
func (t *Tensor) Add(u *Tensor) *Tensor { return t.binary("Add", ir.Add, u) }

// Sub returns t − u.
func (t *Tensor) Sub(u *Tensor) *Tensor { return t.binary("Sub", ir.Sub, u) }

// Mul returns t · u, element by element.
func (t *Tensor) Mul(u *Tensor) *Tensor { return t.binary("Mul", ir.Mul, u) }

// Div returns t / u. Integers truncate, as in Go, and dividing one by 0 gives 0.
func (t *Tensor) Div(u *Tensor) *Tensor { return t.binary("Div", ir.Div, u) }

// FloorDiv returns t / u rounded down, as in NumPy. Floats are divided as they
// are stored: 0.1 is just above a tenth, so it goes into 1 nine times. Dividing an
// integer by 0 gives 0.
func (t *Tensor) FloorDiv(u *Tensor) *Tensor {
	x, y, rest := t.truncatedRemainder("FloorDiv", u)
	if t.DType().IsUnsigned() {
		return x.Div(y)
	}
	if !t.DType().IsFloat() { // one division is enough
		q := x.Div(y)
		return q.Sub(oppositeSigns(x.Sub(q.Mul(y)), y).Cast(q.DType())).Cast(t.DType())
	}
	q := x.Sub(rest).Div(y)
	q = Where(oppositeSigns(rest, y), q.AddScalar(-1), q)
	// But for its roundings q is whole. A zero has the true quotient's sign.
	whole := q.Floor()
	whole = whole.Add(q.Sub(whole).Greater(Scalar(0.5)).Cast(Float32))
	q = Where(y.is(0), x.Div(y), Where(q.is(0), x.Div(y).Scale(0), whole))
	return WithGrad(q.Cast(t.DType()), func(_, _ *Tensor, in []*Tensor) []*Tensor {
		return []*Tensor{FullLike(in[0], 0), FullLike(in[1], 0)}
	}, t, u)
}

// Mod returns the remainder of FloorDiv, which has u's sign. It is exact, however
// large t is, but for one rounding where their signs differ. For integers, t mod 0 is t.
func (t *Tensor) Mod(u *Tensor) *Tensor {
	_, y, rest := t.truncatedRemainder("Mod", u)
	if t.DType().IsUnsigned() {
		return rest
	}
	return Where(oppositeSigns(rest, y), rest.Add(y), rest).Cast(t.DType())
}

// truncatedRemainder returns t and u, broadcast together, and their remainder that
// has t's sign. Signed ones are in their wide type.
func (t *Tensor) truncatedRemainder(name string, u *Tensor) (x, y, rest *Tensor) {
	o := begin(name, t, u)
	a, b := o.pair()
	o.Accepts(ir.Div, a)
	if !a.DType.IsUnsigned() {
		a, b = a.Cast(a.DType.Wide()), b.Cast(b.DType.Wide())
	}
	prim := ir.Rem
	if a.DType.IsFloat() {
		prim = ir.Fmod
	}
	return o.end(a), o.end(b), o.end(ir.Apply(prim, a, b))
}

func oppositeSigns(x, y *Tensor) *Tensor {
	zero := FullLike(x, 0)
	return x.Less(zero).And(y.Greater(zero)).Or(x.Greater(zero).And(y.Less(zero)))
}

// Pow returns t to the power u. Both are floats.
func (t *Tensor) Pow(u *Tensor) *Tensor { return t.binary("Pow", ir.Pow, u) }

// Maximum returns the larger of t and u, or NaN if either is.
func (t *Tensor) Maximum(u *Tensor) *Tensor { return t.binary("Maximum", ir.Max, u) }

// Minimum returns the smaller of t and u, or NaN if either is.
func (t *Tensor) Minimum(u *Tensor) *Tensor { return t.binary("Minimum", ir.Min, u) }

// MulScalar returns t · c.
func (t *Tensor) MulScalar(c float64) *Tensor { return t.withScalar("MulScalar", ir.Mul, c) }

// Scale is the same as [Tensor.MulScalar].
func (t *Tensor) Scale(c float64) *Tensor { return t.withScalar("Scale", ir.Mul, c) }

// AddScalar returns t + c.
func (t *Tensor) AddScalar(c float64) *Tensor { return t.withScalar("AddScalar", ir.Add, c) }

// DivScalar returns t / c.
func (t *Tensor) DivScalar(c float64) *Tensor { return t.withScalar("DivScalar", ir.Div, c) }

// PowScalar returns t to the power c. For integers, c must be from 0 to 64.
func (t *Tensor) PowScalar(c float64) *Tensor {
	o := begin("PowScalar", t)
	small := c == math.Trunc(c) && c >= 0 && (c <= 4 || c <= 64 && !o.x.DType.IsFloat())
	if !small {
		return t.withScalar("PowScalar", ir.Pow, c)
	}
	o.Accepts(ir.Mul, o.x)
	x := o.x.Cast(o.x.DType.Wide())
	power := x.Like(1)
	for range int(c) {
		power = ir.Apply(ir.Mul, power, x)
	}
	return o.end(power.Cast(o.x.DType))
}

// Neg returns −t.
func (t *Tensor) Neg() *Tensor { return t.unary(ir.Neg) }

// Abs returns the absolute value.
func (t *Tensor) Abs() *Tensor { return t.unary(ir.Abs) }

// Square returns t · t.
func (t *Tensor) Square() *Tensor {
	o := begin("Square", t)
	o.Accepts(ir.Mul, o.x)
	return o.end(ir.Apply(ir.Mul, o.x, o.x))
}

// Reciprocal returns 1 / t.
func (t *Tensor) Reciprocal() *Tensor {
	o := begin("Reciprocal", t)
	o.Floats(o.x)
	return o.end(ir.Apply(ir.Div, o.like(1), o.x))
}

// Sign returns −1, 0 or 1. It is 0 for NaN.
func (t *Tensor) Sign() *Tensor {
	o := begin("Sign", t)
	o.Accepts(ir.Less, o.x)
	below := func(a, b *ir.Node) *ir.Node { return ir.Apply(ir.Less, a, b).Cast(o.x.DType) }
	return o.end(ir.Apply(ir.Sub, below(o.like(0), o.x), below(o.x, o.like(0))))
}

// Clamp limits t to [lo, hi]. Either may be infinite, for no limit.
func (t *Tensor) Clamp(lo, hi float64) *Tensor {
	o := begin("Clamp", t)
	o.Accepts(ir.Less, o.x)
	if !(lo <= hi) {
		o.Failf("the lower limit %v is not at most the upper limit %v", lo, hi)
	}
	x := o.x
	if !math.IsInf(lo, -1) {
		x = ir.Apply(ir.Where, ir.Apply(ir.Less, x, o.like(lo)), o.like(lo), x)
	}
	if !math.IsInf(hi, 1) {
		x = ir.Apply(ir.Where, ir.Apply(ir.Less, o.like(hi), x), o.like(hi), x)
	}
	return o.end(x.Alias())
}
