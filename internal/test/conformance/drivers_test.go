package conformance_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/fixture"
	"github.com/reprise/reprise/internal/test/vktest"
	"github.com/reprise/reprise/tensor"
	"github.com/reprise/reprise/vkshaders/shader"
)

func asGPU(t *shader.Traits) { t.Software = false }

func assumingFinite(t *shader.Traits) { t.Software, t.PreserveSpecials = false, false }

func asMoltenVK(t *shader.Traits) { t.Software, t.DriverID = false, 14 }

// onVulkan returns a function's results, having checked that each mode gives the same.
func onVulkan(t *testing.T, fn func(s *tensor.Scope, in tensors) tensors, in ...*tensor.Tensor) tensors {
	call := func(mode engine.Mode) tensors {
		got, err := engine.Compile(enginetest.Open(t, vktest.Spec(t)), fn).Call(engine.WithMode(t.Context(), mode), in)
		require.NoError(t, err)
		return got
	}
	compiled := call(engine.Compiled)
	for i, eager := range call(engine.Eager) {
		fixture.Equal(t, compiled[i], eager, exactly, "eager result %d", i)
	}
	return compiled
}

// requireAsTheCPU compares a function's results on Vulkan with the CPU backend's,
// whose division and square root are the processor's own.
func requireAsTheCPU(t *testing.T, fn func(s *tensor.Scope, in tensors) tensors, in ...*tensor.Tensor) {
	want, err := engine.Compile(enginetest.Open(t, "cpu"), fn).Call(t.Context(), in)
	require.NoError(t, err)
	for i, got := range onVulkan(t, fn, in...) {
		fixture.Equal(t, want[i], got, exactly, "result %d", i)
	}
}

func tabulate(n int, f func(i int) float64) *tensor.Tensor {
	values := make([]float64, n)
	for i := range values {
		values[i] = f(i)
	}
	return vector(values...)
}

// pairs returns two vectors that hold each pair of some values.
func pairs(values ...float64) (x, y *tensor.Tensor) {
	n := len(values)
	return tabulate(n*n, func(i int) float64 { return values[i/n] }), tabulate(n*n, func(i int) float64 { return values[i%n] })
}

func TestTheApproximateDriverIsInexact(t *testing.T) {
	// A software driver is trusted to divide, so this shows the simulation's own error.
	rewriting(t, func(t *shader.Traits) { t.Software = true }, approximate)
	x := tabulate(101, func(i int) float64 { return float64(i + 1) })
	got := onVulkan(t, func(_ *tensor.Scope, in tensors) tensors { return tensors{in[0].Div(in[1]), in[0].Square().Sqrt()} }, x, x.Scale(1))
	assert.Contains(t, enginetest.Floats(t, got[0]), float32(0.99999994))
	assert.NotEqual(t, enginetest.Floats(t, x), enginetest.Floats(t, got[1]))
}

func TestExactQuotientsAndRootsSurviveAnApproximateReciprocal(t *testing.T) {
	rewriting(t, asGPU, approximate)
	const n = 4001
	rng := rand.New(rand.NewPCG(1, 2))
	whole := func(int) float64 { return float64(1 + rng.IntN(4095)) }
	a, b := tabulate(n, whole), tabulate(n, whole)
	anySize := tabulate(n, func(int) float64 { return math.Ldexp(1+rng.Float64()*0.999, rng.IntN(254)-126) })
	got := onVulkan(t, func(_ *tensor.Scope, in tensors) tensors {
		a, b, product, anySize, copies := in[0], in[1], in[2], in[3], in[4]
		return tensors{
			anySize.Div(anySize), product.Div(b), product.FloorDiv(b), a.Scale(41).DivScalar(41), a.Square().Sqrt(), copies.Mean(1),
		}
	}, a, b, a.Mul(b), anySize, a.Reshape(n, 1).BroadcastTo(n, 41))
	fixture.Equal(t, tensor.Ones(n), got[0], exactly)
	for i := 1; i < len(got); i++ {
		fixture.Equal(t, a, got[i], exactly, "result %d", i)
	}
}

