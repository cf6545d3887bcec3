package arith

import "math"

// ln 2 in two parts. The first has 15 bits, so that its products with exponents
// are exact.
const (
	ln2High = 0x1.62e4p-1
	ln2Low  = math.Ln2 - ln2High
)

// expLimit is an argument beyond which eˣ is 0 or infinite.
const expLimit = 128

// expParts writes e^(x+tail) as 2ⁿ·(1 + q), where q has a small relative error.
// n is an integer, and |x| is at most expLimit.
func expParts(x value, tail ...value) (n, q value) {
	whole := x
	for _, t := range tail {
		whole = whole.Add(t)
	}
	k := whole.Mul(math.Log2E).RoundEven()
	r := k.MulAdd(-ln2High, x)
	for _, t := range tail {
		r = r.Add(t)
	}
	r = k.MulAdd(-ln2Low, r)
	series := polynomial(r, 1./2, 1./6, 1./24, 1./120, 1./720, 1./5040)
	return k.ToSigned(), r.Mul(r).MulAdd(series, r)
}

// twoTo returns 2ⁿ, for n from −126 to 127, and 0 for −127.
func twoTo(n value) value { return n.Add(127).Shl(23).AsFloat() }

// scaled returns 2ⁿ·x, for |n| up to 253. It takes two steps, since 2ⁿ may not be a float.
func scaled(x, n value) value {
	half := n.SignedShr(1)
	return x.Mul(twoTo(half)).Mul(twoTo(n.Sub(half)))
}

// expJoin returns 2ⁿ·(1 + q).
func expJoin(n, q value) value { return scaled(q.Add(1), n) }

func exp(x value) value { return unlessNaN(x, expJoin(expParts(clamp(x, expLimit)))) }

// expm1Join returns 2ⁿ·(1 + q) − 1, where 2ⁿ is a float.
func expm1Join(n, q value) value {
	scale := twoTo(n)
	return scale.MulAdd(q, scale.Sub(1))
}

func expm1(x value) value {
	n, q := expParts(clamp(x, expLimit))
	far := hasSign(x).Select(-1, expJoin(n, q))
	return unlessNaN(x, exceeds(x, 20).Select(far, withSign(abs(expm1Join(n, q)), x)))
}

func tanh(x value) value {
	e := expm1Join(expParts(clamp(abs(x), 10).Mul(2)))
	return unlessNaN(x, withSign(exceeds(x, 9).Select(1, atMostOne(e.Div(e.Add(2)))), x))
}

func sigmoid(x value) value {
	e := expJoin(expParts(neg(clamp(abs(x), expLimit))))
	return unlessNaN(x, atMostOne(hasSign(x).Select(e, 1).Div(e.Add(1))))
}

// atMostOne keeps an approximate quotient, which is not negative, from passing 1.
func atMostOne(x value) value { return x.Bits().Min(oneBits).AsFloat() }

// erf uses two Chebyshev interpolants: of erf(a)/a in a² up to a = 1, and of
// log erfc(a) in a − 1 from there to 4, where erf rounds to 1.
func erf(x value) value {
	a := clamp(abs(x), 4)
	near := a.Mul(polynomial(a.Mul(a),
		1.128379166, -0.376126267, 0.112835947, -0.026854212, 0.00518908742, -0.000801686428, 7.87587504e-05))
	n, q := expParts(polynomial(a.Sub(1),
		-1.84960551, -2.6389677, -0.843104742, -0.0415757404, 0.010077808, -0.00205430096,
		0.000320239568, -3.29608318e-05, 1.63715145e-06))
	far := q.Add(1).MulAdd(neg(twoTo(n)), 1)
	return unlessNaN(x, withSign(exceeds(x, 1).Select(far, near), x))
}

