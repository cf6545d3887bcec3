package simd

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
)

var preciseFunctions = []struct {
	name string
	f    Precise
	want func(a, b float64) float64
	ulps float64
}{
	{"Sin", Sin, func(a, _ float64) float64 { return math.Sin(a) }, 0.5001},
	{"Cos", Cos, func(a, _ float64) float64 { return math.Cos(a) }, 0.5001},
	{"Expm1", Expm1, func(a, _ float64) float64 { return math.Expm1(a) }, 0.5001},
	{"Log1p", Log1p, func(a, _ float64) float64 { return math.Log1p(a) }, 0.5001},
	{"Pow", Pow, math.Pow, 0.5001},
	{"Atan2", Atan2, math.Atan2, 0.5001},
	{"Fmod", Fmod, math.Mod, 0},
}

// preciseULPs is as ulps, but zero does not do for a subnormal.
func preciseULPs(want float64, got float32) float64 {
	switch {
	case sameFloat(float32(want), got):
		return 0
	case got == 0:
		return math.Inf(1)
	}
	return ulps(want, got)
}

func TestPreciseFunctionsRoundToNearest(t *testing.T) {
	eachSet(t, func(t *testing.T, f *fixture) {
		if !Assembly() {
			t.Skip("plain Go is package math itself")
		}
		for _, c := range preciseFunctions {
			var worst float64
			var worstAt [2]float32
			seconds, results := make([]float32, 1<<10), make([]float32, 1<<10)
			eachSample(func(a []float32) {
				b, got := seconds[:len(a)], results[:len(a)]
				each(b, func(i int) float32 {
					switch f.IntN(4) {
					case 0:
						return math.Float32frombits(f.Uint32())
					case 1:
						return float32(f.IntN(13) - 6)
					case 2:
						return a[i] * (6*f.Float32() - 3)
					}
					return 4*f.Float32() - 2
				})
				c.f.OfPairs(got, a, b)
				for i := range a {
					if e := preciseULPs(c.want(float64(a[i]), float64(b[i])), got[i]); e > worst {
						worst, worstAt = e, [2]float32{a[i], b[i]}
					}
				}
			})
			assert.LessOrEqual(t, worst, c.ulps, "%s at %v", c.name, worstAt)
		}
	})
}

func TestPreciseFunctionsHaveTheSpecialCasesOfPackageMath(t *testing.T) {
	values := append([]float32{2, -2, 3, -3, -1e-40, 0x1p-149, -math.MaxFloat32, 1<<24 - 1, 1 << 24}, specials...)
	n := len(values)
	a, b := tabulate(n*n, func(i int) float32 { return values[i/n] }), tabulate(n*n, func(i int) float32 { return values[i%n] })
	eachSet(t, func(t *testing.T, _ *fixture) {
		for _, c := range preciseFunctions {
			got := make([]float32, n*n)
			c.f.OfPairs(got, a, b)
			for i := range got {
				assert.LessOrEqual(t, preciseULPs(c.want(float64(a[i]), float64(b[i])), got[i]), c.ulps, "%s of %v and %v", c.name, a[i], b[i])
			}
		}
	})
}

func TestPreciseFunctionsDoNotDependOnPosition(t *testing.T) {
	eachSet(t, func(_ *testing.T, f *fixture) {
		for _, c := range preciseFunctions {
			for _, n := range lengths {
				for _, draw := range []func(int) []float32{f.numbers, f.awkward} {
					a, b, want := draw(n), draw(n), make([]float32, n)
					for i := range a {
						c.f.OfPairs(want[i:i+1], a[i:], b[i:])
					}
					c.f.OfPairs(a, a, b)
					f.same(want, a, c.name)
					f.release()
				}
			}
		}
	})
}

// Scope.Normal takes the cosines of these angles, and a seed must always give the same numbers.
func TestCosinesOfRandomAnglesAreThoseOfPackageMath(t *testing.T) {
	step := 1
	if *sampleStep > 1 {
		step = 61
	}
	angles := tabulate(1<<24/step, func(i int) float32 { return float32(i*step) / (1 << 24) * (2 * math.Pi) })
	want := tabulate(len(angles), func(i int) float32 { return float32(math.Cos(float64(angles[i]))) })
	eachSet(t, func(_ *testing.T, f *fixture) {
		got := make([]float32, len(angles))
		Cos.Of(got, angles)
		f.same(want, got)
	})
}
