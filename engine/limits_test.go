package engine_test

import (
	"bytes"
	"context"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/checkpoint"
	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/nn/optim"
	"github.com/reprise/reprise/tensor"
)

// checkTriple calls a function that triples on n ones.
func checkTriple(ctx context.Context, t *testing.T, f *engine.Func[T, T], n int) {
	t.Helper()
	out := call(ctx, t, f, tensor.Ones(n))
	require.True(t, slices.Equal(slices.Repeat([]float32{3}, n), floats(t, out)), "length %d", n)
	out.Release()
}

func TestPastTheLimitNewShapesRunEagerly(t *testing.T) {
	enginetest.Devices(t, func(t *testing.T, open opens) {
		var log bytes.Buffer
		f := engine.Compile(open(logTo(&log)), func(_ scope, p pair) T { return p.X.Mul(p.Y) }, engine.CompileLimit(2), engine.Name("scale"))
		for _, n := range []int{1, 2, 3, 1, 4} {
			assert.Equal(t, slices.Repeat([]float32{3}, n), floats(t, call(t.Context(), t, f, pair{scalar(3), tensor.Ones(n)})))
		}
		assert.Equal(t, engine.Stats{Calls: 5, EagerCalls: 2, EagerFallbacks: 2, Compiles: 2, Captures: 2, Replays: 3}, f.Stats())
		assert.Equal(t, 1, strings.Count(log.String(), "\n"))
		for _, want := range []string{"WARN", "function=scale", "limit=2", "field Y was float32[2] and is now float32[3]", "DynamicAxis"} {
			assert.Contains(t, log.String(), want)
		}
	})
}

func TestOnlyTheLimitFallsBack(t *testing.T) {
	enginetest.Devices(t, func(t *testing.T, open opens) {
		f := engine.Compile(open(), func(s scope, x T) T {
			if s.Tracing() {
				return x.Reshape(7)
			}
			return x
		})
		for range 2 {
			_, err := f.Call(t.Context(), vec(1))
			assert.ErrorContains(t, err, "Reshape")
		}
		assert.Equal(t, engine.Stats{}, f.Stats())
	})
}

func TestTheEnginesLimitIsShared(t *testing.T) {
	enginetest.Devices(t, func(t *testing.T, open opens) {
		var log bytes.Buffer
		e := open(engine.TotalCompileLimit(2), logTo(&log))
		f, g := engine.Compile(e, triple), engine.Compile(e, triple)
		checkTriple(t.Context(), t, f, 1)
		checkTriple(t.Context(), t, f, 2)
		checkTriple(t.Context(), t, g, 1)
		assert.Equal(t, engine.Stats{Calls: 1, EagerCalls: 1, EagerFallbacks: 1}, g.Stats())
		assert.Equal(t, engine.Stats{Calls: 3, EagerCalls: 1, EagerFallbacks: 1, Compiles: 2, Captures: 2, Replays: 2}, e.Stats())
		assert.Regexp(t, `function=limits_test.go:\d+ limit=2 .*TotalCompileLimit`, log.String())
	})
}

func liveHeap() int64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.GC() // for what sync.Pool holds
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

func TestTheCacheStaysBounded(t *testing.T) {
	enginetest.Devices(t, func(t *testing.T, open opens) {
		e := open()
		f := engine.Compile(e, triple, engine.MaxPlans(4), engine.CompileLimit(2000))
		var heap, memory int64
		for n := 2000; n > 0; n-- {
			checkTriple(t.Context(), t, f, n)
			if n == 1500 {
				heap, memory = liveHeap(), e.Memory().Peak
			}
		}
		assert.Len(t, f.Plans(), 4)
		assert.EqualValues(t, 1996, f.Stats().Evictions)
		assert.Less(t, e.Work().Pipelines, int64(600))
		assert.Equal(t, memory, e.Memory().Peak)
		assert.Less(t, liveHeap()-heap, int64(1<<20))
	})
}

