package engine_test

import (
	"context"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/vktest"
	"github.com/reprise/reprise/nn/optim"
	"github.com/reprise/reprise/tensor"
)

func TestResultsBelongToTheCaller(t *testing.T) {
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		for _, size := range []int{1, 5000} { // in Go memory, and on the device
			runs := 0
			f := engine.Compile(e, func(_ scope, x T) T { runs++; return x.Scale(3) }, engine.TraceOnce())
			var results []T
			for x := range 5 {
				results = append(results, call(ctx, t, f, tensor.Full(tensor.Float32, float64(x+1), size)))
			}
			for i, want := range []float32{3, 6, 9, 12, 15} {
				assert.Equal(t, slices.Repeat([]float32{want}, size), floats(t, results[i]))
			}
			assert.EqualValues(t, 5-ifCompiled(ctx, t, e, 4), runs)
		}
	})
}

func TestAResultIsFedBack(t *testing.T) {
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		shift := func(_ scope, p pair) T { return tensor.Concat(0, p.X.Slice(0, 2, p.X.Dim(0)), p.Y) }
		for _, size := range []int{4, 1_000_000} {
			from := func(first int) T { return tensor.Arange(size).AddScalar(float64(first)).Cast(tensor.Float32) }
			b, v := from(0), tensor.NewVariable(from(0))
			f := engine.Compile(e, shift)
			g := engine.Compile(e, func(s scope, n T) none { v.Set(s, shift(s, pair{v.Get(s), n})); return none{} })
			for _, step := range []int{2, 4} {
				next := vec(float32(size+step-2), float32(size+step-1))
				b = call(ctx, t, f, pair{b, next})
				call(ctx, t, g, next)
				want := floats(t, from(step))
				assert.True(t, slices.Equal(want, floats(t, b)), "the result")
				assert.True(t, slices.Equal(want, value(t, v)), "the variable")
			}
		}
	})
}

func TestInputsMayBeSwappedOrTheSame(t *testing.T) {
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		onDevice := engine.Compile(e, triple)
		a, b := call(ctx, t, onDevice, tensor.Full(tensor.Float32, 2, 2000)), call(ctx, t, onDevice, tensor.Ones(2000))
		f := engine.Compile(e, func(_ scope, p pair) T { return p.X.Sub(p.Y) })
		for want, in := range map[float32]pair{3: {a, b}, -3: {b, a}, 0: {a, a}} {
			assert.Equal(t, slices.Repeat([]float32{want}, 2000), floats(t, call(ctx, t, f, in)))
		}
		assert.Equal(t, slices.Repeat([]float32{6}, 2000), floats(t, a))
		assert.Equal(t, slices.Repeat([]float32{3}, 2000), floats(t, b))
	})
}

func TestVariablesSwapAndResultsKeepTheirValues(t *testing.T) {
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		a, b := tensor.NewVariable(tensor.Ones(2000)), tensor.NewVariable(tensor.Zeros(2000))
		swap := engine.Compile(e, func(s scope, _ none) T {
			x, y := a.Get(s), b.Get(s)
			a.Set(s, y)
			b.Set(s, x)
			return x
		})
		first := call(ctx, t, swap, none{})
		assert.Equal(t, [2]float32{0, 1}, [2]float32{value(t, a)[1999], value(t, b)[1999]})
		second := call(ctx, t, swap, none{})
		assert.Equal(t, [2]float32{1, 0}, [2]float32{value(t, a)[1999], value(t, b)[1999]})
		assert.Equal(t, [2]float32{1, 0}, [2]float32{floats(t, first)[1999], floats(t, second)[1999]})
	})
}

func TestAViewsSignatureIsItsShape(t *testing.T) {
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		f := engine.Compile(e, triple)
		for width := 3; width <= 20; width++ {
			row := tensor.Arange(2*width).AddScalar(float64(width)).Reshape(2, width).Slice(0, 0, 1).Slice(1, 0, 3)
			w := float32(3 * width)
			assert.Equal(t, []float32{w, w + 3, w + 6}, floats(t, call(ctx, t, f, row.Cast(tensor.Float32))))
		}
		assert.Equal(t, ifCompiled(ctx, t, e, 1), f.Stats().Compiles)
	})
}

