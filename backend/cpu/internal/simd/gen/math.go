package main

import "math"

// The polynomials are minimax fits, weighted for the relative error of the
// whole function. Each coefficient was rounded to float32 before the higher
// ones were fitted again. They are listed from the constant term up.
var (
	// (eʳ − 1)/r on [0, ln 2], to 1.4e-8.
	expPoly = []float64{1, 0.5000009, 0.16664769, 0.041794855, 0.0079625705, 0.0018604058}

	// (log(1 + f) − f)/f² on [√½ − 1, √2 − 1], to 4.2e-9.
	logPoly = []float64{
		-0.49999988, 0.33333325, -0.2500161, 0.20002013, -0.1660843, 0.14180596, -0.132475, 0.12914729, -0.0762317,
	}

	// erf(x)/x − 1 on [0, 1], in x², to 1.5e-9.
	erfPoly = []float64{0.12837917, -0.37612626, 0.11283579, -0.026853347, 0.005187162, -0.0007997853, 7.806903e-05}

	// log(1 − erf(x)) on [1, 4], in x − 1, to 9.4e-9.
	erfcPoly = []float64{-1.8496056, -2.6389627, -0.8431736, -0.04125197, 0.009426983, -0.0014565231, 8.235605e-05}
)

const (
	signBit      = 1 << 31
	mantissaBits = 23
	exponentBias = 127

	// ln2High has so few bits that its product with any exponent is exact.
	ln2High = 355.0 / 512
	ln2Low  = math.Ln2 - ln2High
)

func (g *gen) neg(x vector) vector { return g.op(opXor, x, g.bits(signBit)) }
func (g *gen) abs(x vector) vector { return g.op(opAnd, x, g.bits(signBit-1)) }

func (g *gen) polynomial(x vector, c []float64) vector {
	if len(c) == 1 {
		return g.float(c[0])
	}
	return g.fma(g.polynomial(x, c[1:]), x, g.float(c[0]))
}

// expParts returns r, q and a power of two such that eˣ = (1 + r·q)·power. It
// destroys x, which is from −88 to 89.
//
// The exponent is rounded down, so that 1 + r·q is from 1 to 2, as a mantissa
// is. Then the power is zero or infinite just when the result should be.
func (g *gen) expParts(x vector) (r, q, power vector) {
	n := g.op(opFloor, g.mul(x, g.float(math.Log2E)))
	r = g.fma(n, g.float(-ln2High), x)
	r = g.fma(n, g.float(-ln2Low), r)
	// Adding 2²³ to an integer leaves it in the lowest bits.
	power = g.shift(left, g.add(n, g.float(1<<mantissaBits+exponentBias)), mantissaBits)
	return r, g.polynomial(r, expPoly), power
}

func (g *gen) exp(x vector) vector {
	return g.expWithin(g.op(opAtMost, g.op(opAtLeast, x, g.float(-88)), g.float(89)))
}

func (g *gen) expWithin(x vector) vector {
	r, q, power := g.expParts(x)
	return g.mul(g.fma(r, q, g.float(1)), power)
}

func (g *gen) sigmoid(x vector) vector {
	return g.div(g.float(1), g.add(g.exp(g.neg(x)), g.float(1)))
}

// tanh is e/(e + 2) for e = exp(2x) − 1, in which nothing cancels. x is not
// negative.
func (g *gen) tanh(x vector) vector {
	a := g.op(opAtMost, x, g.float(10))
	r, q, power := g.expParts(g.add(a, a))
	e := g.fma(g.mul(r, power), q, g.sub(power, g.float(1)))
	return g.div(e, g.add(e, g.float(2)))
}

// erf loads x twice, which spares registers.
func (g *gen) erf(x func() vector) vector {
	far := g.sub(g.float(1), g.expWithin(g.polynomial(g.sub(g.op(opAtMost, g.abs(x()), g.float(4)), g.float(1)), erfcPoly)))
	a := x()
	far = g.op(opOr, far, g.signOf(a))
	square := g.mul(a, a)
	near := g.fma(a, g.polynomial(square, erfPoly), a)
	return g.where(g.compare(less, square, g.float(1)), near, far)
}

// gelu halves exactly, so one rounding has the bits of two.
func (g *gen) gelu(x func() vector) vector {
	erf := g.erf(func() vector { return g.mul(x(), g.float(1/math.Sqrt2)) })
	return g.mul(g.fma(erf, g.float(0.5), g.float(0.5)), x())
}

// log splits x into 2ᵉ·(1 + f), with 1 + f from √½ to √2.
func (g *gen) log(x vector) vector {
	subnormal := g.compare(less, x, g.float(0x1p-126))
	normal := g.where(subnormal, g.mul(x, g.float(1<<mantissaBits)), x)
	exponent := g.shift(rightSigned, g.op(opSubInt, normal, g.float(math.Sqrt2/2)), mantissaBits)
	f := g.sub(g.op(opSubInt, normal, g.shift(left, exponent, mantissaBits)), g.float(1))
	e := g.sub(g.op(opFromInt, exponent), g.where(subnormal, g.float(mantissaBits), g.zero()))

	y := g.fma(g.mul(f, f), g.polynomial(f, logPoly), g.mul(e, g.float(ln2Low)))
	y = g.fma(e, g.float(ln2High), g.add(y, f))

	y = g.where(g.compare(less, x, g.float(math.Inf(1))), y, x)
	y = g.where(g.compare(less, x, g.zero()), g.float(math.NaN()), y)
	return g.where(g.compare(equal, x, g.zero()), g.float(math.Inf(-1)), y)
}

// roundToBFloat16 rounds x into its upper half, to nearest with ties to even.
func (g *gen) roundToBFloat16(x vector) vector {
	odd := g.op(opAnd, g.shift(right, x, 16), g.bits(1))
	rounded := g.op(opAddInt, g.op(opAddInt, x, g.bits(0x7fff)), odd)
	quietNaN := g.op(opOr, x, g.bits(1<<22))
	return g.where(g.compare(equal, x, x), rounded, quietNaN)
}
