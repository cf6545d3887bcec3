package checkpoint_test

import (
	"context"
	"io"
	"log/slog"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/checkpoint"
	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

type (
	T     = *tensor.Tensor
	scope = *tensor.Scope
	opens = func(...engine.Option) *engine.Engine
)

var quiet = engine.Logger(slog.New(slog.NewTextHandler(io.Discard, nil)))

func vec(values ...float32) T { return tensor.From(values) }

func wave(dims ...int) T {
	return tensor.Arange(tensor.Zeros(dims...).Len()).Cast(tensor.Float32).Sin().Reshape(dims...).Detach()
}

// run returns the elements of what fn returns for some inputs.
func run(ctx context.Context, t *testing.T, e *engine.Engine, fn func(s scope, in []T) []T, in ...T) [][]float32 {
	t.Helper()
	out, err := engine.Compile(e, fn).Call(ctx, in)
	require.NoError(t, err)
	values := make([][]float32, len(out))
	for i, x := range out {
		if x != nil {
			values[i] = enginetest.Floats(t, x)
		}
	}
	return values
}

// spy returns x, and notes the value that its gradient rule is given for it.
func spy(x T, seen *T) T {
	return tensor.WithGrad(x, func(g, _ T, in []T) []T { *seen = in[0]; return []T{g} }, x)
}

func TestRecomputedValuesAreTheForwardsBits(t *testing.T) {
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		results := func(checkpointed bool) [][]float32 {
			return run(ctx, t, e, func(s scope, in []T) []T {
				var again T
				region := func(scope) [3]T {
					h := in[0].Take(0, in[2]).MatMul(in[1]).GELU().Softmax(-1)
					return [3]T{spy(h, &again).Log(), h.Var(0), h}
				}
				var out [3]T
				if checkpointed {
					out = checkpoint.Run(s, region)
				} else {
					out = region(s)
				}
				grads := tensor.Grad(out[0].Sin().Sum().Add(out[1].Sum()), in...)
				return append(grads, out[2], again)
			}, wave(7, 33), wave(33, 50), tensor.From([]int{3, 0, 3, 6, 1}), wave(2))
		}
		want, got := results(false), results(true)
		assert.Equal(t, got[4], got[5])
		assert.Equal(t, want, got)
		assert.NotEmpty(t, got[0])
		assert.Nil(t, got[2], "the integer input")
		assert.Nil(t, got[3], "the unused input")
	})
}

func TestARandomMaskRepeats(t *testing.T) {
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		drop := func(s scope, x T) T { return nn.Dropout(s.WithTraining(true), x, 0.5) }
		got := run(ctx, t, e, func(s scope, in []T) []T {
			y := checkpoint.Run(s, func(s scope) T { return drop(s, in[0]) })
			return []T{y, tensor.Grad(y.Sum(), in[0])[0], s.Uniform(8)}
		}, tensor.Ones(1024))
		assert.Equal(t, got[0], got[1])
		assert.True(t, slices.Contains(got[0], 0) && slices.Contains(got[0], 2))

		e.SetRandomState(engine.RandomState{})
		plain := run(ctx, t, e, func(s scope, in []T) []T { return []T{drop(s, in[0]), s.Uniform(8)} }, tensor.Ones(1024))
		assert.Equal(t, plain, [][]float32{got[0], got[2]})
	})
}

func TestEffectsHappenOnce(t *testing.T) {
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		norm := nn.NewBatchNorm(1)
		cache, rows := tensor.NewVariable(tensor.Zeros(8)), tensor.NewVariable(tensor.Scalar(0))
		runs := 0
		run(ctx, t, e, func(s scope, in []T) []T {
			y := checkpoint.Run(s.WithTraining(true), func(s scope) T {
				runs++
				cache.Set(s, cache.Get(s).UpdateSlice(0, rows.Get(s), vec(1, 2, 3)))
				rows.Set(s, rows.Get(s).AddScalar(3))
				return norm.Forward(s, in[0]).Mul(cache.Get(s).Sum()).Exp()
			})
			return tensor.Grad(y.Sum(), in[0])
		}, tensor.From([]float32{8, 12}, 2, 1))
		for want, v := range map[string]*tensor.Variable{"float32[1] [1]": norm.RunningMean, "int32[] 3": rows, "float32[8] [1 2 3 0 0 0 0 0]": cache} {
			got, err := v.Load()
			require.NoError(t, err)
			assert.Equal(t, want, got.String())
		}
		assert.Equal(t, 1, runs)
	})
}

