package ops

import "github.com/reprise/reprise/tensor"

// power returns x to the power y, in x's type. The exponent may have another.
func power(x, y *tensor.Tensor) *tensor.Tensor {
	if exponent, ok := smallExponent(y); ok && y.Rank() <= x.Rank() {
		return x.PowScalar(exponent) // a few products, as the square in a norm should be
	}
	if !x.DType().IsFloat() && !y.DType().IsFloat() {
		return integerPower(x, y)
	}
	approximate := ofType(x, tensor.Float32).Pow(ofType(y, tensor.Float32))
	if x.DType().IsFloat() {
		return ofType(approximate, x.DType())
	}
	return tensor.Where(y.Equal(y.Floor()), integerPower(x, y), truncatedTo(approximate, x.DType()))
}

// smallExponent returns y if it is one known number, which is 1, 2, 3 or 4.
func smallExponent(y *tensor.Tensor) (float64, bool) {
	if !Known(y) || y.Len() != 1 {
		return 0, false
	}
	v := must(Evaluate(y)).Float64s()[0]
	return v, v == 1 || v == 2 || v == 3 || v == 4
}

// integerPower is exact unless it overflows. A negative exponent gives the truncated reciprocal.
func integerPower(x, y *tensor.Tensor) *tensor.Tensor {
	const bits = 6 // only 0, 1 and −1 have a greater power that fits any type
	y = y.Cast(tensor.Int64)
	hasBit := func(n *tensor.Tensor, bit int) *tensor.Tensor {
		return n.And(tensor.Full(tensor.Int64, float64(int(1)<<bit))).Cast(tensor.Bool)
	}
	one := tensor.Full(x.DType(), 1)
	x = tensor.Where(y.Less(tensor.Full(tensor.Int64, 0)), one.Div(x), x)
	count := y.Abs().Minimum(tensor.Full(tensor.Int64, 1<<bits-1))
	result := tensor.Where(hasBit(y, 0), x, one)
	for bit := 1; bit < bits; bit++ {
		x = x.Square()
		result = tensor.Where(hasBit(count, bit), result.Mul(x), result)
	}
	return result
}

// truncatedTo casts a computed float32 to a type. For an integer, one that is within its
// rounding error of a whole number is taken to be that, so that √9 is never 2.
func truncatedTo(x *tensor.Tensor, dt tensor.DType) *tensor.Tensor {
	if dt.IsFloat() {
		return ofType(x, dt)
	}
	whole := x.Round()
	return tensor.Where(x.Sub(whole).Abs().Less(x.Abs().Scale(0x1p-22)), whole, x).Cast(dt)
}
