package ops

import (
	"math"

	"github.com/reprise/reprise/tensor"
)

func init() {
	register(
		unaryRow("Sin", 7, (*tensor.Tensor).Sin),
		unaryRow("Cos", 7, (*tensor.Tensor).Cos),
		unaryRow("Tan", 7, (*tensor.Tensor).Tan),
		unaryRow("Asin", 7, (*tensor.Tensor).Asin),
		unaryRow("Acos", 7, (*tensor.Tensor).Acos),
		unaryRow("Atan", 7, (*tensor.Tensor).Atan),
		unaryRow("Sinh", 9, (*tensor.Tensor).Sinh),
		unaryRow("Cosh", 9, (*tensor.Tensor).Cosh),
		unaryRow("Tanh", 1, (*tensor.Tensor).Tanh),
		unaryRow("Asinh", 9, throughFloat32(asinh)),
		unaryRow("Acosh", 9, throughFloat32(acosh)),
		unaryRow("Atanh", 9, throughFloat32(atanh)),
	)
}

// asinh and acosh are written in Log1p, which keeps the digits of a result near 0.
func asinh(x *tensor.Tensor) *tensor.Tensor {
	hypotenuse := func(x *tensor.Tensor) *tensor.Tensor { return x.Square().AddScalar(1).Sqrt() }
	size := x.Abs()
	near := size.Add(x.Square().Div(hypotenuse(x).AddScalar(1))).Log1p()
	return withDerivative(withSignOf(x, logOfTwiceIfLarge(size, near)), x, hypotenuse)
}

func acosh(x *tensor.Tensor) *tensor.Tensor {
	leg := func(x *tensor.Tensor) *tensor.Tensor { return x.AddScalar(-1).Sqrt().Mul(x.AddScalar(1).Sqrt()) }
	return withDerivative(logOfTwiceIfLarge(x, x.AddScalar(-1).Add(leg(x)).Log1p()), x, leg)
}

func atanh(x *tensor.Tensor) *tensor.Tensor { return x.Log1p().Sub(x.Neg().Log1p()).Scale(0.5) }

// logOfTwiceIfLarge returns log 2x where 1 is lost beside x², which may overflow, and otherwise near.
func logOfTwiceIfLarge(x, near *tensor.Tensor) *tensor.Tensor {
	return tensor.Where(x.Greater(tensor.FullLike(x, 1<<13)), x.Log().AddScalar(math.Ln2), near)
}

// withDerivative returns y as a function of x whose derivative is 1 / divisor(x).
func withDerivative(y, x *tensor.Tensor, divisor func(x *tensor.Tensor) *tensor.Tensor) *tensor.Tensor {
	return tensor.WithGrad(y, func(g, _ *tensor.Tensor, in []*tensor.Tensor) []*tensor.Tensor {
		return []*tensor.Tensor{g.Div(divisor(in[0]))}
	}, x)
}
