package tensor

import (
	"math"

	"github.com/reprise/reprise/graph/ir"
)

// floats returns t, having checked for the named op that it is of floats.
func (t *Tensor) floats(name string) *Tensor {
	o := begin(name, t)
	o.Floats(o.x)
	return t
}

// composite returns f of a float tensor. It is computed in float32, so that a
// 16-bit result is rounded only once.
func (t *Tensor) composite(name string, f func(x *Tensor) *Tensor) *Tensor {
	if t.floats(name).DType() == Float32 {
		return f(t)
	}
	return f(t.Cast(Float32)).Cast(t.DType())
}

// Exp returns eᵗ.
func (t *Tensor) Exp() *Tensor { return t.unary(ir.Exp) }

// Expm1 returns eᵗ − 1, accurately near 0.
func (t *Tensor) Expm1() *Tensor { return t.unary(ir.Expm1) }

// Log returns the natural logarithm.
func (t *Tensor) Log() *Tensor { return t.unary(ir.Log) }

// Log1p returns log(1 + t), accurately near 0.
func (t *Tensor) Log1p() *Tensor { return t.unary(ir.Log1p) }

// Log2 returns the binary logarithm. That of a power of two is exact.
func (t *Tensor) Log2() *Tensor { return t.logarithm("Log2", math.Ln2) }

// Log10 returns the decimal logarithm. That of a power of ten is exact.
func (t *Tensor) Log10() *Tensor { return t.logarithm("Log10", math.Ln10) }

// logarithm takes a result that is within its rounding error of a whole number
// to be that number. Otherwise log₂ 8192 would be 12.999999, and its Floor 12.
func (t *Tensor) logarithm(name string, logBase float64) *Tensor {
	return t.composite(name, func(x *Tensor) *Tensor {
		y := x.Log().DivScalar(logBase)
		gap := y.Round().Sub(y).StopGrad()
		return Where(gap.Abs().Less(y.Abs().Scale(0x1p-23)), y.Add(gap), y)
	})
}

// Sqrt returns the square root.
func (t *Tensor) Sqrt() *Tensor { return t.unary(ir.Sqrt) }

// Rsqrt returns 1 / √t.
func (t *Tensor) Rsqrt() *Tensor {
	return t.composite("Rsqrt", func(x *Tensor) *Tensor { return x.Sqrt().Reciprocal() })
}

// Sin returns the sine.
func (t *Tensor) Sin() *Tensor { return t.unary(ir.Sin) }

// Cos returns the cosine.
func (t *Tensor) Cos() *Tensor { return t.unary(ir.Cos) }

// Tan returns the tangent.
func (t *Tensor) Tan() *Tensor {
	return t.composite("Tan", func(x *Tensor) *Tensor { return x.Sin().Div(x.Cos()) })
}

// Atan2 returns the angle of the point (u, t).
func (t *Tensor) Atan2(u *Tensor) *Tensor { return t.binary("Atan2", ir.Atan2, u) }

// Atan returns the arctangent.
func (t *Tensor) Atan() *Tensor { return t.floats("Atan").Atan2(FullLike(t, 1)) }

// Asin returns the arcsine.
func (t *Tensor) Asin() *Tensor {
	return t.activation("Asin",
		func(x *Tensor) *Tensor { return x.Atan2(x.otherLeg()) },
		func(g, x, _ *Tensor) *Tensor { return g.Div(x.otherLeg()) })
}

// Acos returns the arccosine.
func (t *Tensor) Acos() *Tensor {
	return t.activation("Acos",
		func(x *Tensor) *Tensor { return x.otherLeg().Atan2(x) },
		func(g, x, _ *Tensor) *Tensor { return g.Div(x.otherLeg()).Neg() })
}

// otherLeg returns √(1 − t²), accurately near ±1.
func (t *Tensor) otherLeg() *Tensor { return t.oneMinus().Mul(t.AddScalar(1)).Sqrt() }

func (t *Tensor) oneMinus() *Tensor { return FullLike(t, 1).Sub(t) }

// Sinh returns the hyperbolic sine.
func (t *Tensor) Sinh() *Tensor {
	half := func(x *Tensor) *Tensor { // (eˣ − 1) / 2, which is finite a little further than eˣ is
		m := x.Scale(0.5).Expm1()
		return m.Mul(m.Scale(0.5).AddScalar(1))
	}
	return t.composite("Sinh", func(x *Tensor) *Tensor { return half(x).Sub(half(x.Neg())) })
}

// Cosh returns the hyperbolic cosine.
func (t *Tensor) Cosh() *Tensor {
	half := func(x *Tensor) *Tensor { // eˣ / 2, which is finite a little further than eˣ is
		root := x.Scale(0.5).Exp()
		return root.Mul(root.Scale(0.5))
	}
	return t.composite("Cosh", func(x *Tensor) *Tensor { return half(x).Add(half(x.Neg())) })
}

// Tanh returns the hyperbolic tangent.
func (t *Tensor) Tanh() *Tensor { return t.unary(ir.Tanh) }

// Erf returns the error function.
func (t *Tensor) Erf() *Tensor { return t.unary(ir.Erf) }

// Floor rounds down.
func (t *Tensor) Floor() *Tensor { return t.unary(ir.Floor) }

// Ceil rounds up.
func (t *Tensor) Ceil() *Tensor { return t.floats("Ceil").Neg().Floor().Neg() }

// Trunc rounds towards zero.
func (t *Tensor) Trunc() *Tensor {
	return Where(t.floats("Trunc").Less(FullLike(t, 0)), t.Ceil(), t.Floor())
}

// Round rounds to the nearest whole number, and a half to the even one.
func (t *Tensor) Round() *Tensor { return t.unary(ir.Round) }
