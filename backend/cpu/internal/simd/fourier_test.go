package simd

import (
	"math"
	"math/cmplx"
	"slices"
	"testing"
)

func numberAt(points []float32, at, lane int) complex128 {
	return complex(float64(points[2*at*Lanes()+lane]), float64(points[(2*at+1)*Lanes()+lane]))
}

// points returns n random points, and the number at each position of each lane.
func (f *fixture) points(n int) ([]float32, func(at, lane int) complex128) {
	s := f.numbers(n * 2 * Lanes())
	was := slices.Clone(s)
	return s, func(at, i int) complex128 { return numberAt(was, at, i) }
}

func (f *fixture) factors(n int) []complex64 {
	return guarded(f, tabulate(n, func(int) complex64 { return complex(f.Float32(), f.Float32()-1) }))
}

func (f *fixture) closeToPoints(got []float32, want func(at, lane int) complex128, context ...any) {
	for i := range len(got) / 2 {
		at, l := i/Lanes(), i%Lanes()
		if z := numberAt(got, at, l); !(cmplx.Abs(z-want(at, l)) < 1e-5) {
			f.Fatalf("lane %d of point %d is %v, want %v %v", l, at, z, want(at, l), context)
		}
	}
	f.release()
}

func TestAPassTransformsAndTwiddles(t *testing.T) {
	eachSet(t, func(_ *testing.T, f *fixture) {
		for _, radix := range []int{1, 2, 3, 4, 5, 7, 13} {
			for _, sign := range []int{-1, 1} {
				groups, width := 1+f.IntN(3), 1+f.IntN(3)
				a, x := f.points(radix * groups * width)
				dst, twiddles := f.numbers(len(a)), f.factors(radix*groups)
				NewPass(radix, sign, twiddles).Apply(dst, a)
				f.closeToPoints(dst, func(at, lane int) (sum complex128) {
					group, k := at/width/radix, at/width%radix
					for j := range radix {
						sum += x((j*groups+group)*width+at%width, lane) * cmplx.Rect(1, 2*math.Pi*float64(sign*j*k)/float64(radix))
					}
					return sum * complex128(twiddles[at/width])
				}, radix, sign)
			}
		}
	})
}

func TestPointsAreMirroredMultipliedAndInterleaved(t *testing.T) {
	eachSet(t, func(_ *testing.T, f *fixture) {
		const n = 5
		a, x := f.points(n + 1)
		dst, factors := f.numbers(n*2*Lanes()), f.factors(2*n)
		Mirror(dst, a, factors)
		f.closeToPoints(dst, func(at, lane int) complex128 {
			return complex128(factors[2*at])*x(at, lane) + cmplx.Conj(complex128(factors[2*at+1])*x(n-at, lane))
		})

		a, x = f.points(n)
		dst, y := f.points(n)
		MultiplyPoints(dst, a)
		f.closeToPoints(dst, func(at, lane int) complex128 { return x(at, lane) * y(at, lane) })

		a, x = f.points(n)
		Interleave(a)
		f.same(tabulate(len(a), func(i int) float32 {
			z := x(i/2/Lanes(), i/2%Lanes())
			return float32([]float64{real(z), imag(z)}[i%2])
		}), a)
	})
}