func TestClosedOverWeightsGetTheirGradients(t *testing.T) {
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		chain := func(h float32, weights ...float32) [][]float32 {
			var ws []*tensor.Variable
			for _, w := range weights {
				ws = append(ws, tensor.NewParam(vec(w)))
			}
			return run(ctx, t, e, func(s scope, _ []T) []T {
				return s.Grad(checkpoint.Sequence(s, ws, 1, vec(h), func(w *tensor.Variable, s scope, h T) T { return w.Get(s).Mul(h) }), ws...)
			})
		}
		assert.Equal(t, [][]float32{{2}}, chain(2, 3))
		assert.Equal(t, [][]float32{{15}, {10}, {6}}, chain(1, 2, 3, 5))
	})
}

func TestEachCallIsRecomputedInItsOwnMode(t *testing.T) {
	type applyBoth func(s scope, a, b func(scope) T) [2]T
	together := func(s scope, a, b func(scope) T) [2]T {
		return checkpoint.Run(s, func(s scope) [2]T { return [2]T{a(s), b(s)} })
	}
	enginetest.Devices(t, func(t *testing.T, open opens) {
		for name, tc := range map[string]struct {
			regions applyBoth
			times   int64
		}{
			"apart":    {func(s scope, a, b func(scope) T) [2]T { return [2]T{checkpoint.Run(s, a), checkpoint.Run(s, b)} }, 1},
			"together": {together, 1},
			// The outer region needs neither call, since the inner has their inputs.
			"nested": {func(s scope, a, b func(scope) T) [2]T {
				return checkpoint.Run(s, func(s scope) [2]T { return together(s, a, b) })
			}, 1},
		} {
			e := open(quiet)
			f := engine.Compile(e, func(_ scope, x T) T { return x.Mul(x).Sum() }, engine.CompileLimit(1))
			got := run(engine.WithMode(t.Context(), engine.Eager), t, e, func(s scope, in []T) []T {
				out := tc.regions(s, func(s scope) T { return f.Apply(s, in[0]) }, func(s scope) T { return f.Apply(s, in[1]) })
				f.Reset()
				return tensor.Grad(out[0].Add(out[1]), in...)
			}, vec(1, 2), vec(1, 2, 3))
			assert.Equal(t, [][]float32{{2, 4}, {2, 4, 6}}, got, name)
			stats := f.Stats()
			assert.Equal(t, [3]int64{1, tc.times, tc.times}, [3]int64{stats.Compiles, stats.CompiledRecomputes, stats.EagerRecomputes}, name)
		}
	})
}

func TestABackwardPlanIsBuiltPastTheLimit(t *testing.T) {
	enginetest.Devices(t, func(t *testing.T, open opens) {
		e := open(quiet, engine.TotalCompileLimit(2))
		f := engine.Compile(e, func(_ scope, x T) T { return x.CumSum(0).Square().Sum() })
		got := run(engine.WithMode(t.Context(), engine.Eager), t, e, func(s scope, in []T) []T {
			loss := checkpoint.Run(s, func(s scope) T { return f.Apply(s, in[0]) })
			f.Apply(s, vec(1))
			return append(tensor.Grad(loss, in[0]), f.Apply(s, vec(1, 1, 1)))
		}, vec(1, 2))
		assert.Equal(t, [][]float32{{8, 6}, {14}}, got)
		assert.Equal(t, engine.Stats{
			Calls: 3, EagerCalls: 1, EagerFallbacks: 1, Compiles: 2, CompiledRecomputes: 1,
			Captures: 2, Replays: 2, // the recomputation and the gradient
		}, f.Stats())
	})
}

// inAndOutOfBlocks runs a test with a function used as it is, and compiled and applied.
func inAndOutOfBlocks(t *testing.T, test func(t *testing.T, e *engine.Engine, ctx context.Context, wrap func(func(scope, T) T) func(scope, T) T)) {
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		test(t, e, ctx, func(fn func(scope, T) T) func(scope, T) T { return fn })
		test(t, e, ctx, func(fn func(scope, T) T) func(scope, T) T { return engine.Compile(e, fn).Apply })
	})
}

