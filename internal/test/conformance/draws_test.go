package conformance_test

import (
	"context"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/fixture"
	"github.com/reprise/reprise/tensor"
)

// draw calls a function of a key, and returns its results.
func draw(ctx context.Context, t *testing.T, fn *engine.Func[*tensor.Tensor, tensors], key ...int) tensors {
	got, err := fn.Call(ctx, tensor.From(key))
	require.NoError(t, err)
	return got
}

func values(t *testing.T, x *tensor.Tensor) []float64 {
	v, err := tensor.Values[float64](x)
	require.NoError(t, err)
	return v
}

func TestDrawsHaveTheSameBitsOnEveryDeviceAndInEveryMode(t *testing.T) {
	twoCalls := func(ctx context.Context, t *testing.T, e *engine.Engine) tensors {
		fn := engine.Compile(e, func(s *tensor.Scope, key *tensor.Tensor) tensors {
			return tensors{s.Uniform(3, 7), s.Uniform(3, 7), s.RandInt(1000, 21), s.WithKey(key).Uniform(21), s.Permutation(21)}
		})
		return append(draw(ctx, t, fn, 7, 0), draw(ctx, t, fn, 7, 1)...)
	}
	want := twoCalls(t.Context(), t, enginetest.Open(t, "cpu"))
	for i, a := range want {
		for _, b := range want[:i] {
			assert.NotEqual(t, values(t, a), values(t, b))
		}
	}
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		for i, got := range twoCalls(ctx, t, e) {
			fixture.Equal(t, want[i], got, exactly, "draw %d", i)
		}
	})
}

func TestUniformIsPhilox(t *testing.T) {
	// These are Random123's known answers for Philox4x32-10, with a zero key and counter.
	var want []float64
	for _, word := range []uint32{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8} {
		want = append(want, float64(word%(1<<24))/(1<<24))
	}
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		fn := engine.Compile(open(), func(s *tensor.Scope, _ *tensor.Tensor) tensors { return tensors{s.Uniform(4)} })
		assert.Equal(t, want, values(t, draw(t.Context(), t, fn)[0]))
	})
}

func TestAKeyedDrawIgnoresTheSeedAndEarlierCalls(t *testing.T) {
	compile := func(seed uint64) *engine.Func[*tensor.Tensor, tensors] {
		return engine.Compile(enginetest.Open(t, "cpu", engine.Seed(seed)), func(s *tensor.Scope, key *tensor.Tensor) tensors {
			return tensors{s.Uniform(8), s.WithKey(key).Uniform(8)}
		})
	}
	one, other := compile(1), compile(2)
	first := draw(t.Context(), t, one, 5)
	for _, fn := range []*engine.Func[*tensor.Tensor, tensors]{one, other} {
		got := draw(t.Context(), t, fn, 5)
		assert.NotEqual(t, values(t, first[0]), values(t, got[0]))
		assert.Equal(t, values(t, first[1]), values(t, got[1]))
	}
	assert.NotEqual(t, values(t, first[1]), values(t, draw(t.Context(), t, one, 6)[1]))
}

// assertFollows is Pearson's test that draws fall in classes with some
// probabilities. A right generator fails it for one seed in 10,000.
func assertFollows(t *testing.T, name string, draws []float64, class func(float64) float64, probabilities []float64) {
	observed, expected := make([]float64, len(probabilities)), make([]float64, len(probabilities))
	for _, v := range draws {
		i := int(math.Floor(class(v)))
		require.True(t, i >= 0 && i < len(observed), "%s drew %v", name, v)
		observed[i]++
	}
	for i, p := range probabilities {
		expected[i] = p * float64(len(draws))
	}
	limit := distuv.ChiSquared{K: float64(len(observed) - 1)}.Quantile(1 - 1e-4)
	assert.Less(t, stat.ChiSquare(observed, expected), limit, name)
}

