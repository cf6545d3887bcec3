package main

import "math"

// A preciseFunction computes in float64, by Taylor series, and rounds once. It works on
// several vectors at once, and loads operands again rather than keep them in registers.
type preciseFunction struct {
	name    string
	vectors int
	f       func(g *gen, a, b operands) []vector

	// ordinary gives a number that is below 1, and not NaN, where f is right.
	ordinary func(g *gen, a, b vector) vector
}

// operands load some neighbouring vectors.
type operands []func() vector

func (o operands) each(f func(i int, x vector) vector) (results []vector) {
	for i, load := range o {
		results = append(results, f(i, load()))
	}
	return results
}

func (g *gen) wide(o operands, f func(x vector) vector) (d doubles) {
	for _, load := range o {
		d.vectors = append(d.vectors, g.widened(f(load())).vectors...)
	}
	return d
}

func itself(x vector) vector { return x }

func preciseRoutines() []routine {
	moderate := func(g *gen, a, _ vector) vector { return g.mul(g.abs(a), g.float(0x1p-20)) }
	finite := func(g *gen, a, b vector) vector { return g.add(g.sub(a, a), g.sub(b, b)) }
	var rs []routine
	for _, p := range []preciseFunction{
		{"Sin", 2, func(g *gen, a, _ operands) []vector { return g.sine(a, false) }, moderate},
		{"Cos", 2, func(g *gen, a, _ operands) []vector { return g.sine(a, true) }, moderate},
		{"Expm1", 1, (*gen).expm1, nil},
		{"Log1p", 1, (*gen).log1p, func(g *gen, a, _ vector) vector { return g.sub(g.sub(a, a), a) }},
		{"Pow", 1, (*gen).pow, finite},
		{"Atan2", 1, (*gen).atan2, finite},
		{"Fmod", 1, (*gen).fmod, func(g *gen, a, b vector) vector {
			return g.add(g.mul(g.abs(g.div(a, b)), g.float(0x1p-28)), g.sub(b, b))
		}},
	} {
		field := "precise[" + p.name + "]"
		rs = append(rs, routine{field + ".compute", "(dst, a, b []float32)", p.compute})
		if p.ordinary != nil {
			rs = append(rs, routine{field + ".outliers", "(a, b []float32) float32", p.outliers})
		}
	}
	return rs
}

func (p preciseFunction) compute(g *gen) {
	dst, a, b, n := g.stream("dst", f32), g.stream("a", f32), g.stream("b", f32), g.length("dst")
	step := func(places ...place) {
		var x, y operands
		for _, at := range places {
			x, y = append(x, func() vector { return g.read(a, at) }), append(y, func() vector { return g.read(b, at) })
		}
		for i, v := range p.f(g, x, y) {
			g.write(dst, places[i], v)
		}
	}
	if p.vectors == 2 {
		g.countDown(n, 2*g.lanes(), func() {
			step(place{}, place{i: 1})
			g.skip([]stream{dst, a, b}, 2*g.lanes())
		})
	}
	g.sweep(n, 1, []stream{dst, a, b}, func(at place) { step(at) })
}

// outliers gives 0 if all the operands are ordinary.
func (p preciseFunction) outliers(g *gen) {
	a, b := g.stream("a", f32), g.stream("b", f32)
	g.result(g.reduce(opAdd, g.length("a"), []stream{a, b}, func(acc vector, at place) {
		one := g.float(1)
		count := g.where(g.compare(less, p.ordinary(g, g.read(a, at), g.read(b, at)), one), g.zero(), one)
		if at.part != nil {
			count = g.where(g.inPart(at.part), count, g.zero())
		}
		g.update(opAdd, acc, count)
	}))
}

const (
	shifter        = 0x1.8p52 // adding it leaves the nearest integer in the low bits
	mantissaBits64 = 52
	piLow          = math.Pi - 0x1.921fb54442d18p1 // what a float64 lacks of π
)

func factorial(n int) float64 { return math.Gamma(float64(n + 1)) }

func alternating(power int) float64 { return float64(1 - power%2*2) }

func (g *gen) signOf(x vector) vector { return g.op(opAnd, x, g.bits(signBit)) }

// sine is (−1)ⁿ sin(x − nπ), and the cosine (−1)ⁿ sin(x − (n − ½)π), for the n that leaves least.
func (g *gen) sine(a operands, cosine bool) []vector {
	x := g.wide(a, itself)
	turns := g.fma64(x, double(1/math.Pi), double(pick(cosine, 0.5, shifter)))
	if cosine {
		turns = g.op64(opAdd64, turns, double(shifter))
	}
	n := g.op64(opSub64, turns, double(shifter))
	if cosine {
		n = g.op64(opSub64, n, double(0.5))
	}
	r := g.fma64(n, double(-piLow), g.fma64(n, double(-math.Pi), x))
	r = g.op64(opXor, r, g.shift64(left64, turns, 63))
	y := g.op64(opMul64, r, g.series(g.op64(opMul64, r, r), 11, func(i int) float64 { return alternating(i) / factorial(2*i+1) }))
	var results []vector
	for i := range a {
		results = append(results, g.narrowed(y, i))
	}
	return results
}