func TestTheLeastRecentlyUsedPlanGoesFirst(t *testing.T) {
	e := enginetest.Open(t, "cpu")
	signatures := func(opt engine.FuncOption) (kept []string, bytes int64) {
		f := engine.Compile(e, triple, opt)
		for _, n := range []int{2, 3, 2, 4} {
			checkTriple(t.Context(), t, f, n)
		}
		for _, p := range f.Plans() {
			kept, bytes = append(kept, p.Signature), bytes+p.Bytes
		}
		return kept, bytes
	}
	kept, bytes := signatures(engine.MaxPlans(2))
	assert.Equal(t, []string{"float32[4]", "float32[2]"}, kept)
	kept, _ = signatures(engine.MaxPlanBytes(bytes))
	assert.Equal(t, []string{"float32[4]", "float32[2]"}, kept)
	kept, _ = signatures(engine.MaxPlanBytes(1))
	assert.Equal(t, []string{"float32[4]"}, kept)
}

func TestWarmUpCallsAreEagerAndReal(t *testing.T) {
	enginetest.Devices(t, func(t *testing.T, open opens) {
		count := tensor.NewVariable(scalar(0))
		var traced []bool
		f := engine.Compile(open(), func(s scope, x T) T {
			traced = append(traced, s.Tracing())
			count.Set(s, count.Get(s).AddScalar(1))
			return x.Scale(3)
		}, engine.WarmUp(2), engine.TraceOnce())
		for _, n := range []int{1, 1, 2, 1, 1} {
			checkTriple(t.Context(), t, f, n)
		}
		assert.Equal(t, []bool{false, false, false, true}, traced)
		assert.Equal(t, []float32{5}, value(t, count))
		assert.Equal(t, engine.Stats{Calls: 5, EagerCalls: 3, Compiles: 1, Captures: 1, Replays: 2}, f.Stats())
	})
}

func TestAStrictFunctionTakesOneSignatureUntilReset(t *testing.T) {
	type input struct {
		X, Mask T
		Rate    float64
		More    []T
	}
	x := vec(1, 2)
	enginetest.Devices(t, func(t *testing.T, open opens) {
		f := engine.Compile(open(), func(_ scope, in input) T { return in.X }, engine.Strict(), engine.CompileLimit(1))
		for want, in := range map[string]input{
			"field X was float32[2] and is now float32[3]": {X: vec(1, 2, 3)},
			"field X was float32[2] and is now int32[2]":   {X: x.Cast(tensor.Int32)},
			"field Rate was 0 and is now 0.5":              {X: x, Rate: 0.5},
			"field Mask was nil and is now float32[2]":     {X: x, Mask: x},
			"field More was nil and is now of length 1":    {X: x, More: []T{x}},
		} {
			f.Reset()
			call(t.Context(), t, f, input{X: x})
			_, err := f.Call(t.Context(), in)
			assert.ErrorContains(t, err, want)
			call(t.Context(), t, f, input{X: x})

			f.Reset()
			assert.Empty(t, f.Plans())
			call(t.Context(), t, f, in)
		}
		assert.EqualValues(t, 10, f.Stats().Compiles)
	})
}

func TestADynamicAxisReusesItsShaders(t *testing.T) {
	enginetest.Devices(t, func(t *testing.T, open opens) {
		e := open()
		f := engine.Compile(e, func(_ scope, p pair) T { return p.X.MatMul(p.Y).Softmax(-1).Mean(0) },
			engine.DynamicAxis("X", 0), engine.CompileLimit(1), engine.MaxPlans(8))
		var shaders int64
		for n := 33; n < 83; n++ {
			got := call(t.Context(), t, f, pair{tensor.Ones(n, 8), tensor.Ones(8, 4)})
			assert.InDeltaSlice(t, []float32{0.25, 0.25, 0.25, 0.25}, floats(t, got), 1e-6)
			if n == 37 {
				shaders = e.Work().Shaders
			}
		}
		assert.Equal(t, shaders, e.Work().Shaders)
		assert.Equal(t, engine.Stats{Calls: 50, Compiles: 50, Captures: 50, Replays: 50, Evictions: 42}, f.Stats())
	})
}

