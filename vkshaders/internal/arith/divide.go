package arith

// A GPU's division is a product with an approximate reciprocal, and its square
// root is no better: 41/41 may be 0.99999994. So each takes one correction from
// its exact residual. That leaves an error of about 2⁻⁴⁴ before the last rounding,
// so exact results are exact, and nearly all others are correctly rounded.
//
// Both work on operands near 1, where no step can overflow or underflow.

const (
	oneBits     uint32 = 127 << 23
	exponentOne uint32 = 1 << 23 // the lowest bit of the exponent field
)

// normalize writes x as m·2ᵉ, with |m| in [1, 2). It gives e in place in the
// exponent field. A zero, subnormal, infinity or NaN is its own m.
func normalize(x value) (m, e, normal value) {
	field := masked(x, infBits)
	normal = field.Sub(1).Less(infBits - 1)
	e = normal.Select(field.Sub(oneBits), 0)
	return x.Bits().Sub(e).AsFloat(), e, normal
}

// residual returns x − a·b, where the two nearly cancel. It needs no fused
// multiply-add, since each of the four partial products is exact.
func residual(x, a, b value) value {
	a = neg(a)
	aHigh, bHigh := top12(a), top12(b)
	aLow, bLow := a.Sub(aHigh), b.Sub(bHigh)
	return aLow.MulAdd(bLow, aLow.MulAdd(bHigh, aHigh.MulAdd(bLow, aHigh.MulAdd(bHigh, x))))
}

func divide(x, y value) value {
	if x.Builder().RoundsExactly {
		return x.Div(y)
	}
	mx, ex, xNormal := normalize(x)
	my, ey, yNormal := normalize(y)
	inverse := x.Builder().Float(1).Div(my)
	q := mx.Mul(inverse)
	q = xNormal.And(yNormal).Select(residual(mx, q, my).MulAdd(inverse, q), q)
	return scaled(q, ex.Sub(ey).SignedShr(23))
}

func sqrt(x value) value {
	negative := x.Bits().Greater(signBit)
	if x.Builder().RoundsExactly {
		return negative.Select(nan, x.Sqrt())
	}
	_, e, normal := normalize(x)
	even := e.And(^exponentOne)
	m := x.Bits().Sub(even).AsFloat()
	root := m.Sqrt()
	root = normal.Select(root.Add(residual(m, root, root).Div(root.Add(root))), root)
	return negative.Select(nan, root.Bits().Add(even.SignedShr(1)).AsFloat())
}
