package conformance_test

import (
	"context"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/fixture"
	"github.com/reprise/reprise/tensor"
)

type tensors = []*tensor.Tensor

var (
	inf, nan = math.Inf(1), math.NaN()

	exactly    = fixture.Tolerance{}
	fiveDigits = fixture.Tolerance{Rel: 2e-5}
)

func vector(values ...float64) *tensor.Tensor { return tensor.From(values) }

// try compiles a function and calls it once.
func try(ctx context.Context, e *engine.Engine, fn func(in tensors) tensors, in ...*tensor.Tensor) (tensors, error) {
	return engine.Compile(e, func(_ *tensor.Scope, in tensors) tensors { return fn(in) }).Call(ctx, in)
}

// everywhere checks a function's results on each device and in each mode.
func everywhere(t *testing.T, in tensors, fn func(in tensors) tensors, want tensors, tol fixture.Tolerance) {
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		got, err := try(ctx, e, fn, in...)
		require.NoError(t, err)
		require.Len(t, got, len(want))
		for i := range want {
			fixture.Equal(t, want[i], got[i], tol, "result %d", i)
		}
	})
}

// withGradient returns y, and the gradient of its sum by x.
func withGradient(y, x *tensor.Tensor) tensors { return append(tensors{y}, tensor.Grad(y.Sum(), x)...) }

func TestSoftplusKeepsBothTails(t *testing.T) {
	everywhere(t, tensors{vector(-20, 0, 200)},
		func(in tensors) tensors { return withGradient(in[0].Softplus(), in[0]) },
		tensors{vector(2.06115e-9, 0.693147, 200), vector(2.06115e-9, 0.5, 1)}, fiveDigits)
}

func TestLogSumExpOfNothingAndOfLargeValues(t *testing.T) {
	everywhere(t, tensors{vector(-inf, -inf, 1000, 1000).Reshape(2, 2)},
		func(in tensors) tensors { return withGradient(in[0].LogSumExp(1), in[0]) },
		tensors{vector(-inf, 1000.6931), vector(0, 0, 0.5, 0.5).Reshape(2, 2)}, fixture.Tolerance{Rel: 3e-7})
}

func TestTiesForTheMaximum(t *testing.T) {
	twice := func(a, b float64) *tensor.Tensor {
		values := make([]float64, 1000)
		values[5], values[512] = a, b
		return vector(values...)
	}
	everywhere(t, tensors{twice(9, 9), twice(9, nan)},
		func(in tensors) tensors {
			return append(withGradient(in[0].Max(), in[0]), in[0].ArgMax(0), in[1].Max())
		},
		tensors{tensor.Scalar(9.0), twice(0.5, 0.5), tensor.Scalar(5), tensor.Scalar(nan)}, exactly)
}

func TestEmptyRows(t *testing.T) {
	in := tensors{tensor.From([]float32{}, 2, 0), tensor.From([]float32{}, 0, 3)}
	everywhere(t, in,
		func(in tensors) tensors { return tensors{in[0].Sum(1), in[0].MatMul(in[1])} },
		tensors{vector(0, 0), tensor.From(make([]float32, 6), 2, 3)}, exactly)
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		_, err := try(ctx, e, func(in tensors) tensors { return tensors{in[0].Max(1)} }, in...)
		assert.ErrorContains(t, err, "Max [2 0]: axis 1 is empty")
	})
}

func TestTooManyElementsAreRefusedBeforeAnyAllocation(t *testing.T) {
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		const huge = min(1<<32, math.MaxInt)
		before := e.Memory()
		for _, fn := range []func(in tensors) tensors{
			func(in tensors) tensors {
				return tensors{in[0].BroadcastTo(65536, 1).Add(in[0].BroadcastTo(32769)).Sum()}
			},
			func(in tensors) tensors { return tensors{in[0].BroadcastTo(huge, huge).Sum()} },
		} {
			_, err := try(ctx, e, fn, vector(1))
			assert.ErrorContains(t, err, "is too large")
		}
		assert.Equal(t, before, e.Memory())
	})
}

func TestLargeArguments(t *testing.T) {
	everywhere(t, tensors{vector(-30, 30), vector(200), vector(-3), vector(2), vector(100000)},
		func(in tensors) tensors {
			return tensors{in[0].GELU(), in[0].GELUTanh(), in[1].Tanh(), in[2].Pow(in[3]), in[4].Sin()}
		},
		tensors{vector(0, 30), vector(0, 30), vector(1), vector(9), vector(0.0357488)}, fixture.Tolerance{Rel: 2e-6})
}

func TestLongSums(t *testing.T) {
	// Every partial sum of the products is a whole number that a float32 holds.
	a, b, dot := make([]float64, 200_000), make([]float64, 200_000), 0.0
	for i := range a {
		a[i], b[i] = float64(i%7), float64(i%11)
		dot += a[i] * b[i]
	}
	everywhere(t, tensors{tensor.From(slices.Repeat([]uint8{1}, 1<<25)), vector(a...), vector(b...)},
		func(in tensors) tensors { return tensors{in[0].Cast(tensor.Float32).Sum(), in[1].MatMul(in[2])} },
		tensors{tensor.Scalar(33_554_432.0), tensor.Scalar(dot)}, exactly)
}

// counting returns 0, 1, ..., n−1.
func counting(n int) []int32 {
	values := make([]int32, n)
	for i := range values {
		values[i] = int32(i)
	}
	return values
}

// requireEach checks every element of a tensor too large to print.
func requireEach[T tensor.Element](t *testing.T, got *tensor.Tensor, n int, want func(i int) T) {
	t.Helper()
	values, err := tensor.Values[T](got)
	require.NoError(t, err)
	require.Equal(t, n, len(values))
	for i, v := range values {
		if v != want(i) {
			require.Equal(t, want(i), v, "element %d", i)
		}
	}
}

