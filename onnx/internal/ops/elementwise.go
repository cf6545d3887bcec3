package ops

import (
	"math"
	"slices"

	"github.com/reprise/reprise/tensor"
)

func init() {
	register(broadcastingRows("Add", (*tensor.Tensor).Add)...)
	register(broadcastingRows("Sub", (*tensor.Tensor).Sub)...)
	register(broadcastingRows("Mul", (*tensor.Tensor).Mul)...)
	register(broadcastingRows("Div", (*tensor.Tensor).Div)...)
	register(broadcastingRows("Pow", power)...)
	register(
		unaryRow("Neg", 1, (*tensor.Tensor).Neg),
		unaryRow("Abs", 1, (*tensor.Tensor).Abs),
		unaryRow("Sign", 9, signOrNaN),
		unaryRow("Reciprocal", 1, (*tensor.Tensor).Reciprocal),
		unaryRow("Floor", 1, (*tensor.Tensor).Floor),
		unaryRow("Ceil", 1, (*tensor.Tensor).Ceil),
		unaryRow("Round", 11, (*tensor.Tensor).Round),
		unaryRow("Sqrt", 1, (*tensor.Tensor).Sqrt),
		unaryRow("Exp", 1, (*tensor.Tensor).Exp),
		unaryRow("Log", 1, (*tensor.Tensor).Log),
		unaryRow("Erf", 9, throughFloat32((*tensor.Tensor).Erf)), // its first version takes integers too

		variadicRow("Max", (*tensor.Tensor).Maximum),
		variadicRow("Min", (*tensor.Tensor).Minimum),
		variadicRow("Sum", (*tensor.Tensor).Add),
		Row{Name: "Mean", Since: 1, Inputs: Many, Run: meanOfInputs},
		Row{Name: "Mod", Since: 10, Inputs: 2, Attrs: Attrs{"fmod": Int}, Run: remainder},
		Row{Name: "Clip", Since: 1, Inputs: 1, Attrs: Attrs{"min": Float, "max": Float}, Run: func(c *Call) *tensor.Tensor {
			bound := func(name string, otherwise float64) *tensor.Tensor {
				return tensor.Full(c.In(0).DType(), c.Float(name, otherwise))
			}
			return clipped(c.In(0), bound("min", -math.MaxFloat32), bound("max", math.MaxFloat32))
		}},
		Row{Name: "Clip", Since: 11, Inputs: 3, Run: func(c *Call) *tensor.Tensor {
			return clipped(c.In(0), c.Optional(1), c.Optional(2))
		}},
	)
}

// unaryRow returns the row of an op with one input and no attribute.
func unaryRow(name string, since int, op func(x *tensor.Tensor) *tensor.Tensor) Row {
	return Row{Name: name, Since: since, Inputs: 1, Run: func(c *Call) *tensor.Tensor { return op(c.In(0)) }}
}

// binaryRow returns the row of an op with two inputs and no attribute.
func binaryRow(name string, since int, op func(x, y *tensor.Tensor) *tensor.Tensor) Row {
	return Row{Name: name, Since: since, Inputs: 2, Run: func(c *Call) *tensor.Tensor { return op(c.In(0), c.In(1)) }}
}

// broadcastingRows returns both rows of a binary op that is older than opset 7. Until
// then, an attribute said at which axis of the first input the second one starts.
func broadcastingRows(name string, op func(x, y *tensor.Tensor) *tensor.Tensor) []Row {
	old := func(c *Call) *tensor.Tensor {
		x, y := c.In(0), c.In(1)
		if c.Flag("broadcast", false) && c.Has("axis") && y.Len() != 1 {
			y = startingAtAxis(y, c.Axis(c.Int("axis", 0), x.Rank()), x.Rank())
		}
		return op(x, y.BroadcastTo(x.Shape()...))
	}
	return []Row{{Name: name, Since: 1, Inputs: 2, Attrs: Attrs{"broadcast": Int, "axis": Int}, Run: old}, binaryRow(name, 7, op)}
}

// startingAtAxis appends axes of size 1 to x, so that its first one lines up with an axis of a tensor of some rank.
func startingAtAxis(x *tensor.Tensor, axis, rank int) *tensor.Tensor {
	return x.Reshape(append(x.Shape(), slices.Repeat([]int{1}, max(rank-axis-x.Rank(), 0))...)...)
}

// variadicRow returns the row of an op that combines any number of inputs, from left to right.
func variadicRow(name string, op func(x, y *tensor.Tensor) *tensor.Tensor) Row {
	return Row{Name: name, Since: 1, Inputs: Many, Run: func(c *Call) *tensor.Tensor {
		result := c.In(0)
		for _, x := range c.All()[1:] {
			result = op(result, x)
		}
		return result
	}}
}

// throughFloat32 returns f computed in float32, so that a result of another type is rounded only once.
func throughFloat32(f func(x *tensor.Tensor) *tensor.Tensor) func(x *tensor.Tensor) *tensor.Tensor {
	return func(x *tensor.Tensor) *tensor.Tensor { return ofType(f(ofType(x, tensor.Float32)), x.DType()) }
}

// ofType is Cast, but records nothing if x has the type already.
func ofType(x *tensor.Tensor, dt tensor.DType) *tensor.Tensor {
	if x.DType() == dt {
		return x
	}
	return x.Cast(dt)
}

func meanOfInputs(c *Call) *tensor.Tensor {
	all := c.All()
	sum := ofType(all[0], tensor.Float32)
	for _, x := range all[1:] {
		sum = sum.Add(ofType(x, tensor.Float32))
	}
	return ofType(sum.DivScalar(float64(len(all))), all[0].DType())
}

func signOrNaN(x *tensor.Tensor) *tensor.Tensor {
	if !x.DType().IsFloat() {
		return x.Sign()
	}
	return x.Sign().MaskedFill(x.IsNaN(), math.NaN())
}

// withSignOf returns a magnitude, negated where x is negative.
func withSignOf(x, magnitude *tensor.Tensor) *tensor.Tensor {
	return tensor.Where(x.Less(tensor.FullLike(x, 0)), magnitude.Neg(), magnitude)
}

// remainder has the divisor's sign or, with fmod, the dividend's.
func remainder(c *Call) *tensor.Tensor {
	x, y := c.In(0), c.In(1)
	switch {
	case !c.Flag("fmod", false):
		return x.Mod(y)
	case x.DType().IsFloat():
		return withSignOf(x, x.Abs().Mod(y.Abs()))
	}
	return x.Sub(x.Div(y).Mul(y))
}

// clipped limits x by two numbers, of which either may be nil. If they cross, the upper one wins.
func clipped(x, lower, upper *tensor.Tensor) *tensor.Tensor {
	if lower != nil {
		lower = lower.Reshape()
		x = tensor.Where(x.Less(lower), lower, x)
	}
	if upper != nil {
		upper = upper.Reshape()
		x = tensor.Where(x.Greater(upper), upper, x)
	}
	return x
}
