package ops

import (
	"math"

	"github.com/reprise/reprise/tensor"
)

func init() {
	register(
		unaryRow("Relu", 1, (*tensor.Tensor).ReLU),
		unaryRow("Sigmoid", 1, (*tensor.Tensor).Sigmoid),
		unaryRow("Softplus", 1, (*tensor.Tensor).Softplus),
		unaryRow("Softsign", 1, throughFloat32(func(x *tensor.Tensor) *tensor.Tensor { return x.Div(x.Abs().AddScalar(1)) })),
		unaryRow("Mish", 18, throughFloat32(func(x *tensor.Tensor) *tensor.Tensor { return x.Mul(x.Softplus().Tanh()) })),
		unaryRow("HardSwish", 14, throughFloat32(func(x *tensor.Tensor) *tensor.Tensor {
			return x.Mul(x.AddScalar(3).Clamp(0, 6).Scale(1.0 / 6))
		})),

		activationRow("LeakyRelu", 1, Attrs{"alpha": Float}, func(c *Call, x *tensor.Tensor) *tensor.Tensor {
			return x.LeakyReLU(c.Float("alpha", 0.01))
		}),
		activationRow("ThresholdedRelu", 10, Attrs{"alpha": Float}, func(c *Call, x *tensor.Tensor) *tensor.Tensor {
			return tensor.Where(x.Greater(tensor.FullLike(x, c.Float("alpha", 1))), x, tensor.FullLike(x, 0))
		}),
		activationRow("HardSigmoid", 1, Attrs{"alpha": Float, "beta": Float}, func(c *Call, x *tensor.Tensor) *tensor.Tensor {
			return x.Scale(c.Float("alpha", 0.2)).AddScalar(c.Float("beta", 0.5)).Clamp(0, 1)
		}),
		activationRow("Elu", 1, Attrs{"alpha": Float}, func(c *Call, x *tensor.Tensor) *tensor.Tensor {
			return exponentialLinear(x, c.Float("alpha", 1), 1)
		}),
		activationRow("Celu", 12, Attrs{"alpha": Float}, func(c *Call, x *tensor.Tensor) *tensor.Tensor {
			return exponentialLinear(x, c.Float("alpha", 1), c.Float("alpha", 1))
		}),
		activationRow("Selu", 6, Attrs{"alpha": Float, "gamma": Float}, func(c *Call, x *tensor.Tensor) *tensor.Tensor {
			return exponentialLinear(x, c.Float("alpha", 1.6732631921768188), 1).Scale(c.Float("gamma", 1.0507010221481323))
		}),
		activationRow("Swish", 24, Attrs{"alpha": Float}, func(c *Call, x *tensor.Tensor) *tensor.Tensor {
			if alpha := c.Float("alpha", 1); alpha != 1 {
				return x.Mul(x.Scale(alpha).Sigmoid())
			}
			return x.SiLU()
		}),

		Row{
			Name: "Gelu", Since: 20, Inputs: 1, Attrs: Attrs{"approximate": Text},
			Check: func(n *Node) { n.OneOf("approximate", "none", "tanh") },
			Run: func(c *Call) *tensor.Tensor {
				if c.Text("approximate", "none") == "tanh" {
					return c.In(0).GELUTanh()
				}
				return c.In(0).GELU()
			},
		},
		Row{Name: "PRelu", Since: 1, Inputs: 2, Run: parametricReLU},
		Row{Name: "Shrink", Since: 9, Inputs: 1, Attrs: Attrs{"bias": Float, "lambd": Float}, Run: shrink},
	)
}

// activationRow returns the row of a function of floats, which is computed in float32.
func activationRow(name string, since int, attrs Attrs, f func(c *Call, x *tensor.Tensor) *tensor.Tensor) Row {
	return Row{Name: name, Since: since, Inputs: 1, Attrs: attrs, Run: func(c *Call) *tensor.Tensor {
		x := c.In(0)
		if !x.DType().IsFloat() {
			c.Failf("the input must be floats, not %v", x.DType())
		}
		return ofType(f(c, ofType(x, tensor.Float32)), x.DType())
	}}
}

// exponentialLinear returns x where it is positive, and height · (exp(x / width) − 1) elsewhere.
func exponentialLinear(x *tensor.Tensor, height, width float64) *tensor.Tensor {
	positive := x.Greater(tensor.FullLike(x, 0))
	// An exponential that overflowed would spoil the gradient, even where it is not chosen.
	return tensor.Where(positive, x, x.MaskedFill(positive, 0).DivScalar(width).Expm1().Scale(height))
}

func parametricReLU(c *Call) *tensor.Tensor {
	x, slope := c.In(0), c.In(1)
	if c.Opset < 7 && slope.Rank() == 1 { // one for each channel
		slope = startingAtAxis(slope, 1, x.Rank())
	}
	return tensor.Where(x.Less(tensor.FullLike(x, 0)), x.Mul(slope), x)
}

func shrink(c *Call) *tensor.Tensor {
	x, bias, threshold := c.In(0), c.Float("bias", 0), tensor.Scalar(c.Float("lambd", 0.5))
	wide := ofType(x, tensor.Float32)
	exact := wide
	if x.DType().IsInt() && bias == math.Trunc(bias) {
		exact = x.Cast(tensor.Int64)
	}
	above := tensor.Where(wide.Greater(threshold), exact.AddScalar(-bias), tensor.FullLike(exact, 0))
	return ofType(tensor.Where(wide.Less(threshold.Neg()), exact.AddScalar(bias), above), x.DType())
}
