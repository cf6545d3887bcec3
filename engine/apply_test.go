package engine_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

func TestAnAppliedFunctionIsInlinedInATrace(t *testing.T) {
	enginetest.Devices(t, func(t *testing.T, open opens) {
		e := open()
		inner := engine.Compile(e, triple)
		outer := engine.Compile(e, func(s scope, x T) T { return inner.Apply(s, inner.Apply(s, x)) })
		assert.Equal(t, []float32{9, 18}, floats(t, call(t.Context(), t, outer, vec(1, 2))))
		assert.Equal(t, engine.Stats{}, inner.Stats())
		assert.Equal(t, 1, outer.Plans()[0].Kernels)
	})
}

func TestTheTrainingFlagIsInABlocksSignature(t *testing.T) {
	enginetest.Devices(t, func(t *testing.T, open opens) {
		e := open()
		block := engine.Compile(e, func(s scope, x T) T { return nn.Dropout(s, x, 0.5) })
		require.NoError(t, engine.Run(t.Context(), e, func(s scope) error {
			for _, on := range []bool{true, false, true} {
				y := floats(t, block.Apply(s.WithTraining(on), tensor.Ones(256)))
				assert.Equal(t, on, slices.Contains(y, 0))
				assert.Equal(t, !on, slices.Contains(y, 1))
			}
			return nil
		}))
		assert.EqualValues(t, 2, block.Stats().Compiles)
	})
}

func TestBlocksShareOneArenaAndTheirPipelines(t *testing.T) {
	enginetest.Devices(t, func(t *testing.T, open opens) {
		e, rng := open(), rand.New(rand.NewPCG(1, 2))
		run := func(hidden int) int64 {
			up, down := nn.NewLinear(rng, 16, hidden), nn.NewLinear(rng, hidden, 16)
			block := engine.Compile(e, func(s scope, x T) T { return down.Forward(s, up.Forward(s, x).GELU()) })
			call(t.Context(), t, block, tensor.Ones(32, 16))
			return block.Plans()[0].Arena
		}
		small, large := run(32), run(128)
		shaders := e.Work().Shaders
		for i := range 10 {
			run([]int{32, 128}[i%2])
		}
		assert.Less(t, small, large)
		assert.Equal(t, large, e.Memory().Arena)
		assert.Equal(t, shaders, e.Work().Shaders)
	})
}

func TestABlockMayNotCloseOverItsCallersTensor(t *testing.T) {
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		for _, mode := range enginetest.AllModes {
			for _, use := range []func(mine, callers T) T{
				func(mine, callers T) T { return mine.Add(callers) },
				func(_, callers T) T { return callers.Exp() },
				func(_, callers T) T { return callers },
			} {
				_, err := engine.Compile(e, func(s scope, x T) T {
					return engine.Compile(e, func(_ scope, y T) T { return use(y, x) }, engine.DefaultMode(mode)).Apply(s, x)
				}).Call(ctx, vec(1))
				assert.ErrorContains(t, err, "belongs to another function; pass it as an input rather than closing over it")
			}
		}
	})
}

func TestABlockIsTheSameInlinedOrCalled(t *testing.T) {
	var first []string
	enginetest.Devices(t, func(t *testing.T, open opens) {
		for _, modes := range [][2]engine.Mode{{engine.Eager, engine.Eager}, {engine.Eager, engine.Compiled}, {engine.Eager, engine.Captured}, {engine.Captured, engine.Eager}} {
			e := open()
			w, count := tensor.NewParam(vec(2, 3)), tensor.NewVariable(scalar(0))
			block := engine.Compile(e, func(s scope, p pair) []T {
				count.Set(s, count.Get(s).AddScalar(1))
				y := p.X.Square().Mul(w.Get(s)).Mul(s.Uniform(2).Scale(8).Floor()).Add(count.Get(s))
				w.Set(s, w.Get(s).AddScalar(1))
				return []T{y.Mul(w.Get(s)), p.X, p.Y.Take(0, p.Y)}
			}, engine.DefaultMode(modes[1]))
			out := call(t.Context(), t, engine.Compile(e, func(s scope, x T) []T {
				a := block.Apply(s, pair{x, tensor.From([]int{1, 0})})
				b := block.Apply(s, pair{a[1].Scale(2), a[2]})
				loss := a[0].Add(b[0]).Add(b[1]).Sum()
				if !s.Tracing() {
					floats(t, loss)
				}
				dx := tensor.Grad(loss, x)[0]
				return []T{loss, dx, s.Grad(loss, w)[0], tensor.Grad(dx.Square().Sum(), x)[0], s.Uniform(2), count.Get(s)}
			}, engine.DefaultMode(modes[0])), vec(1, 2))

			var got []string
			for _, x := range out {
				got = append(got, x.String())
			}
			if first == nil {
				first = got
			}
			assert.Equal(t, first, got, "%v", modes)
			assert.Equal(t, []float32{4, 5}, value(t, w))
		}
	})
}

func TestABlocksMemoryIsFreedWhenTheCallEnds(t *testing.T) {
	enginetest.Devices(t, func(t *testing.T, open opens) {
		e := open()
		block := engine.Compile(e, func(_ scope, x T) T { return x.Exp().CumSum(0).Sin() })
		step := func(read bool) int64 {
			require.NoError(t, engine.Run(t.Context(), e, func(s scope) error {
				x := s.Uniform(4096)
				loss := block.Apply(s, block.Apply(s, x)).Sum()
				if read {
					floats(t, loss)
				}
				floats(t, tensor.Grad(loss, x)[0])
				return nil
			}))
			return e.Memory().Live
		}
		step(false)
		step(true)
		live := step(true)
		replays := block.Stats().Replays
		assert.Equal(t, live, step(true))
		assert.EqualValues(t, 4, block.Stats().Replays-replays, "reading the loss keeps what the gradient needs")
		assert.Equal(t, live, step(false))
	})
}
