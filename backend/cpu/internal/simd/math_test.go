package simd

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

// The bounds are just above the worst errors that trying every float in the
// hardest ranges finds. A sample finds less.
var functions = []struct {
	name      string
	run       func(dst, a []float32)
	want      func(float64) float64
	ulps      float64
	low, high float32 // of its range
}{
	{"Exp", Exp, math.Exp, 1.6, 0, inf},
	{"Log", Log, math.Log, 1, -inf, inf},
	{"Tanh", Tanh, math.Tanh, 3.6, -1, 1},
	{"Erf", Erf, math.Erf, 1.1, -1, 1},
	{"Sigmoid", Sigmoid, func(x float64) float64 { return math.Exp(min(x, 0)) / (1 + math.Exp(-math.Abs(x))) }, 2.7, 0, 1},
}

const leastNormal = 0x1p-126

// ulps returns the error of got in units of the last place of want. Zero does
// for a subnormal.
func ulps(want float64, got float32) float64 {
	if sameFloat(float32(want), got) && (got == 0 || got-got != 0) || got == 0 && want != 0 && math.Abs(want) < leastNormal {
		return 0
	}
	if want == 0 || math.IsNaN(want-float64(got)) {
		return math.Inf(1)
	}
	power := math.Float64frombits(math.Float64bits(want) & (0x7ff << 52))
	return math.Abs(want-float64(got)) / max(power, leastNormal) * 0x1p23
}

// eachSample passes floats of every exponent to try, and all of those near the
// points where a function changes its method, overflows or underflows.
func eachSample(try func(x []float32)) {
	const batch = 1 << 10
	x := make([]float32, batch)
	run := func(start, step uint64) {
		each(x, func(i int) float32 { return math.Float32frombits(uint32(start + uint64(i)*step)) })
		try(x)
	}
	for start := uint64(0); start < 1<<32; start += batch * *sampleStep {
		run(start, *sampleStep)
	}
	for _, edge := range []float32{leastNormal, math.Ln2 / 2, math.Ln2, math.Sqrt2 / 2, 1, 4, 10, 126 * math.Ln2, 128 * math.Ln2} {
		run(uint64(math.Float32bits(edge))-batch/2, 1)
		run(uint64(math.Float32bits(-edge))-batch/2, 1)
	}
	try(specials)
}

func TestFunctionsAreWithinAFewULP(t *testing.T) {
	eachSet(t, func(t *testing.T, _ *fixture) {
		for _, c := range functions {
			t.Run(c.name, func(t *testing.T) {
				var worst float64
				var worstAt float32
				buf := make([]float32, 1<<10)
				eachSample(func(x []float32) {
					y := buf[:len(x)]
					c.run(y, x)
					for i := range x {
						e := ulps(c.want(float64(x[i])), y[i])
						if y[i] < c.low || y[i] > c.high {
							e = math.Inf(1)
						}
						if e > worst {
							worst, worstAt = e, x[i]
						}
					}
				})
				t.Logf("%.2f ULP at %v", worst, worstAt)
				assert.LessOrEqual(t, worst, c.ulps)
			})
		}
	})
}

func TestFunctionsAreExactAtTheirLimits(t *testing.T) {
	eachSet(t, func(_ *testing.T, f *fixture) {
		want := map[string][]float32{
			"Exp":     {0, 1, 1, inf, nan},
			"Log":     {nan, -inf, -inf, inf, nan},
			"Tanh":    {-1, negZero, 0, 1, nan},
			"Erf":     {-1, negZero, 0, 1, nan},
			"Sigmoid": {0, 0.5, 0.5, 1, nan},
		}
		for _, c := range functions {
			x := []float32{-inf, negZero, 0, inf, nan}
			c.run(x, x)
			f.same(want[c.name], x, c.name)
		}
	})
}

func TestFunctionsDoNotDependOnPosition(t *testing.T) {
	eachSet(t, func(_ *testing.T, f *fixture) {
		for _, c := range functions {
			for _, n := range lengths {
				a, want := f.awkward(n), make([]float32, n)
				for i := range a {
					c.run(want[i:i+1], a[i:])
				}
				c.run(a, a)
				f.same(want, a, c.name)
				f.release()
			}
		}
	})
}

func TestJoinedStepsHaveTheBitsOfSeparateOnes(t *testing.T) {
	eachSet(t, func(_ *testing.T, f *fixture) {
		for _, n := range append(slices.Clone(lengths), 2*sumBlock+5) {
			a, b, want := f.numbers(n), f.numbers(n), make([]float32, n)
			Mul(want, a, b)
			f.same([]float32{Sum(want)}, []float32{SumProducts(a, b)})

			a = f.awkward(n)
			MulScalar(want, a, 1/math.Sqrt2)
			Erf(want, want)
			AddScalar(want, want, 1)
			MulScalar(want, want, 0.5)
			Mul(want, a, want)
			GELU(a, a)
			f.same(want, a)
			f.release()
		}
	})
}
