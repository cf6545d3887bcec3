package main

import "fmt"

// fourierRoutines work on points: a vector of real parts, and then one of imaginary parts.
func fourierRoutines() []routine {
	const pass = "(dst []float32, dstStep int, a []float32, aStep int, twiddles, roots []complex64, radix, pairs, groups int)"
	rs := []routine{
		{"fourier.odd", pass, func(g *gen) { g.butterflies(g.oddButterfly) }},
		{"fourier.mirror", "(dst, a, last []float32, factors []complex64)", (*gen).mirror},
		{"fourier.multiply", "(dst, a []float32)", (*gen).multiplyPoints},
		{"fourier.interleave", "(dst []float32)", (*gen).interleave},
	}
	for i := range 3 {
		rs = append(rs, routine{fmt.Sprintf("fourier.powers[%d]", i), pass, func(g *gen) {
			g.butterflies(func(b butterfly) { g.smallButterfly(b, 1<<i) })
		}})
	}
	return rs
}

type point struct{ re, im vector }

const complexBytes = 8

func (g *gen) pointBytes() int { return 2 * g.lanes() * f32.size() }

func (g *gen) loadPoint(at word) point {
	return point{g.read(stream{base: at}, place{}), g.read(stream{base: at}, place{i: 1})}
}

func (g *gen) storePoint(at word, z point) {
	g.write(stream{base: at}, place{}, z.re)
	g.write(stream{base: at}, place{i: 1}, z.im)
}

// factor returns the i'th complex number from an address, in every lane.
func (g *gen) factor(at word, i int) point {
	return point{g.broadcast(address{base: at, offset: i * complexBytes}), g.broadcast(address{base: at, offset: i*complexBytes + f32.size()})}
}

func (g *gen) product(a, b point) point {
	return point{g.sub(g.mul(a.re, b.re), g.mul(a.im, b.im)), g.fma(a.re, b.im, g.mul(a.im, b.re))}
}

// plusMinus returns a + b and a − b.
func (g *gen) plusMinus(a, b point) (sum, difference point) {
	sum.re, difference.re = g.add(a.re, b.re), g.sub(a.re, b.re)
	sum.im, difference.im = g.add(a.im, b.im), g.sub(a.im, b.im)
	return sum, difference
}

// plusMinusTurned returns a + j·b and a − j·b.
func (g *gen) plusMinusTurned(a, b point) (sum, difference point) {
	p, q := g.plusMinus(a, point{b.im, b.re})
	return point{q.re, p.im}, point{p.re, q.im}
}

// A butterfly is the addresses of its first input, output and twiddle factor, and the distance between inputs.
type butterfly struct{ a, dst, twiddles, aStep word }

// butterflies is one pass of an FFT. Those of a group lie side by side, and share their twiddle factors.
func (g *gen) butterflies(one func(butterfly)) {
	b := butterfly{g.arg("a"), g.arg("dst"), g.arg("twiddles"), g.stride("aStep", f32)}
	g.countDown(g.arg("groups"), 1, func() {
		g.countDown(g.arg("dstStep"), 2*g.lanes(), func() {
			one(b)
			g.increaseBy(b.a, g.pointBytes())
			g.increaseBy(b.dst, g.pointBytes())
		})
		n := g.arg("radix")
		g.increase(b.twiddles, g.times(n, complexBytes))
		g.increaseBy(n, -1)
		g.multiply(n, g.stride("dstStep", f32))
		g.increase(b.dst, n)
	})
}

// smallButterfly has a radix of 1, 2 or 4.
func (g *gen) smallButterfly(b butterfly, radix int) {
	x, from := make([]point, radix), g.clone(b.a)
	for j := range x {
		x[j] = g.loadPoint(from)
		g.increase(from, b.aStep)
	}
	switch radix {
	case 2:
		x[0], x[1] = g.plusMinus(x[0], x[1])
	case 4:
		evenSum, evenDifference := g.plusMinus(x[0], x[2])
		oddSum, oddDifference := g.plusMinus(x[1], x[3])
		sign := g.broadcast(address{base: g.arg("roots"), offset: f32.size()}) // the root is ±j
		x[0], x[2] = g.plusMinus(evenSum, oddSum)
		x[1], x[3] = g.plusMinusTurned(evenDifference, point{g.mul(oddDifference.re, sign), g.mul(oddDifference.im, sign)})
	}
	to, dstStep := g.clone(b.dst), g.stride("dstStep", f32)
	for k, y := range x {
		g.storePoint(to, g.product(y, g.factor(b.twiddles, k)))
		g.increase(to, dstStep)
	}
}