func TestDivisionAndRootsMatchTheCPUWithAnApproximateReciprocal(t *testing.T) {
	rewriting(t, asGPU, approximate)
	const n = 4001
	rng := rand.New(rand.NewPCG(3, 4))
	draw := func(int) float64 { return math.Ldexp(rng.NormFloat64(), rng.IntN(100)-50) }
	x, y := pairs(0, math.Copysign(0, -1), 1, -41, 1.2e-38, -3e-38, 1e-30, 1e30, 1e38, -2e38, 3.4e38, inf, -inf, nan)
	requireAsTheCPU(t, func(_ *tensor.Scope, in tensors) tensors {
		x, y := in[0], in[1]
		flushed := func(v *tensor.Tensor) *tensor.Tensor { return v.MaskedFill(v.Abs().Less(tensor.Scalar(0x1p-126)), 0) }
		return tensors{flushed(x.Div(y)), flushed(x.DivScalar(41)), flushed(y.Reciprocal()), x.Sqrt(), x.Rsqrt(), x.Mod(y).Slice(0, x.Len()-n, x.Len())}
	}, tensor.Concat(0, x, tabulate(n, draw)), tensor.Concat(0, y, tabulate(n, draw)))
}

func TestFunctionsThatDivideAgreeBetweenModesWithAnApproximateReciprocal(t *testing.T) {
	rewriting(t, asGPU, approximate)
	x := tabulate(2001, func(i int) float64 { return float64(i)/100 + 0.003 })
	fn := func(_ *tensor.Scope, in tensors) tensors {
		return tensors{in[0].Tanh(), in[0].Sigmoid(), in[0].Log(), in[0].Log1p(), in[0].Atan(), tensor.Scalar(41.0).Pow(in[0])}
	}
	got := onVulkan(t, fn, x)
	for i, want := range fn(nil, tensors{x}) {
		fixture.Equal(t, want, got[i], fixture.Tolerance{Rel: 5 * 0x1p-23}, "result %d", i)
	}
	for _, bounded := range got[:2] {
		assert.LessOrEqual(t, enginetest.Floats(t, bounded.Max())[0], float32(1))
	}
}

func TestNaNAndInfinitySurviveFastMath(t *testing.T) {
	rewriting(t, assumingFinite, fastMath)
	x, y := pairs(0, math.Copysign(0, -1), 1, -1, 3.4e38, inf, -inf, nan)
	requireAsTheCPU(t, func(_ *tensor.Scope, in tensors) tensors {
		x, y := in[0], in[1]
		rows := tensor.Stack(1, x, y)
		return tensors{
			x.IsNaN(), x.IsInf(), x.Add(y).IsFinite(), x.Less(y), x.LessEqual(y), x.Equal(y), x.Maximum(y), x.Minimum(y),
			rows.Max(1), rows.ArgMin(1), x.Scale(0), x.MaskedFill(y.IsNaN(), -inf), x.Sqrt(), x.Log().IsFinite(),
		}
	}, x, y)
}

func TestOverflowAndNaNAreFoundUnderFastMath(t *testing.T) {
	rewriting(t, assumingFinite, fastMath)
	w := tensor.NewParam(tensor.Ones(2, 2))
	overflows := engine.Compile(enginetest.Open(t, vktest.Spec(t)), func(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
		s.Grad(x.MatMul(w.Get(s)).Square().Sum(), w)
		return s.Overflowed()
	}, engine.MixedPrecision())
	for size, want := range map[float64]bool{1e-3: false, 1e4: true} {
		got, err := overflows.Call(t.Context(), tensor.Full(tensor.Float32, size, 2, 2))
		require.NoError(t, err)
		fixture.Equal(t, tensor.Scalar(want), got, exactly, "at %v", size)
	}

	_, err := try(t.Context(), enginetest.Open(t, vktest.Spec(t), engine.FindNaN()), func(in tensors) tensors { return tensors{in[0].Sqrt()} }, vector(1, -1))
	assert.ErrorContains(t, err, "Sqrt")
}

func TestMoltenVKGetsTheSameBitsWithoutItsSlowInstructions(t *testing.T) {
	rewriting(t, asMoltenVK, func(r *rewriter, in []uint32) {
		assert.NotContains(t, []uint32{opFAdd, opFSub, opFMul, opUMulExtended}, in[0])
		r.keep(in...)
	})
	x, y := pairs(0, math.Copysign(0, -1), 0.1, -41, 1e-3, 12345.678, 1e30, inf, nan)
	large := tensor.From([]int64{0x123456789abcdef, -1, 1<<32 - 1, math.MinInt64 + 12345, 0xffff0001ffff})
	requireAsTheCPU(t, func(s *tensor.Scope, in tensors) tensors {
		x, y, large := in[0], in[1], in[2]
		return tensors{
			// A reciprocal shows the sign of a zero.
			x.Add(y).Reciprocal(), x.Sub(y).Reciprocal(), x.Mul(y).Reciprocal(), x.Mul(y).Add(x).Sub(x),
			x.Reshape(3, 9, 3).Permute(2, 1, 0), large.Mul(large.Unsqueeze(1)), s.Uniform(9),
		}
	}, x, y, large)
}
