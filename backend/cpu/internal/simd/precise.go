package simd

import "math"

// Precise is a function that is computed in float64 and then rounded, so that a result is
// the nearest float32, unless it is within 0.0001 units in the last place of a tie. It has the special cases of package math.
type Precise uint8

// The first four are of a alone.
const (
	Sin Precise = iota
	Cos
	Expm1
	Log1p
	Pow
	Atan2
	Fmod
	numPrecise
)

type preciseRoutines struct {
	compute func(dst, a, b []float32)

	// outliers counts the operands that compute does not take, such as an angle of
	// over 2²⁰ or an infinite power. It is nil if there are none.
	outliers func(a, b []float32) float32
}

var preciseGo = [numPrecise]func(a, b float64) float64{
	Sin:   func(a, _ float64) float64 { return math.Sin(a) },
	Cos:   func(a, _ float64) float64 { return math.Cos(a) },
	Expm1: func(a, _ float64) float64 { return math.Expm1(a) },
	Log1p: func(a, _ float64) float64 { return math.Log1p(a) },
	Pow:   math.Pow,
	Atan2: math.Atan2,
	Fmod:  fmod,
}

// Of sets dst to f(a), for a function of one argument.
func (f Precise) Of(dst, a []float32) { f.OfPairs(dst, a, a) }

// OfPairs sets dst to f(a, b).
func (f Precise) OfPairs(dst, a, b []float32) {
	n, r := len(dst), &use.precise[f]
	a, b = first(a, n), first(b, n)
	outliers := 0
	if r.outliers != nil {
		outliers = int(r.outliers(a, b))
	}
	switch {
	case r.compute == nil || outliers == n:
		each(dst, func(i int) float32 { return float32(preciseGo[f](float64(a[i]), float64(b[i]))) })
	case outliers == 0:
		r.compute(dst, a, b)
	default: // an element's method must not depend on its neighbours
		f.OfPairs(dst[:n/2], a, b)
		f.OfPairs(dst[n/2:], a[n/2:], b[n/2:])
	}
}

// fmod is math.Mod for values of float32. That takes a step for each bit of the
// quotient, but up to 28 of those, every step here is exact.
func fmod(x, y float64) float64 {
	if q := math.Trunc(x / y); q != 0 && math.Abs(q) < 1<<28 {
		return math.Copysign(x-q*y, x)
	}
	return math.Mod(x, y)
}