func TestAReplaySeesAStoredValue(t *testing.T) {
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		w := tensor.NewParam(scalar(2))
		f := engine.Compile(e, func(s scope, x T) T { return w.Get(s).Mul(x) })
		assert.Equal(t, []float32{6}, floats(t, call(ctx, t, f, scalar(3))))
		before := f.Stats()
		require.NoError(t, w.Store(scalar(5)))
		assert.Equal(t, []float32{15}, floats(t, call(ctx, t, f, scalar(3))))
		assert.Equal(t, before.Compiles, f.Stats().Compiles)
		assert.Equal(t, before.Captures, f.Stats().Captures)
		assert.ErrorContains(t, w.Store(vec(1, 2)), "the variable is float32[] for good, and the value is float32[2]")
	})
}

func TestEachCallDrawsNewNumbersInEveryMode(t *testing.T) {
	var first [][]float32 // from the CPU, in eager mode
	enginetest.Devices(t, func(t *testing.T, open opens) {
		draw := func(seed uint64, mode engine.Mode) (draws [][]float32) {
			f := engine.Compile(open(engine.Seed(seed)), func(s scope, _ none) T { return s.Uniform(64) }, engine.DefaultMode(mode))
			for range 4 {
				var out T
				var err error
				var wg sync.WaitGroup
				wg.Go(func() { out, err = f.Call(t.Context(), none{}) })
				wg.Wait()
				require.NoError(t, err)
				assert.NotContains(t, draws, floats(t, out))
				draws = append(draws, floats(t, out))
			}
			return draws
		}
		if first == nil {
			first = draw(7, engine.Eager)
		}
		for _, mode := range enginetest.AllModes {
			assert.Equal(t, first, draw(7, mode), "%v", mode)
		}
		assert.NotEqual(t, first, draw(8, engine.Captured))
	})
}

func TestDroppingOnePlanSparesAnother(t *testing.T) {
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		scan := func(_ scope, x T) T { return x.CumSum(0).CumSum(0).Max() }
		a, b := engine.Compile(e, scan), engine.Compile(e, scan)
		call(ctx, t, a, tensor.Ones(2000))
		call(ctx, t, b, tensor.Ones(50_000))
		b.Reset()
		fill := engine.Compile(e, triple)
		var fresh []T
		for i := range 8 {
			fresh = append(fresh, call(ctx, t, fill, tensor.Full(tensor.Float32, float64(i), 2000)))
		}
		assert.Equal(t, []float32{2000 * 2001 / 2}, floats(t, call(ctx, t, a, tensor.Ones(2000))))
		for i, x := range fresh {
			assert.Equal(t, slices.Repeat([]float32{float32(3 * i)}, 2000), floats(t, x))
		}
	})
}

func TestATensorCopiesItsSlice(t *testing.T) {
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		data := []float32{1, 2}
		x := tensor.From(data)
		clear(data)
		assert.Equal(t, []float32{3, 6}, floats(t, call(ctx, t, engine.Compile(e, triple), x)))
	})
}

func TestMemoryIsFlatWithoutTheCollector(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		defer runtime.GC()
		// The update needs its 1 MiB in memory, and is quick to compute.
		f := engine.Compile(e, func(_ scope, p pair) T {
			return p.X.BroadcastTo(1<<18).UpdateSlice(0, p.Y, vec(7)).Slice(0, 0, 2).Sum()
		})
		in := pair{scalar(1), tensor.Scalar(1)}
		call(ctx, t, f, in)
		before := e.Memory()
		require.GreaterOrEqual(t, before.Peak, int64(1<<20))
		calls := 10_000
		if e.Device().Software && !vktest.Long() {
			calls = 500
		}
		for range calls {
			require.Equal(t, []float32{8}, floats(t, call(ctx, t, f, in)))
		}
		assert.Equal(t, before, e.Memory())
	})
}

func TestDroppedResultsAreCollectedAsMemoryGrows(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	enginetest.Devices(t, func(t *testing.T, open opens) {
		e := open()
		f := engine.Compile(e, func(_ scope, x T) T { return x.BroadcastTo(1 << 20) })
		for range 100 {
			call(t.Context(), t, f, scalar(1))
		}
		assert.Less(t, e.Memory().Peak, int64(80<<20), "of 400 MiB of results")
	})
}

