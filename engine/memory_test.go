package engine_test

import (
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/vktest"
	"github.com/reprise/reprise/tensor"
)

// mebibyte is how many float32s fill one.
const mebibyte = 1 << 18

// openSmall opens a Vulkan engine whose device has so many MiB.
func openSmall(t *testing.T, size int, opts ...engine.Option) *engine.Engine {
	vktest.Configure(t, func(c *vktest.Config) { c.MaxMemory = size << 20 })
	return enginetest.Open(t, vktest.Spec(t), opts...)
}

// lookUp returns a function whose plans hold a constant of so many MiB of sevens.
func lookUp(e *engine.Engine, size int, opts ...engine.FuncOption) *engine.Func[T, T] {
	table := tensor.From(slices.Repeat([]float32{7}, size*mebibyte))
	return engine.Compile(e, func(_ scope, ids T) T { return table.Take(0, ids) }, append(opts, engine.DefaultMode(engine.Captured))...)
}

func TestIdlePlansMakeRoomAndComeBackFree(t *testing.T) {
	var log eventLog
	e, ids := openSmall(t, 8, engine.TotalCompileLimit(2), log.option()), tensor.From([]int{5})
	first, second := lookUp(e, 5, engine.CompileLimit(1), engine.Strict()), lookUp(e, 5)
	for range 2 {
		assert.Equal(t, []float32{7}, floats(t, call(t.Context(), t, first, ids)))
		assert.Empty(t, second.Plans())
		assert.Equal(t, []float32{7}, floats(t, call(t.Context(), t, second, ids)))
		assert.Empty(t, first.Plans())
	}
	assert.Equal(t, engine.Stats{Calls: 4, Compiles: 4, Captures: 4, Replays: 4, Evictions: 3}, e.Stats())
	assert.Len(t, log.of(engine.EventEviction), 3)
	assert.Equal(t, "the plan for this signature was evicted", second.Plans()[0].Cause)

	_, err := second.Prepare(t.Context(), tensor.From([]int{5, 6}))
	assert.ErrorContains(t, err, "TotalCompileLimit of 2 is spent")
}

func TestAnEvictedPlanLetsGoOfTheResultThatItClosedOver(t *testing.T) {
	e, ids := openSmall(t, 16), tensor.From([]int{5})
	table := call(t.Context(), t, engine.Compile(e, func(_ scope, x T) T { return x.BroadcastTo(6 * mebibyte).Neg() }), scalar(1))
	first := engine.Compile(e, func(_ scope, ids T) T { return table.Take(0, ids) })
	call(t.Context(), t, first, ids)
	table = nil
	assert.Equal(t, []float32{7}, floats(t, call(t.Context(), t, lookUp(e, 11), ids)))
	assert.Empty(t, first.Plans())
}

func TestASmallerBatchWorksAfterOneThatDoesNotFit(t *testing.T) {
	for _, mode := range enginetest.AllModes {
		t.Run(mode.String(), func(t *testing.T) {
			e, v := openSmall(t, 8), tensor.NewVariable(scalar(0))
			f := engine.Compile(e, func(s scope, x T) T {
				v.Set(s, v.Get(s).AddScalar(1))
				return x.Reshape(-1, 64).CumSum(1).Flip(1).CumSum(1).Max()
			}, engine.DefaultMode(mode))
			call(t.Context(), t, lookUp(e, 3), tensor.From([]int{5}))

			_, err := f.Call(t.Context(), tensor.Ones(3*mebibyte))
			require.ErrorIs(t, err, engine.ErrOutOfMemory)
			assert.Equal(t, []float32{0}, value(t, v))

			// Neither the other function's constant nor the failed call's arena is in the way.
			ballast := tensor.NewVariable(tensor.Ones(4 * mebibyte))
			call(t.Context(), t, engine.Compile(e, func(s scope, _ none) T { return ballast.Get(s).Slice(0, 0, 1).Neg() }), none{})
			assert.Equal(t, []float32{64 * 65 / 2}, floats(t, call(t.Context(), t, f, tensor.Ones(mebibyte/2))))
			assert.Equal(t, []float32{1}, value(t, v))
			ballast.Release()
		})
	}
}

func TestAPlanThatAGradientWillNeedIsNotIdle(t *testing.T) {
	e := openSmall(t, 8)
	block, greedy := engine.Compile(e, triple, engine.DefaultMode(engine.Captured)), lookUp(e, 9)
	w := tensor.NewParam(vec(1, 2))
	require.NoError(t, engine.Run(t.Context(), e, func(s scope) error {
		y := block.Apply(s, w.Get(s))
		assert.Equal(t, []float32{3, 6}, floats(t, y))
		_, err := greedy.Call(t.Context(), tensor.From([]int{5}))
		assert.ErrorIs(t, err, engine.ErrOutOfMemory)
		assert.Equal(t, []float32{3, 3}, floats(t, s.Grad(y.Sum(), w)[0]))
		return nil
	}))
	assert.Zero(t, block.Stats().Evictions)
}

func TestGoroutinesThatCompeteForMemoryFailCleanly(t *testing.T) {
	e := openSmall(t, 4)
	var wg sync.WaitGroup
	for range 4 {
		f := lookUp(e, 2)
		wg.Go(func() {
			for range 5 {
				if got, err := f.Call(t.Context(), tensor.From([]int{5})); err != nil {
					assert.ErrorIs(t, err, engine.ErrOutOfMemory)
				} else {
					assert.Equal(t, vec(7).String(), got.String())
				}
				assert.LessOrEqual(t, len(f.Plans()), 1)
			}
		})
	}
	wg.Wait()
	assert.Equal(t, []float32{7}, floats(t, call(t.Context(), t, lookUp(e, 2), tensor.From([]int{5}))))
}