func TestWrongOptionsAreReported(t *testing.T) {
	e := enginetest.Open(t, "cpu")
	for want, opt := range map[string]engine.FuncOption{
		"MaxPlans is 0; it must be at least 1":               engine.MaxPlans(0),
		"CompileLimit is -1":                                 engine.CompileLimit(-1),
		"there is no Mode(9)":                                engine.DefaultMode(9),
		"the input has no such field; it is X float32[1], Y": engine.DynamicAxis("Z", 0),
		"field X is float32[1], which has no such axis":      engine.DynamicAxis("X", 1),
	} {
		_, err := engine.Compile(e, func(_ scope, p pair) T { return p.X }, opt).Call(t.Context(), pair{X: vec(1)})
		assert.ErrorContains(t, err, want)
	}
}

func TestBucketsAreFewAndClose(t *testing.T) {
	buckets := map[int]bool{}
	for n := 9; n <= 4096; n++ {
		b := engine.Bucket(n)
		require.True(t, b >= n && 3*(b-n) < b, "%d goes to %d", n, b)
		buckets[b] = true
	}
	assert.Len(t, buckets, 18)
	padded, length := engine.PadToBucket(vec(1, 2, 3), -1, 9)
	assert.Equal(t, "float32[8] [1 2 3 9 9 9 9 9]", padded.String())
	assert.Equal(t, "int32[] 3", length.String())
}

func TestEndlessLengthsTrainInFlatMemoryAsEagerDoes(t *testing.T) {
	var want []float32
	enginetest.Devices(t, func(t *testing.T, open opens) {
		train := func(ctx context.Context, e *engine.Engine) (losses []float32, growth engine.Memory, heap int64) {
			rng := rand.New(rand.NewPCG(1, 2))
			layers := []*nn.Linear{nn.NewLinear(rng, 8, 8), nn.NewLinear(rng, 8, 8)}
			opt := optim.NewSGD(nn.Params(layers), 0.05)
			type input struct {
				Layer *nn.Linear
				X     T
			}
			block := engine.Compile(e, func(s scope, in input) T { return in.Layer.Forward(s, in.X).Tanh() }, engine.CompileLimit(8))
			step := engine.Compile(e, func(s scope, x T) T {
				y := checkpoint.Sequence(s, layers, 1, x, func(l *nn.Linear, s scope, x T) T { return block.Apply(s, input{l, x}) })
				loss := nn.MSE(y, x.Flip(1))
				opt.Minimize(s, loss)
				return loss
			}, engine.CompileLimit(8))
			losses = make([]float32, 2000)
			for i := range losses {
				if i == 400 {
					growth, heap = e.Memory(), liveHeap()
				}
				n := 1 + i*37%200
				x := tensor.Arange(n*8).AddScalar(float64(i)).Cast(tensor.Float32).Sin().Reshape(n, 8)
				losses[i] = floats(t, call(ctx, t, step, x))[0]
			}
			growth.Peak = e.Memory().Peak - growth.Peak
			return losses, growth, liveHeap() - heap
		}
		var log bytes.Buffer
		e := open(logTo(&log))
		got, growth, heap := train(t.Context(), e)
		assert.Zero(t, growth.Peak, "device memory, after every length has been seen")
		assert.Less(t, heap, int64(1<<20), "Go heap")
		assert.EqualValues(t, 16, e.Stats().Compiles)
		assert.Positive(t, e.Stats().CompiledRecomputes)
		assert.Positive(t, e.Stats().EagerRecomputes)
		if want == nil {
			want, _, _ = train(engine.WithoutCompile(t.Context()), enginetest.Open(t, "cpu"))
		}
		assert.InDeltaSlice(t, want, got, 1e-5)
		assert.Less(t, got[1999], got[0]/4)
	})
}