func TestGradientsRepeatAndNest(t *testing.T) {
	inAndOutOfBlocks(t, func(t *testing.T, e *engine.Engine, ctx context.Context, wrap func(func(scope, T) T) func(scope, T) T) {
		fourth := wrap(func(s scope, x T) T { return checkpoint.Run(s, func(scope) T { return x.Square() }).Square() })
		got := run(ctx, t, e, func(s scope, in []T) []T {
			y := checkpoint.Run(s, func(s scope) T { return fourth(s, in[0]) })
			first, again := tensor.Grad(y, in[0])[0], tensor.Grad(y, in[0])[0]
			second := tensor.Grad(first, in[0])[0]
			return []T{first, again, second, tensor.Grad(second, in[0])[0]}
		}, vec(3))
		assert.Equal(t, [][]float32{{4 * 27}, {4 * 27}, {12 * 9}, {24 * 3}}, got)
	})
}

func TestARecomputationSeesTheOldValue(t *testing.T) {
	inAndOutOfBlocks(t, func(t *testing.T, e *engine.Engine, ctx context.Context, wrap func(func(scope, T) T) func(scope, T) T) {
		w := tensor.NewParam(vec(3))
		f := wrap(func(s scope, x T) T { return w.Get(s).Mul(x).Square() })
		got := run(ctx, t, e, func(s scope, in []T) []T {
			y := checkpoint.Run(s, func(s scope) T { return f(s, in[0]) })
			w.Set(s, vec(100))
			return tensor.Grad(y, in[0])
		}, vec(2))
		assert.Equal(t, [][]float32{{2 * 9 * 2}}, got)
	})
}

func TestOneBlockRunsThreeTimes(t *testing.T) {
	inAndOutOfBlocks(t, func(t *testing.T, e *engine.Engine, ctx context.Context, wrap func(func(scope, T) T) func(scope, T) T) {
		w := tensor.NewParam(vec(5))
		f := wrap(func(s scope, x T) T { return w.Get(s).Mul(x) })
		got := run(ctx, t, e, func(s scope, _ []T) []T {
			return s.Grad(f(s, vec(1)).Add(checkpoint.Run(s, func(s scope) T { return f(s, vec(2)) })).Add(f(s, vec(4))), w)
		})
		assert.Equal(t, [][]float32{{7}}, got)
	})
}

// stack is a deep residual network, whose activations dwarf its weights.
type stack []*residual

type residual struct {
	Norm     *nn.LayerNorm
	Up, Down *nn.Linear
}

func (r *residual) forward(s scope, x T) T {
	return x.Add(r.Down.Forward(s, r.Up.Forward(s, r.Norm.Forward(s, x)).GELU()))
}

func newStack() stack {
	rng := rand.New(rand.NewPCG(1, 2))
	var blocks stack
	for range 12 {
		blocks = append(blocks, &residual{nn.NewLayerNorm(8), nn.NewLinear(rng, 8, 32), nn.NewLinear(rng, 32, 8)})
	}
	return blocks
}

// gradient returns the gradient of the stack's first weight, and the memory that took.
func gradient(ctx context.Context, t *testing.T, e *engine.Engine, forward func(scope, stack, T) T, opts ...engine.FuncOption) ([]float32, engine.Memory, error) {
	blocks := newStack()
	out, err := engine.Compile(e, func(s scope, x T) T {
		return s.Grad(forward(s, blocks, x).Square().Mean(), nn.Params(blocks)...)[2]
	}, opts...).Call(ctx, wave(1024, 8))
	if err != nil {
		return nil, engine.Memory{}, err
	}
	return enginetest.Floats(t, out), e.Memory(), nil
}

func plain(s scope, blocks stack, x T) T {
	for _, block := range blocks {
		x = block.forward(s, x)
	}
	return x
}

