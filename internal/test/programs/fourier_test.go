package programs

import (
	"fmt"
	"math"
	"slices"
)

// fourier adds one of the four transforms, along the second axis of [outer, length, inner].
func fourier(g *generator, x int) {
	shape := sized(g, func() ([]int, int, bool) {
		shape := []int{g.length(), oneOf(g, g.length(), 1+g.IntN(420)), oneOf(g, 1, 1, g.length()), 2}
		return shape, count(shape) * shape[1], g.fits(with(shape, 1, shape[1]+1))
	})
	outer, n, inner := shape[0], shape[1], shape[2]
	inverse, isReal := g.IntN(2) == 0, g.IntN(2) == 0
	from, to := slices.Clone(shape), shape
	record := func(x T) T { return x.FFT(1) }
	switch {
	case inverse && isReal:
		from[1], to[3] = oneOf(g, n/2+1, 1+g.IntN(n+1)), 1
		record = func(x T) T { return x.IRFFT(1, n).Unsqueeze(-1) }
	case isReal:
		from[3], to[1] = 1, n/2+1
		record = func(x T) T { return x.Squeeze(-1).RFFT(1) }
	case inverse:
		record = func(x T) T { return x.IFFT(1) }
	}
	g.layer(fmt.Sprintf("FFT of %d, inverse %t, real %t", n, inverse, isReal), to, []int{g.shaped(x, from)},
		func(x tensors) T { return record(x[0]) },
		func(t *tape, x []array) array {
			signals := tabulate([]int{outer, 1, inner, 1}, func(at []int) array {
				signal := tabulate([]int{from[1], from[3]}, func(i []int) scalar { return x[0].at([]int{at[0], i[0], at[2], i[1]}) })
				return t.dft(signal, n, []int{to[1], to[3]}, inverse)
			})
			return tabulate(to, func(at []int) scalar { return signals.at(at).at([]int{at[1], at[3]}) })
		})
}

// dft transforms a signal [positions, parts] of length n by the definition. A real one has one part.
func (t *tape) dft(signal array, n int, shape []int, inverse bool) array {
	turn, scale := -2*math.Pi/float64(n), 1.0
	if inverse {
		turn, scale = -turn, 1/float64(n)
	}
	terms := slices.Clone(signal.elements)
	if shape[1] == 1 { // a frequency also stands for its conjugate, if that is another
		terms = terms[:2*min(signal.shape[0], n/2+1)]
		for i := range terms {
			if k := i / 2; k > 0 && 2*k < n {
				terms[i] = t.scale(terms[i], 2)
			}
		}
	}
	// Multiplying by e^(iθ) takes part p to part q with the factor cos(θ + (p − q)·π/2).
	circle := tabulate([]int{n, 2, 2}, func(at []int) scalar {
		return t.constant(scale * math.Cos(turn*float64(at[0])+float64(at[1]-at[2])*math.Pi/2))
	})
	// A fast transform spreads the error of every element over all the results.
	spread, factors, parts := t.blur(4*unit*scale, terms...), make([]scalar, len(terms)), signal.shape[1]
	return tabulate(shape, func(at []int) scalar {
		for i := range factors {
			factors[i] = circle.elements[i/parts*at[0]%n*4+i%parts*2+at[1]]
		}
		return t.add(t.dot(terms, factors), t.blur(1, spread))
	})
}
