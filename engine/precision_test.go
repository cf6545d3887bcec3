package engine_test

import (
	"context"
	"maps"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/x448/float16"

	"github.com/reprise/reprise/checkpoint"
	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/gpt"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/nn/optim"
	"github.com/reprise/reprise/tensor"
)

// halfMatMul multiplies, in float64, operands that are rounded to float16.
func halfMatMul(rows, cols, inner int, a, b func(outer, k int) float32) []float64 {
	round := func(x float32) float64 { return float64(float16.Fromfloat32(x).Float32()) }
	out := make([]float64, rows*cols)
	for i := range out {
		for k := range inner {
			out[i] += round(a(i/cols, k)) * round(b(i%cols, k))
		}
	}
	return out
}

func TestMixedPrecisionRoundsOperandsAndSavesSmallGradients(t *testing.T) {
	const rows, cols, inner = 67, 18, 33
	const weight = 1e-8 // of each output in the loss: float16 has nothing so small
	rng := rand.New(rand.NewPCG(1, 2))
	draw := func(n int, size float32) []float32 {
		values := make([]float32, n)
		for i := range values {
			values[i] = size * (1 + rng.Float32())
		}
		return values
	}
	x, w, g := draw(rows*inner, 1), draw(inner*cols, 1), draw(rows*cols, weight)
	scaled := func(i, j int) float32 { return g[i*cols+j] * 65536 }
	want := [][]float64{
		halfMatMul(rows, cols, inner, func(i, k int) float32 { return x[i*inner+k] }, func(j, k int) float32 { return w[k*cols+j] }),
		halfMatMul(rows, inner, cols, scaled, func(k, j int) float32 { return w[k*cols+j] }),
		halfMatMul(inner, cols, rows, func(k, i int) float32 { return x[i*inner+k] }, func(j, i int) float32 { return scaled(i, j) }),
	}
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		a, b := tensor.NewParam(tensor.From(x, rows, inner)), tensor.NewParam(tensor.From(w, inner, cols))
		got, err := engine.Compile(e, func(s *tensor.Scope, g *tensor.Tensor) []*tensor.Tensor {
			y := a.Get(s).MatMul(b.Get(s))
			grads := s.Grad(y.Mul(g).Sum(), a, b)
			return []*tensor.Tensor{y, grads[0].Scale(65536), grads[1].Scale(65536)}
		}, engine.MixedPrecision()).Call(ctx, tensor.From(g, rows, cols))
		require.NoError(t, err)
		for i := range want {
			values, err := tensor.Values[float64](got[i])
			require.NoError(t, err)
			// Operands left in float32 would be off by ten times as much.
			assert.InEpsilonSlice(t, want[i], values, 2e-6, "result %d", i)
		}
	})
}

// With the keys 0 and k, and the values 0 and v, attention is σ(q·k)·v.
func TestMixedPrecisionRoundsAttentionsOperands(t *testing.T) {
	const third = 1.0 / 3
	x := float64(float16.Fromfloat32(third).Float32())
	weight := 1 / (1 + math.Exp(-x*x))
	slope := x * weight * (1 - weight) * x * x // the output's gradient is a third too
	want := []float64{weight * x, slope, -slope, slope, x * (1 - weight), x * weight}

	q := tensor.Full(tensor.Float32, third, 1, 1, 1, 1)
	attend := func(s *tensor.Scope, q *tensor.Tensor) *tensor.Tensor {
		zeroAndThird := func() *tensor.Tensor { return q.StopGrad().Mul(tensor.From([]float32{0, 1}, 2, 1)) }
		k, v := zeroAndThird(), zeroAndThird()
		out := checkpoint.Run(s, func(*tensor.Scope) *tensor.Tensor { return nn.Attention(q, k, v) })
		return tensor.Concat(2, append([]*tensor.Tensor{out}, tensor.Grad(out.Scale(third).Sum(), q, k, v)...)...)
	}
	check := func(t *testing.T, ctx context.Context, f *engine.Func[T, T]) {
		got, err := tensor.Values[float64](call(ctx, t, f, q))
		require.NoError(t, err)
		assert.InEpsilonSlice(t, want, got, 2e-6) // any operand left in float32 would be off by 2e-4
	}
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		check(t, ctx, engine.Compile(e, attend, engine.MixedPrecision()))
	})
	e := enginetest.Open(t, "cpu")
	file := exported(t, map[string]any{}, engine.Compile(e, attend, engine.MixedPrecision()).Entry("f", q))
	check(t, t.Context(), imported[T, T](t, e, loaded(t, file), "f"))
}