func TestDrawsFollowTheirDistributions(t *testing.T) {
	const n, large = 50_000, 3 << 29 // a remainder of 31 bits by this would be far from even
	chances := []float64{0.1, 0.2, 0.3, 0.4}
	even := func(classes int) []float64 { return slices.Repeat([]float64{1 / float64(classes)}, classes) }
	itself := func(v float64) float64 { return v }
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		fn := engine.Compile(open(), func(s *tensor.Scope, _ *tensor.Tensor) tensors {
			logits := vector(append(chances, 0)...).Log().AddScalar(50).BroadcastTo(n, len(chances)+1)
			return tensors{
				s.Uniform(n), s.Normal(n), s.RandInt(7, n), s.RandInt(large, n), s.Categorical(logits),
				s.Categorical(tensor.Full(tensor.Float32, -1e9, n, 3)),
			}
		})
		got := draw(t.Context(), t, fn)
		uniform, normal := values(t, got[0]), values(t, got[1])
		assertFollows(t, "Uniform", uniform, func(v float64) float64 { return 100 * v }, even(100))
		assertFollows(t, "Normal", normal, func(v float64) float64 { return 100 * distuv.UnitNormal.CDF(v) }, even(100))
		assertFollows(t, "RandInt", values(t, got[2]), itself, even(7))
		assertFollows(t, "a large RandInt", values(t, got[3]), func(v float64) float64 { return 30 * v / large }, even(30))
		assertFollows(t, "Categorical", values(t, got[4]), itself, chances)
		assertFollows(t, "Categorical of large logits", values(t, got[5]), itself, even(3))

		fourDeviations := 4 / math.Sqrt(n)
		assert.InDelta(t, 0, stat.Correlation(uniform[1:], uniform[:n-1], nil), fourDeviations, "neighbours")
		assert.InDelta(t, 0, stat.Correlation(uniform, normal, nil), fourDeviations, "successive draws")
	})
}

func TestAPermutationHasEachNumberOnceInAnyOrder(t *testing.T) {
	fn := engine.Compile(enginetest.Open(t, "cpu"), func(s *tensor.Scope, _ *tensor.Tensor) tensors { return tensors{s.Permutation(3), s.Permutation(0)} })
	orders := [][]float64{{0, 1, 2}, {0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0}}
	drawn := make([]float64, 3000)
	for i := range drawn {
		got := values(t, draw(t.Context(), t, fn)[0])
		drawn[i] = float64(slices.IndexFunc(orders, func(order []float64) bool { return slices.Equal(order, got) }))
	}
	assertFollows(t, "Permutation", drawn, func(v float64) float64 { return v }, slices.Repeat([]float64{1.0 / 6}, 6))
}

func TestCategoricalDistinctDrawsWithoutReplacement(t *testing.T) {
	const n = 5000
	chances := []float64{0.2, 0.3, 0.5}
	var pairs []float64 // the chance of each first class, and then of each other one
	for i, first := range chances {
		for _, second := range []float64{chances[(i+1)%3], chances[(i+2)%3]} {
			pairs = append(pairs, first*second/(1-first))
		}
	}
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		fn := engine.Compile(open(), func(s *tensor.Scope, row *tensor.Tensor) *tensor.Tensor {
			return s.CategoricalDistinct(row.BroadcastTo(n, 4), 2)
		})
		got, err := fn.Call(t.Context(), vector(append(chances, 0)...).Log())
		require.NoError(t, err)
		var drawn []float64
		for pair := range slices.Chunk(values(t, got), 2) {
			require.True(t, pair[0] != pair[1] && slices.Max(pair) < 3, "%v", pair)
			drawn = append(drawn, 2*pair[0]+math.Mod(pair[1]-pair[0]+2, 3))
		}
		assertFollows(t, "CategoricalDistinct", drawn, func(v float64) float64 { return v }, pairs)

		for _, row := range [][]float64{{0, -inf, -inf, -inf}, {0, 0, 0, nan}, {0, 0, 0, inf}} {
			_, err := fn.Call(t.Context(), vector(row...))
			assert.ErrorContains(t, err, "each needs a finite logit for every draw", "%v", row)
		}
	})
}

func TestCategoricalRefusesLogitsThatHaveNoProbabilities(t *testing.T) {
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		last := tensor.NewVariable(tensor.From([]int32{7, 7}))
		fn := engine.Compile(e, func(s *tensor.Scope, logits *tensor.Tensor) *tensor.Tensor {
			last.Set(s, s.Categorical(logits))
			return last.Get(s)
		})
		for _, row := range [][]float64{{0, nan}, {nan, nan}, {-inf, -inf}, {inf, 0}} {
			_, err := fn.Call(ctx, vector(0, 1, row[0], row[1]).Reshape(2, 2))
			assert.ErrorContains(t, err, "Categorical: a row of logits has NaN or +Inf, or only −Inf", "%v", row)
		}
		kept, err := last.Load()
		require.NoError(t, err)
		assert.Equal(t, []float64{7, 7}, values(t, kept))

		got, err := fn.Call(ctx, vector(-inf, 0, -3e38, -inf).Reshape(2, 2))
		require.NoError(t, err)
		assert.Equal(t, []float64{1, 0}, values(t, got))
	})
}
