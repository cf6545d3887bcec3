package vkshaders_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/test/conformance"
)

// samples is odd, so that each function is compiled once and not four times.
const samples = 100_001

// spread draws from all the normal floats, and as often from each of three
// ranges where functions change their method.
func spread(rng *rand.Rand) func(int) float32 {
	return func(i int) float32 {
		if i%4 == 0 {
			return float32(math.Ldexp(1+rng.Float64()*0.999, rng.IntN(254)-126) * float64(1-2*rng.IntN(2)))
		}
		return float32((2*rng.Float64() - 1) * []float64{1: 1.5, 2: 6, 3: 100}[i%4])
	}
}

// worstError returns the greatest error in units of the last place, and where it is.
func worstError(got []float32, want func(i int) float64) (worst float64, at int) {
	for i, g := range got {
		w := want(i)
		if float32(w) == g || math.IsNaN(w) && g != g || math.Abs(w) < 0x1p-126 && math.Abs(float64(g)) <= 0x1p-126 {
			continue
		}
		_, exponent := math.Frexp(w)
		ulps := math.Abs(float64(g)-w) / math.Ldexp(1, exponent-24)
		if math.IsNaN(ulps) {
			return math.Inf(1), i
		}
		if ulps > worst {
			worst, at = ulps, i
		}
	}
	return worst, at
}

func TestFunctionsAreGoodToAFewULP(t *testing.T) {
	t.Parallel()
	dev, rng := open(t), rand.New(rand.NewPCG(1, 2))
	xs, ys := tabulate(samples, spread(rng)), tabulate(samples, spread(rng))
	rng.Shuffle(samples, func(i, j int) { ys[i], ys[j] = ys[j], ys[i] })
	one := func(f func(float64) float64) func(x, y float64) float64 {
		return func(x, _ float64) float64 { return f(x) }
	}
	for op, f := range map[ir.Op]func(x, y float64) float64{
		ir.Exp: one(math.Exp), ir.Expm1: one(math.Expm1), ir.Log: one(math.Log), ir.Log1p: one(math.Log1p),
		ir.Sin: one(math.Sin), ir.Cos: one(math.Cos), ir.Tanh: one(math.Tanh), ir.Erf: one(math.Erf),
		ir.Sigmoid: one(func(x float64) float64 { return 1 / (1 + math.Exp(-x)) }),
		ir.Pow:     math.Pow, ir.Atan2: math.Atan2,
	} {
		var j job
		args := []*ir.Node{input(&j, func(i int) float32 { return xs[i] }, samples)}
		if op == ir.Pow || op == ir.Atan2 {
			args = append(args, input(&j, func(i int) float32 { return ys[i] }, samples))
		}
		got := evaluate[float32](t, dev, &j, ir.Apply(op, args...))[0]
		worst, at := worstError(got, func(i int) float64 { return f(float64(xs[i]), float64(ys[i])) })
		assert.LessOrEqual(t, worst, 5.0, "%v at %g, %g is %g", op, xs[at], ys[at], got[at])
		t.Logf("%v: %.1f ULP", op, worst)
	}
}

func TestEmulatedTypesAreExact(t *testing.T) {
	t.Parallel()
	const n = 20_001
	c, rng := conformance.NewCase(1), rand.New(rand.NewPCG(3, 4))
	// Few bits are set, so that many values are ties when they are rounded.
	anySize := func(int) ir.Scalar {
		return ir.Scalar(rng.Uint64()&rng.Uint64()&(math.MaxUint64<<rng.IntN(56))) >> rng.IntN(64)
	}
	x, y := c.Input(ir.Int64, tabulate(n, anySize), n), c.Input(ir.Int64, tabulate(n, anySize), n)
	floats := c.Input(ir.Float32, tabulate(n, func(i int) ir.Scalar {
		return ir.Float32.Scalar(math.Ldexp(float64(rng.IntN(1<<13)-1<<12), i%96-40))
	}), n)
	c.Want(ir.Apply(ir.Div, x, y), x.Cast(ir.Float32), floats.Cast(ir.Int64), floats.Cast(ir.Float16).Cast(ir.Float32))
	c.Check(t, open(t))
}
