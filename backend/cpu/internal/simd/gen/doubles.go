package main

import "math"

// doubles is some vectors of float64s, which go through each instruction in turn, so
// that the processor has work while it waits. With none, it is a constant in every lane.
type doubles struct {
	vectors []vector
	bits    uint64
}

func double(x float64) doubles { return doubles{bits: math.Float64bits(x)} }

// widened returns the lanes of some vectors of floats.
func (g *gen) widened(floats ...vector) (d doubles) {
	for _, v := range floats {
		d.vectors = append(d.vectors, g.op(opWidenLow, v), g.op(opWidenHigh, v))
	}
	return d
}

// narrowed rounds the lanes that came from widened's vector i.
func (g *gen) narrowed(d doubles, i int) vector {
	return g.op(opNarrow, d.vectors[2*i], d.vectors[2*i+1])
}

// eachDouble calls emit with each vector of args, of which at least one is no constant.
func (g *gen) eachDouble(emit func(args ...vector) vector, args ...doubles) (d doubles) {
	own, count := make([]vector, len(args)), 0
	for i, arg := range args {
		if count = max(count, len(arg.vectors)); arg.vectors == nil {
			own[i] = g.bits64(arg.bits)
		}
	}
	for j := range count {
		for i, arg := range args {
			if arg.vectors != nil {
				own[i] = arg.vectors[j]
			}
		}
		d.vectors = append(d.vectors, emit(own...))
	}
	return d
}

func (g *gen) op64(o opcode, args ...doubles) doubles {
	return g.eachDouble(func(v ...vector) vector { return g.op(o, v...) }, args...)
}

func (g *gen) shift64(s shift, d doubles, n int) doubles {
	return g.eachDouble(func(v ...vector) vector { return g.shift(s, v[0], n) }, d)
}

// fma64 returns a·b + c in the registers of c, whose value is lost.
func (g *gen) fma64(a, b, c doubles) doubles {
	sums := c.vectors
	return g.eachDouble(func(v ...vector) (sum vector) {
		if c.vectors == nil {
			sum = g.bits64(c.bits)
		} else {
			sum, sums = sums[0], sums[1:]
		}
		g.addProduct64(sum, v[0], v[1])
		return sum
	}, a, b)
}

// series returns the sum of the first n terms, each a coefficient times a power of x.
func (g *gen) series(x doubles, n int, coefficient func(power int) float64) doubles {
	sum := double(coefficient(n - 1))
	for power := n - 2; power >= 0; power-- {
		sum = g.fma64(sum, x, double(coefficient(power)))
	}
	return sum
}