// logParts writes a finite |x| > 0 as 2ᵏ·m, with m between √½ and √2.
func logParts(x value) (k, m value) {
	// A subnormal is its bits times 2⁻¹⁴⁹.
	subnormal := magnitude(x).Less(1 << 23)
	bits := subnormal.Select(magnitude(x).ToFloat().Bits(), magnitude(x))
	exponent := bits.Sub(math.Float32bits(math.Sqrt2 / 2)).SignedShr(23)
	return exponent.Sub(subnormal.Select(149, 0)).SignedToFloat(), bits.Sub(exponent.Shl(23)).AsFloat()
}

// logSeries returns r such that log((1+s)/(1−s)) = 2s + s·r, for |s| < 0.172.
func logSeries(s value) value {
	z := s.Mul(s)
	return z.Mul(polynomial(z, 2./3, 2./5, 2./7, 2./9, 2./11))
}

func log(x value) value {
	k, m := logParts(x)
	f := m.Sub(1)
	s := f.Div(m.Add(1))
	// 2s = f − s·f, which keeps the error of the division out of the first term.
	result := k.MulAdd(ln2High, s.MulAdd(logSeries(s).Sub(f), k.Mul(ln2Low)).Add(f))
	special := isZero(x).Select(-inf, hasSign(x).Select(nan, x))
	return x.Bits().Sub(1).Less(infBits-1).Select(result, special)
}

// log1p corrects the logarithm of 1 + x by what that sum lost in rounding.
func log1p(x value) value {
	u := x.Add(1)
	lost := x.Sub(u.Sub(1)).Div(u)
	result := log(u).Add(isZero(u).Or(exceeds(u, 1<<24)).Select(0, lost))
	return exceeds(x, 0x1p-25).Select(result, x)
}

// top12 keeps the 12 leading bits of x. The product of two such is exact, with
// or without a fused multiply-add.
func top12(x value) value { return x.Bits().And(^uint32(1<<12 - 1)).AsFloat() }

// longLog returns log |x| to about 30 bits, as a sum whose first term has 12.
func longLog(x value) (high, low value) {
	k, m := logParts(x)
	f, d := m.Sub(1), m.Add(1)
	s := f.Div(d)
	sHigh, dHigh := top12(s), top12(d)
	dLow := m.Sub(dHigh.Sub(1))
	sLow := f.Sub(sHigh.Mul(dHigh)).Sub(sHigh.Mul(dLow)).Div(d)
	s = sHigh.Add(sLow)

	first, second := k.Mul(ln2High), sHigh.Mul(2)
	rest := s.MulAdd(logSeries(s), k.MulAdd(ln2Low, sLow.Mul(2)))
	high = top12(first.Add(second).Add(rest))
	return high, first.Sub(high).Add(second).Add(rest)
}

func pow(x, y value) value {
	// Beyond 2⁴⁰ the result is 0, 1 or infinite, and y is even.
	bounded := clamp(y, 0x1p40)
	logHigh, logLow := longLog(x)
	yHigh := top12(bounded)
	t := yHigh.Mul(logHigh)
	tail := bounded.Sub(yHigh).MulAdd(logHigh, bounded.Mul(logLow))
	size := expJoin(expParts(clamp(t, expLimit), exceeds(t, expLimit).Select(0, tail)))

	extreme := isZero(x).Or(isInf(x))
	size = extreme.Select(isZero(x).Equal(hasSign(y)).Select(inf, 0), size)
	whole := bounded.Floor().Equal(bounded)
	odd := whole.And(clamp(y, 1<<24).ToSigned().And(1).Equal(1))
	result := odd.Select(withSign(size, x), size)
	undefined := hasSign(x).And(whole.Or(extreme).Not()).Or(IsNaN(x)).Or(IsNaN(y))
	result = undefined.Select(nan, result)

	is := func(v value, c float32) value { return v.Bits().Equal(math.Float32bits(c)) }
	result = is(y, 1).Select(x, is(y, 2).Select(x.Mul(x), result))
	return isZero(y).Or(is(x, 1)).Select(1, result)
}