func TestMixedPrecisionSkipsAStepThatOverflows(t *testing.T) {
	for name, accumulate := range map[string]int{"each step": 1, "accumulated": 2} {
		t.Run(name, func(t *testing.T) {
			enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
				w := tensor.NewParam(tensor.Ones(2, 2))
				opt := optim.NewAdamW([]*tensor.Variable{w}, 0.25, optim.WeightDecay(0), optim.Accumulate(accumulate), optim.Clip(100))
				step := engine.Compile(e, func(s *tensor.Scope, x *tensor.Tensor) struct{} {
					opt.Minimize(s, x.MatMul(w.Get(s)).Sum().Scale(2))
					return struct{}{}
				}, engine.MixedPrecision())
				state := func() map[string][]float64 {
					values := make(map[string][]float64)
					for name, v := range maps.Collect(nn.Variables(&struct{ W, Scale, Opt any }{w, step.LossScale(), opt})) {
						value, err := v.Load()
						require.NoError(t, err)
						values[name], err = tensor.Values[float64](value)
						require.NoError(t, err)
					}
					return values
				}
				call := func() {
					_, err := step.Call(ctx, tensor.Ones(2, 2))
					require.NoError(t, err)
				}

				// The matmul's gradient is twice the scale, and float16 ends at 65,504.
				want := state()
				for _, scale := range []float64{32768, 16384} {
					call()
					want["Scale"] = []float64{scale}
					require.Equal(t, want, state())
				}
				for range accumulate {
					call()
				}
				got := state()
				assert.InEpsilonSlice(t, []float64{0.75, 0.75, 0.75, 0.75}, got["W"], 1e-6)
				assert.Equal(t, []float64{1}, got["Opt.Steps"])
				assert.InEpsilon(t, 16384*math.Exp2(float64(accumulate)/2000), got["Scale"][0], 1e-6)
				assert.LessOrEqual(t, step.Stats().Compiles, int64(1))
			})
		})
	}
}

func TestABlockKeepsItsOwnPrecisionInEveryMode(t *testing.T) {
	const third = 1.0 / 3
	rounded := float16.Fromfloat32(third).Float32()
	e := enginetest.Open(t, "cpu")
	conv := &nn.Conv1D{Weight: tensor.NewParam(tensor.Ones(1, 1, 1))}
	mixed := map[bool][]engine.FuncOption{true: {engine.MixedPrecision()}}
	for _, inner := range []bool{false, true} {
		block := engine.Compile(e, conv.Forward, mixed[inner]...)
		outer := engine.Compile(e, func(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
			y := block.Apply(s, x).Sum()
			return tensor.Stack(0, y, s.Grad(y.Scale(0.25), conv.Weight)[0].Sum().Scale(4))
		}, mixed[!inner]...)
		want := map[bool]float32{false: third, true: rounded}[inner]
		for _, ctx := range []context.Context{t.Context(), engine.WithMode(t.Context(), engine.Eager), engine.WithoutCompile(t.Context())} {
			got, err := outer.Call(ctx, tensor.Full(tensor.Float32, third, 1, 1, 1))
			require.NoError(t, err)
			assert.InEpsilonSlice(t, []float32{want, want}, enginetest.Floats(t, got), 1e-6, "the block is mixed: %v", inner)
		}
	}
}

func TestMixedPrecisionTrainsAsFloat32DoesInLessMemory(t *testing.T) {
	train := func(opts ...engine.FuncOption) (loss float64, arena int64) {
		rng := rand.New(rand.NewPCG(3, 4))
		model := gpt.New(rng, gpt.Config{Tokens: 32, Length: 16, Width: 32, Layers: 2, Heads: 2})
		opt := optim.NewAdamW(nn.Params(model), 3e-3)
		step := engine.Compile(enginetest.Open(t, "cpu"), func(s *tensor.Scope, text *tensor.Tensor) *tensor.Tensor {
			loss := model.Loss(s, text)
			opt.Minimize(s, loss)
			return loss
		}, opts...)
		for range 150 {
			text := make([]int, 16*17) // each token is followed by one of two
			for i := 1; i < len(text); i++ {
				text[i] = (5*text[i-1] + 3 + rng.IntN(2)) % 32
			}
			out, err := step.Call(t.Context(), tensor.From(text, 16, 17))
			require.NoError(t, err)
			loss, err = out.Item()
			require.NoError(t, err)
		}
		return loss, step.Plans()[0].Arena
	}
	want, wide := train()
	got, narrow := train(engine.MixedPrecision())
	assert.InDelta(t, math.Ln2, want, 0.1, "the text has one bit to a token")
	assert.InEpsilon(t, want, got, 0.02)
	assert.Less(t, narrow, wide)
}

func TestMixedPrecisionDoesNotHideANaNThatNoScaleCures(t *testing.T) {
	w := tensor.NewParam(tensor.Ones(2, 2))
	opt := optim.NewSGD([]*tensor.Variable{w}, 0.1)
	step := engine.Compile(enginetest.Open(t, "cpu", engine.FindNaN()), func(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
		opt.Minimize(s, x.MatMul(w.Get(s)).Square().Sum().Sqrt())
		return s.Overflowed()
	}, engine.MixedPrecision())
	for range 16 { // from 2¹⁶ down to 1
		overflowed, err := step.Call(t.Context(), tensor.Zeros(2, 2))
		require.NoError(t, err)
		require.Equal(t, []float32{1}, enginetest.Floats(t, overflowed.Cast(tensor.Float32)))
	}
	_, err := step.Call(t.Context(), tensor.Zeros(2, 2))
	var found *engine.NaNError
	require.ErrorAs(t, err, &found)
	assert.True(t, found.Op.Gradient)
}

func TestMixedPrecisionRefusesAGradientThroughAScaledOne(t *testing.T) {
	w := tensor.NewParam(tensor.Ones(2, 2))
	_, err := engine.Compile(enginetest.Open(t, "cpu"), func(s *tensor.Scope, x *tensor.Tensor) []*tensor.Tensor {
		inner := s.Grad(x.MatMul(w.Get(s)).Square().Sum(), w)[0]
		return s.Grad(inner.Square().Sum(), w)
	}, engine.MixedPrecision()).Call(t.Context(), tensor.Ones(2, 2))
	require.ErrorContains(t, err, "take the inner gradient with tensor.Grad")
}