func TestCheckpointsSaveMemoryAndChangeNoBit(t *testing.T) {
	enginetest.Devices(t, func(t *testing.T, open opens) {
		regions := func(opts ...checkpoint.Option) func(scope, stack, T) T {
			return func(s scope, blocks stack, x T) T {
				return checkpoint.Sequence(s, blocks, 1, x, (*residual).forward, opts...)
			}
		}
		for _, mode := range []engine.Mode{engine.Eager, engine.Captured} {
			ctx := engine.WithMode(t.Context(), mode)
			want, full, err := gradient(ctx, t, open(), plain)
			require.NoError(t, err)
			got, least, err := gradient(ctx, t, open(), regions())
			require.NoError(t, err)
			assert.Equal(t, want, got)
			got, some, err := gradient(ctx, t, open(), regions(checkpoint.KeepMatMuls()))
			require.NoError(t, err)
			assert.Equal(t, want, got)
			assert.Less(t, least.Arena, full.Arena/2, "%v", mode)
			assert.True(t, least.Arena < some.Arena && some.Arena < full.Arena, "%v: %d, %d and %d", mode, least.Arena, some.Arena, full.Arena)
		}
	})
}

func TestCheckpointedBlocksSaveMemoryInAnEagerScope(t *testing.T) {
	type input struct {
		Block *residual
		X     T
	}
	enginetest.Devices(t, func(t *testing.T, open opens) {
		peak := func(perRegion int) ([]float32, int64) {
			e := open()
			f := engine.Compile(e, func(s scope, in input) T { return in.Block.forward(s, in.X) })
			apply := func(block *residual, s scope, x T) T { return f.Apply(s, input{block, x}) }
			got, memory, err := gradient(engine.WithMode(t.Context(), engine.Eager), t, e, func(s scope, blocks stack, x T) T {
				return checkpoint.Sequence(s, blocks, perRegion, x, apply)
			})
			require.NoError(t, err)
			assert.EqualValues(t, 1, f.Stats().Compiles)
			return got, memory.Peak
		}
		want, whole := peak(12)
		got, each := peak(1)
		assert.Equal(t, want, got)
		assert.Less(t, each, whole/2)
	})
}

func TestABudgetIsMetOrTheLeastIsGiven(t *testing.T) {
	enginetest.Devices(t, func(t *testing.T, open opens) {
		want, full, err := gradient(t.Context(), t, open(), plain)
		require.NoError(t, err)
		_, _, err = gradient(t.Context(), t, open(), plain, engine.MemoryBudget(1))
		var tooSmall *engine.BudgetError
		require.ErrorAs(t, err, &tooSmall)
		assert.Less(t, tooSmall.Least, full.Arena/5)

		for _, budget := range []int64{full.Arena / 2, tooSmall.Least} {
			got, memory, err := gradient(t.Context(), t, open(), plain, engine.MemoryBudget(budget))
			require.NoError(t, err)
			assert.Equal(t, want, got)
			assert.LessOrEqual(t, memory.Arena, budget)
		}
		_, _, err = gradient(t.Context(), t, open(), plain, engine.MemoryBudget(tooSmall.Least-1))
		assert.ErrorAs(t, err, &tooSmall)
	})
}

func TestAttentionIsRecomputedInAndOutOfBlocks(t *testing.T) {
	// gradients returns the first and second derivatives through f.
	gradients := func(ctx context.Context, t *testing.T, e *engine.Engine, f func(scope, T) T) [][]float32 {
		return run(ctx, t, e, func(s scope, in []T) []T {
			first := tensor.Grad(f(s, in[0]).Sin().Sum(), in[0])[0]
			return []T{first, tensor.Grad(first.Square().Sum(), in[0])[0]}
		}, wave(1, 2, 5, 4))
	}
	attend := func(_ scope, x T) T { return nn.Attention(x, x.Tanh(), x, nn.Causal()) }
	e := enginetest.Open(t, "cpu")
	want := gradients(t.Context(), t, e, attend)
	for _, mode := range enginetest.AllModes {
		for _, opts := range [][]checkpoint.Option{nil, {checkpoint.KeepMatMuls()}} {
			saving := func(f func(scope, T) T) func(scope, T) T {
				return func(s scope, x T) T { return checkpoint.Run(s, func(s scope) T { return f(s, x) }, opts...) }
			}
			block := engine.Compile(e, attend).Apply
			for _, f := range []func(scope, T) T{block, saving(attend), saving(block), saving(saving(attend)), engine.Compile(e, saving(attend)).Apply} {
				got := gradients(engine.WithMode(t.Context(), mode), t, e, f)
				assert.Equal(t, want[0], got[0])
				assert.InDeltaSlice(t, want[1], got[1], 1e-5)
			}
		}
	}
}