// expParts64 returns p and a power of two such that eˣ = (1 + p)·power. It destroys x, which is within ±700.
func (g *gen) expParts64(x doubles) (p, power doubles) {
	const biased = shifter + 1023
	exponent := g.fma64(x, double(math.Log2E), double(biased))
	r := g.fma64(g.op64(opSub64, exponent, double(biased)), double(-math.Ln2), x)
	p = g.op64(opMul64, r, g.series(r, 11, func(i int) float64 { return 1 / factorial(i+1) }))
	return p, g.shift64(left64, exponent, mantissaBits64)
}

func (g *gen) expm1(a, _ operands) []vector {
	p, power := g.expParts64(g.wide(a, func(x vector) vector {
		return g.op(opAtMost, g.op(opAtLeast, x, g.float(-20)), g.float(89))
	}))
	y := g.fma64(p, power, g.op64(opSub64, power, double(1)))
	return a.each(func(i int, x vector) vector { return g.op(opOr, g.narrowed(y, i), g.signOf(x)) })
}

// log64 splits a positive x into 2ᵉ·m, with m from √½ to √2. Then log m is 2 atanh((m − 1)/(m + 1)).
func (g *gen) log64(x doubles) doubles {
	one := double(1)
	biased := g.shift64(right64, g.op64(opAddInt64, x, doubles{bits: one.bits - double(math.Sqrt2/2).bits}), mantissaBits64)
	m := g.op64(opSubInt64, g.op64(opAddInt64, x, one), g.shift64(left64, biased, mantissaBits64))
	s := g.op64(opDiv64, g.op64(opSub64, m, one), g.op64(opAdd64, m, one))
	e := g.op64(opSub64, g.op64(opOr, biased, double(0x1p52)), double(0x1p52+1023))
	rest := g.series(g.op64(opMul64, s, s), 8, func(i int) float64 { return 2 / float64(2*i+1) })
	return g.fma64(s, rest, g.op64(opMul64, e, double(math.Ln2)))
}

// log1p rounds to x itself wherever 1 + x might not be exact for x's being small.
func (g *gen) log1p(a, _ operands) []vector {
	y := g.log64(g.op64(opAdd64, g.wide(a, itself), double(1)))
	return a.each(func(i int, x vector) vector {
		return g.where(g.compare(less, g.abs(x), g.float(0x1p-25)), x, g.narrowed(y, i))
	})
}

func (g *gen) pow(a, b operands) []vector {
	t := g.op64(opMul64, g.log64(g.wide(a, g.abs)), g.wide(b, itself))
	p, power := g.expParts64(g.op64(opAtMost64, g.op64(opAtLeast64, t, double(-110)), double(90)))
	magnitudes := g.op64(opMul64, g.op64(opAdd64, p, double(1)), power)
	return a.each(func(i int, x vector) vector {
		z, y, zero := g.narrowed(magnitudes, i), b[i](), g.zero()
		ofZero := g.where(g.compare(less, y, zero), g.float(math.Inf(1)), g.where(g.compare(equal, y, zero), g.float(1), zero))
		z = g.where(g.compare(equal, x, zero), ofZero, z)
		half := g.mul(y, g.float(0.5))
		ofWhole := g.where(g.compare(equal, g.op(opFloor, half), half), z, g.op(opOr, z, g.signOf(x)))
		return g.where(g.compare(equal, g.op(opFloor, y), y), ofWhole, g.where(g.compare(less, x, zero), g.float(math.NaN()), z))
	})
}

// atan2 finds the nearest multiple of π/4, and adds the angle from that, which is within π/8.
func (g *gen) atan2(a, b operands) []vector {
	y, x := g.abs(a[0]()), g.abs(b[0]())
	short, long := g.op(opAtMost, x, y), g.op(opAtLeast, g.op(opAtLeast, x, y), g.bits(1))
	diagonal := g.where(g.compare(less, g.float(math.Sqrt2-1), g.div(short, long)), g.float(1), g.zero())

	// Each mirroring of the point turns the angle round.
	steep := g.compare(less, x, y)
	eighths := g.where(steep, g.sub(g.float(2), diagonal), diagonal)
	turned := g.op(opXor, g.where(steep, g.bits(signBit), g.zero()), g.signOf(b[0]()))
	eighths = g.where(g.compareInts(greater, g.zero(), b[0]()), g.sub(g.float(4), eighths), eighths)

	rise := g.op64(opSub64, g.widened(g.op(opXor, short, turned)), g.widened(g.op(opXor, g.mul(diagonal, long), turned)))
	t := g.op64(opDiv64, rise, g.op64(opAdd64, g.widened(long), g.widened(g.mul(diagonal, short))))
	rest := g.series(g.op64(opMul64, t, t), 15, func(i int) float64 { return alternating(i) / float64(2*i+1) })
	angle := g.fma64(t, rest, g.op64(opMul64, g.widened(eighths), double(math.Pi/4)))
	return []vector{g.op(opOr, g.narrowed(angle, 0), g.signOf(a[0]()))}
}

// fmod is exact at every step, for a quotient of up to 28 bits.
func (g *gen) fmod(a, b operands) []vector {
	x, y := g.wide(a, g.abs), g.wide(b, g.abs)
	rest := g.op64(opSub64, x, g.op64(opMul64, g.op64(opFloor64, g.op64(opDiv64, x, y)), y))
	return a.each(func(i int, x vector) vector { return g.op(opOr, g.narrowed(rest, i), g.signOf(x)) })
}