// oddButterfly has any odd radix. Inputs j and −j have conjugate roots, as do outputs k and −k, so it takes both in pairs.
func (g *gen) oddButterfly(b butterfly) {
	total, from := g.loadPoint(b.a), g.clone(b.a)
	g.countDown(g.plus(g.arg("pairs"), g.arg("pairs")), 1, func() {
		g.increase(from, b.aStep)
		x := g.loadPoint(from)
		g.update(opAdd, total.re, x.re)
		g.update(opAdd, total.im, x.im)
	})
	g.storePoint(b.dst, g.product(total, g.factor(b.twiddles, 0)))

	output := func(k word, y point) {
		twiddle, to := g.times(k, complexBytes), g.stride("dstStep", f32)
		g.increase(twiddle, b.twiddles)
		g.multiply(to, k)
		g.increase(to, b.dst)
		g.storePoint(to, g.product(y, g.factor(twiddle, 0)))
	}
	k, roots := g.arg("pairs"), g.arg("roots")
	g.countDown(k, 1, func() {
		cosines, sines := g.loadPoint(b.a), point{g.zero(), g.zero()}
		front, back := g.clone(b.a), g.arg("radix")
		g.multiply(back, b.aStep)
		g.increase(back, b.a)
		g.countDown(g.arg("pairs"), 1, func() {
			g.increase(front, b.aStep)
			g.decrease(back, b.aStep)
			sum, difference := g.plusMinus(g.loadPoint(front), g.loadPoint(back))
			root := g.factor(roots, 0)
			g.addProduct(cosines.re, root.re, sum.re)
			g.addProduct(cosines.im, root.re, sum.im)
			g.addProduct(sines.re, root.im, difference.re)
			g.addProduct(sines.im, root.im, difference.im)
			g.increaseBy(roots, complexBytes)
		})
		y, opposite := g.plusMinusTurned(cosines, sines)
		output(k, y)
		other := g.arg("radix")
		g.decrease(other, k)
		output(other, opposite)
	})
}

// eachPoint runs body at each point of the argument dst, and moves some other addresses on with it.
func (g *gen) eachPoint(body func(dst word), others ...word) {
	dst := g.arg("dst")
	g.countDown(g.length("dst"), 2*g.lanes(), func() {
		body(dst)
		for _, w := range append(others, dst) {
			g.increaseBy(w, g.pointBytes())
		}
	})
}

func (g *gen) mirror() {
	a, last, factors := g.arg("a"), g.arg("last"), g.arg("factors")
	g.eachPoint(func(dst word) {
		p, q := g.product(g.loadPoint(a), g.factor(factors, 0)), g.product(g.loadPoint(last), g.factor(factors, 1))
		g.storePoint(dst, point{g.add(p.re, q.re), g.sub(p.im, q.im)})
		g.increaseBy(last, -g.pointBytes())
		g.increaseBy(factors, 2*complexBytes)
	}, a)
}

func (g *gen) multiplyPoints() {
	a := g.arg("a")
	g.eachPoint(func(dst word) { g.storePoint(dst, g.product(g.loadPoint(dst), g.loadPoint(a))) }, a)
}

func (g *gen) interleave() {
	g.eachPoint(func(dst word) {
		z := g.loadPoint(dst)
		for i, zip := range []opcode{opZipLow, opZipHigh} {
			pairs := g.op(zip, z.re, z.im)
			for group := range g.lanes() / vec4 {
				g.storeVec4(address{base: dst, offset: (2*group + i) * vec4Bytes}, pairs, group)
			}
		}
	})
}