func TestManyGoroutinesCompileEachSignatureOnce(t *testing.T) {
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		var traces atomic.Int64
		f := engine.Compile(e, func(s scope, x T) T {
			if s.Tracing() {
				traces.Add(1)
			}
			return x.Scale(3)
		}, engine.TraceOnce())
		var wg sync.WaitGroup
		for g := range 16 {
			wg.Go(func() {
				for i := range 20 {
					size := []int{1, 3, 8, 2000}[(g+i)%4]
					out, err := f.Call(ctx, tensor.Full(tensor.Float32, float64(g), size))
					if assert.NoError(t, err) {
						got, err := tensor.Values[float32](out)
						assert.NoError(t, err)
						assert.Equal(t, slices.Repeat([]float32{float32(3 * g)}, size), got)
					}
				}
			})
		}
		wg.Wait()
		assert.Equal(t, ifCompiled(ctx, t, e, 4), f.Stats().Compiles)
		assert.Equal(t, f.Stats().Compiles, traces.Load())
	})
}

func TestOnePlanServesShortLivedVariables(t *testing.T) {
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		f := engine.Compile(e, func(s scope, v *tensor.Variable) none { v.Set(s, v.Get(s).AddScalar(1)); return none{} })
		kept := tensor.NewVariable(tensor.Zeros(1024))
		call(ctx, t, f, kept)
		before := e.Memory().Live
		for i := range 1000 {
			v := tensor.NewVariable(tensor.Full(tensor.Float32, float64(i), 1024))
			call(ctx, t, f, v)
			require.Equal(t, float32(i+1), value(t, v)[1023])
		}
		assert.Equal(t, ifCompiled(ctx, t, e, 1), f.Stats().Compiles)
		assert.Eventually(t, func() bool { runtime.GC(); return e.Memory().Live <= before }, 20*time.Second, time.Millisecond)
		assert.Equal(t, float32(1), value(t, kept)[0])
	})
}

func TestAVariableThatIsPassedAndClosedOverIsOne(t *testing.T) {
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		for _, order := range [][2]int{{0, 1}, {1, 0}} {
			vars := []*tensor.Variable{tensor.NewVariable(scalar(1)), tensor.NewVariable(scalar(10))}
			f := engine.Compile(e, func(s scope, v *tensor.Variable) T {
				v.Set(s, v.Get(s).AddScalar(1))
				return vars[0].Get(s).Add(v.Get(s))
			})
			for _, i := range append(order[:], order[:]...) {
				got := floats(t, call(ctx, t, f, vars[i]))[0]
				assert.Equal(t, value(t, vars[0])[0]+value(t, vars[i])[0], got)
			}
			assert.Equal(t, [2]float32{3, 12}, [2]float32{value(t, vars[0])[0], value(t, vars[1])[0]})
		}
	})
}

func TestGradientsKeepInputsAndUpdatesApart(t *testing.T) {
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		x := scalar(3)
		grads := call(ctx, t, engine.Compile(e, func(_ scope, p pair) []T { return tensor.Grad(p.X.Mul(p.Y), p.X, p.Y) }), pair{x, x})
		assert.Equal(t, [][]float32{{3}, {3}}, [][]float32{floats(t, grads[0]), floats(t, grads[1])})

		// w² at 3 has the gradient 6, so w becomes 1.5; there the gradient is 3,
		// and it would be 1.5 through the update.
		w := tensor.NewParam(scalar(3))
		second := engine.Compile(e, func(s scope, _ none) T {
			optim.NewSGD([]*tensor.Variable{w}, 0.25).Minimize(s, w.Get(s).Square())
			return s.Grad(w.Get(s).Square(), w)[0]
		})
		assert.Equal(t, []float32{3}, floats(t, call(ctx, t, second, none{})))
	})
}

func TestAnAppendDoesNotCopyTheCache(t *testing.T) {
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		cache := tensor.NewVariable(tensor.Zeros(4096, 64))
		f := engine.Compile(e, func(s scope, p pair) T {
			cache.Set(s, cache.Get(s).UpdateSlice(0, p.X, p.Y))
			return cache.Get(s).Sum()
		})
		for i := range 3 {
			assert.Equal(t, []float32{float32(64 * (i + 1))}, floats(t, call(ctx, t, f, pair{tensor.Scalar(i), tensor.Ones(1, 64)})))
		}
		assert.Less(t, e.Memory().Peak, int64(4096*64*4*3/2))
	})
}
