package tensor

import (
	"math"

	"github.com/reprise/reprise/graph/ir"
)

// activation returns f of a float tensor, with a gradient of its own. That is
// worth having where it needs less memory than f's, or is safer.
func (t *Tensor) activation(name string, f func(x *Tensor) *Tensor, grad func(g, x, out *Tensor) *Tensor) *Tensor {
	return t.composite(name, func(x *Tensor) *Tensor {
		return WithGrad(f(x), func(g, out *Tensor, in []*Tensor) []*Tensor { return []*Tensor{grad(g, in[0], out)} }, x)
	})
}

// Sigmoid returns 1 / (1 + e⁻ᵗ).
func (t *Tensor) Sigmoid() *Tensor { return t.unary(ir.Sigmoid) }

// ReLU returns max(t, 0). Its gradient at 0 is 0.
func (t *Tensor) ReLU() *Tensor {
	relu := func(x *Tensor) *Tensor { return x.withScalar("ReLU", ir.Max, 0) }
	if !begin("ReLU", t).x.DType.IsFloat() {
		return relu(t)
	}
	return t.activation("ReLU", relu, func(g, _, out *Tensor) *Tensor {
		return g.MaskedFill(out.LessEqual(FullLike(out, 0)), 0)
	})
}

// LeakyReLU returns t where it is positive, and slope · t elsewhere.
func (t *Tensor) LeakyReLU(slope float64) *Tensor {
	return Where(t.floats("LeakyReLU").Greater(FullLike(t, 0)), t, t.Scale(slope))
}

// ELU returns t where it is positive, and eᵗ − 1 elsewhere.
func (t *Tensor) ELU() *Tensor {
	positive := t.floats("ELU").Greater(FullLike(t, 0))
	return Where(positive, t, t.MaskedFill(positive, 0).Expm1())
}

// Softplus returns log(1 + eᵗ), without overflow.
func (t *Tensor) Softplus() *Tensor {
	return t.activation("Softplus",
		func(x *Tensor) *Tensor { return x.ReLU().Add(x.Abs().Neg().Exp().Log1p()) },
		func(g, x, _ *Tensor) *Tensor { return g.Mul(x.Sigmoid()) })
}

// LogSigmoid returns the logarithm of Sigmoid, without its underflow.
func (t *Tensor) LogSigmoid() *Tensor { return t.floats("LogSigmoid").Neg().Softplus().Neg() }

// SiLU returns t · sigmoid(t).
func (t *Tensor) SiLU() *Tensor {
	return t.activation("SiLU",
		func(x *Tensor) *Tensor { return x.Mul(x.Sigmoid()) },
		func(g, x, _ *Tensor) *Tensor {
			s := x.Sigmoid()
			return g.Mul(s.Mul(x.Mul(s.oneMinus()).AddScalar(1)))
		})
}

// GELU returns t times the standard normal distribution function of t.
func (t *Tensor) GELU() *Tensor {
	cdf := func(x *Tensor) *Tensor { return x.Scale(1 / math.Sqrt2).Erf().AddScalar(1).Scale(0.5) }
	return t.activation("GELU",
		func(x *Tensor) *Tensor { return x.Mul(cdf(x)) },
		func(g, x, _ *Tensor) *Tensor {
			density := x.Square().Scale(-0.5).Exp().Scale(1 / math.Sqrt(2*math.Pi))
			return g.Mul(cdf(x).Add(x.Mul(density)))
		})
}

// GELUTanh returns the approximation of GELU that GPT-2 uses.
func (t *Tensor) GELUTanh() *Tensor {
	// ½(1 + tanh u) is sigmoid(2u), which is cheaper and keeps the lower tail.
	linear := 2 * math.Sqrt(2/math.Pi)
	cubic := linear * 0.044715
	gate := func(x *Tensor) *Tensor { return x.Mul(x.Square().Scale(cubic).AddScalar(linear)).Sigmoid() }
	return t.activation("GELUTanh",
		func(x *Tensor) *Tensor { return x.Mul(gate(x)) },
		func(g, x, _ *Tensor) *Tensor {
			s, slope := gate(x), x.Square().Scale(3*cubic).AddScalar(linear)
			return g.Mul(s.Mul(x.Mul(s.oneMinus()).Mul(slope).AddScalar(1)))
		})
}

// Softmax returns eᵗ, scaled to sum to 1 along an axis.
func (t *Tensor) Softmax(axis int) *Tensor {
	begin("Softmax", t).axis(axis)
	return t.activation("Softmax",
		func(x *Tensor) *Tensor {
			e := x.belowMax(axis).Exp()
			return e.Mul(e.SumKeep(axis).Reciprocal())
		},
		func(g, _, out *Tensor) *Tensor { return out.Mul(g.Sub(g.Mul(out).SumKeep(axis))) })
}

// LogSoftmax returns the logarithm of Softmax, without its underflow.
func (t *Tensor) LogSoftmax(axis int) *Tensor {
	begin("LogSoftmax", t).axis(axis)
	return t.activation("LogSoftmax",
		func(x *Tensor) *Tensor {
			shifted := x.belowMax(axis)
			return shifted.Sub(shifted.Exp().SumKeep(axis).Log())
		},
		func(g, _, out *Tensor) *Tensor { return g.Sub(out.Exp().Mul(g.SumKeep(axis))) })
}

// belowMax returns t less its largest element along an axis.
func (t *Tensor) belowMax(axis int) *Tensor {
	if t.Len() == 0 {
		return t
	}
	return t.Sub(t.MaxKeep(axis))
}
