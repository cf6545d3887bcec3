package arith

import "math"

// twoOverPi is the binary expansion of 2/π, with one word before the point.
var twoOverPi = [...]uint32{0, 0xa2f9836e, 0x4e441529, 0xfc2757d1, 0xf534ddc0, 0xdb629599, 0x3c439041, 0xfe5163ab}

// quarterTurns writes a finite |x| as n·π/2 + r, with |r| ≤ π/4 and n modulo 4.
//
// It multiplies the mantissa, as an integer, by the 96 bits of 2/π that matter
// at this exponent: earlier ones add only multiples of 4. That is exact enough
// at any size, and needs no fused multiply-add.
func quarterTurns(x value) (n, r value) {
	bits := magnitude(x)
	mantissa := bits.And(1<<23 - 1).Or(1 << 23)
	position := bits.Shr(23).Sub(120)
	first, shift := position.Shr(5), position.And(31)
	word := func(i int) value {
		w := x.Builder().Word(twoOverPi[i])
		for j := 1; j <= 4; j++ {
			w = first.Equal(j).Select(twoOverPi[i+j], w)
		}
		return w
	}
	window := func(i int) value { return word(i).Shl(shift).Or(word(i + 1).Shr(1).Shr(shift.Xor(31))) }

	// high and low are the turns, with 62 bits after the point.
	carry, _ := mantissa.MulWide(window(2))
	high, low := mantissa.MulWide(window(1))
	low = low.Add(carry)
	high = mantissa.MulAdd(window(0), high).Add(low.Less(carry).Select(1, 0))

	n = high.Add(1 << 29).Shr(30)
	high = high.Sub(n.Shl(30))
	flip := high.SignedShr(31)
	size := low.Xor(flip).ToFloat().MulAdd(0x1p-32, high.Xor(flip).ToFloat())
	r = withSign(size.Mul(math.Pi/2*0x1p-30), high)

	large := exceeds(x, math.Pi/4)
	return large.Select(n, 0), large.Select(r, abs(x))
}

// turned returns sin(n·π/2 + r), from Taylor series.
func turned(n, r value) value {
	z := r.Mul(r)
	sine := r.Mul(z).MulAdd(polynomial(z, -1./6, 1./120, -1./5040, 1./362880), r)
	cosine := polynomial(z, 1, -1./2, 1./24, -1./720, 1./40320, -1./3628800)
	return n.And(1).Equal(0).Select(sine, cosine).Bits().Xor(n.And(2).Shl(30)).AsFloat()
}

func sin(x value) value {
	result := turned(quarterTurns(x)).Bits().Xor(x.Bits().And(signBit)).AsFloat()
	return exceeds(x, math.MaxFloat32).Select(nan, result)
}

func cos(x value) value {
	n, r := quarterTurns(x)
	return exceeds(x, math.MaxFloat32).Select(nan, turned(n.Add(1), r))
}

// atan2 folds the angle into the first octant, where it uses a Chebyshev
// interpolant of (atan(t)/t − 1)/t² in t².
func atan2(y, x value) value {
	steep := magnitude(y).Greater(magnitude(x))
	small, large := steep.Select(abs(x), abs(y)), steep.Select(abs(y), abs(x))

	// Vulkan's division is accurate only for divisors up to 2¹²⁶.
	scale := exceeds(large, 0x1p126).Select(0.25, 1)
	t := small.Mul(scale).Div(large.Mul(scale))
	t = isInf(large).Select(isInf(small).Select(1.0, 0), isZero(small).Select(0, t))
	z := t.Mul(t)
	angle := t.Mul(z).MulAdd(polynomial(z, -0.333333317, 0.199997393, -0.142785687, 0.110337641,
		-0.0865688042, 0.0625016943, -0.0358715389, 0.0135077714, -0.0023869973), t)

	angle = steep.Select(neg(angle).Add(math.Pi/2), angle)
	angle = hasSign(x).Select(neg(angle).Add(math.Pi), angle)
	return unlessNaN(x, unlessNaN(y, withSign(angle, y)))
}
