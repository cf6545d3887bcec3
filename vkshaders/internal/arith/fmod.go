package arith

// fmod is exact, and has no loop. With x = a·2ⁱ and y = m·2ʲ, where a and m are
// whole, the remainder is (a·2ⁱ⁻ʲ mod m)·2ʲ, and that power comes from squaring.
func fmod(x, y value) value {
	a, i := wholeParts(x)
	m, j := wholeParts(y)
	m = m.Or(m.Equal(0).Select(1, 0))
	inverse := x.Builder().Float(1).Div(m.ToFloat())

	// product returns u·v mod m plus some multiple of m, which is below 2²⁹. Its
	// estimate of the quotient, which is below 2²⁴, is out by less than 16.
	product := func(u, v value) value {
		q := u.ToFloat().Mul(v.ToFloat()).Mul(inverse).ToUnsigned()
		return u.Mul(v).Sub(q.Sub(16).Mul(m))
	}
	reduced := func(v value) value { return v.Sub(v.Div(m).Mul(m)) }

	gap := i.Sub(j).And(0xff)
	power := reduced(x.Builder().Uint(1).Shl(gap.Shr(3)))
	for bit := 2; bit >= 0; bit-- {
		power = reduced(product(power, power).Shl(gap.Shr(bit).And(1)))
	}
	rest := withSign(scaled(reduced(product(a, power)).ToFloat(), j), x)

	undefined := magnitude(x).Greater(infBits - 1).Or(isZero(y)).Or(IsNaN(y))
	return undefined.Select(nan, magnitude(x).Less(magnitude(y)).Select(x, rest))
}

// wholeParts writes a finite |x| as n·2ᵉ, where n is a whole number below 2²⁴.
func wholeParts(x value) (n, e value) {
	above := magnitude(x).Shr(23).SignedMax(1).Sub(1) // the exponent, from that of subnormals
	return magnitude(x).Sub(above.Shl(23)), above.Sub(149)
}