func TestMoreWorkgroupsThanOneAxisAllows(t *testing.T) {
	// A workgroup takes at most 512 elements. Bytes keep them within one binding.
	const n, period = 65_537*512 + 3, 251
	data := make([]uint8, n)
	for i := range data {
		data[i] = uint8(i % period)
	}
	x := tensor.From(data)
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		got, err := try(ctx, e, func(in tensors) tensors { return tensors{in[0].AddScalar(1)} }, x)
		require.NoError(t, err)
		requireEach(t, got[0], n, func(i int) uint8 { return data[i] + 1 })
	})
}

func TestATensorAboveTheStorageRange(t *testing.T) {
	// This is just above 128 MiB, the least range that Vulkan allows, and lavapipe's.
	const rows, cols = 32_771, 1025
	x, ids := tensor.From(counting(rows*cols), rows, cols), []int32{rows - 1, 0, rows / 2}
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		got, err := try(ctx, e, func(in tensors) tensors {
			y := in[0].AddScalar(1)
			return tensors{y, y.Max(1), in[0].Take(0, in[1])}
		}, x, tensor.From(ids))
		require.NoError(t, err)
		requireEach(t, got[0], rows*cols, func(i int) int32 { return int32(i + 1) })
		requireEach(t, got[1], rows, func(i int) int32 { return int32((i + 1) * cols) })
		requireEach(t, got[2], len(ids)*cols, func(i int) int32 { return ids[i/cols]*cols + int32(i%cols) })
	})
}

func TestAConcatOfAHundredTensors(t *testing.T) {
	var parts tensors
	all := counting(100 * 3)
	for part := range slices.Chunk(all, 3) {
		parts = append(parts, tensor.From(part))
	}
	everywhere(t, parts, func(in tensors) tensors { return tensors{tensor.Concat(0, in...)} }, tensors{tensor.From(all)}, exactly)
}

// PyTorch raises an error for these, or leaves them to the processor.
func TestDivisionByZeroAndCastsOutOfRangeAreAsDocumented(t *testing.T) {
	const least, most = math.MinInt32, math.MaxInt32
	everywhere(t,
		tensors{tensor.From([]int32{7, -7, least}), tensor.From([]int32{0, 0, -1}), vector(nan, inf, -inf, 3e9, -1.5, 300)},
		func(in tensors) tensors {
			a, b, x := in[0], in[1], in[2]
			return tensors{a.Div(b), a.FloorDiv(b), a.Mod(b), x.Cast(tensor.Int32), x.Cast(tensor.Int64), x.Cast(tensor.Uint8)}
		},
		tensors{
			tensor.From([]int32{0, 0, least}), tensor.From([]int32{0, 0, least}), tensor.From([]int32{7, -7, 0}),
			tensor.From([]int32{0, most, least, most, -1, 300}),
			tensor.From([]int64{0, math.MaxInt64, math.MinInt64, 3e9, -1, 300}),
			tensor.From([]uint8{0, 255, 0, 255, 0, 255}),
		}, exactly)
}

func TestFloatRemaindersAreExact(t *testing.T) {
	everywhere(t, tensors{vector(1700000128, 1e10, 1, -1), vector(24, 17, 0.1, 0.1)},
		func(in tensors) tensors { return tensors{in[0].Mod(in[1]), in[0].FloorDiv(in[1]).Slice(0, 2, 4)} },
		tensors{vector(16, 2, 1-9*float64(float32(0.1)), 10*float64(float32(0.1))-1), vector(9, -10)}, exactly)
}

func TestSumsOfBytesDoNotWrapAround(t *testing.T) {
	everywhere(t, tensors{tensor.From([]uint8{200, 200})},
		func(in tensors) tensors {
			x := in[0]
			return tensors{tensor.Stack(0, x.Sum(), x.Prod(), x.MatMul(x)), x.CumSum(0), x.CumProd(0)}
		},
		tensors{tensor.From([]int64{400, 40_000, 80_000}), tensor.From([]int64{200, 400}), tensor.From([]int64{200, 40_000})}, exactly)
}

func TestMoreTiesThanAFloat16HoldsShareTheGradient(t *testing.T) {
	const n = 1 << 16
	everywhere(t, tensors{tensor.Full(tensor.Float16, 1, n)},
		func(in tensors) tensors { return tensor.Grad(in[0].Max().Scale(1024), in[0]) },
		tensors{tensor.Full(tensor.Float16, 1024.0/n, n)}, exactly)
}

func TestEqualValuesHaveNoVariance(t *testing.T) {
	everywhere(t, tensors{vector(255.3, -1e6/3, 1e30).Reshape(3, 1).BroadcastTo(3, 384)},
		func(in tensors) tensors { return tensors{in[0].Var(1), in[0].Std(1)} },
		tensors{tensor.Zeros(3), tensor.Zeros(3)}, exactly)
}

func TestLogarithmsOfPowersAreWhole(t *testing.T) {
	powers := func(base float64, most int) (x, exponents *tensor.Tensor) {
		return tabulate(2*most+1, func(i int) float64 { return math.Pow(base, float64(i-most)) }),
			tabulate(2*most+1, func(i int) float64 { return float64(i - most) })
	}
	twos, binary := powers(2, 126)
	tens, decimal := powers(10, 37)
	everywhere(t, tensors{twos, tens}, func(in tensors) tensors { return tensors{in[0].Log2(), in[1].Log10()} }, tensors{binary, decimal}, exactly)
}
