package nn_test

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/checkpoint"
	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/fixture"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/nn/optim"
	"github.com/reprise/reprise/tensor"
)

var (
	exact    = fixture.Tolerance{}
	rounding = fixture.Tolerance{Rel: 1e-6, Abs: 1e-7}
)

func newRand() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }

func load(t *testing.T, v *tensor.Variable) *tensor.Tensor {
	t.Helper()
	value, err := v.Load()
	require.NoError(t, err)
	return value
}

func TestMaskedRowsAndKeysLeakNothing(t *testing.T) {
	nan := math.NaN()
	in := []*tensor.Tensor{
		tensor.From([]float64{0, 1}, 1, 1, 2, 1),
		tensor.From([]float64{1, 3, nan}, 1, 1, 3, 1),
		tensor.From([]float64{2, 6, nan}, 1, 1, 3, 1),
	}
	mask := tensor.From([]bool{true, true, false, false, false, false}, 2, 3)
	// The first query weighs its two keys equally, and the second sees none.
	want := [][]float64{{4, 0}, {2, 0}, {0, 0, 0}, {0.5, 0.5, 0}}
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		for name, opts := range map[string][]nn.AttentionOption{
			"mask":            {nn.Mask(mask)},
			"length and mask": {nn.KeyLength(tensor.Scalar(2)), nn.Mask(tensor.From([]bool{true, false}, 2, 1))},
			"bias":            {nn.ScoreBias(tensor.Zeros(2, 3).MaskedFill(mask.Not(), math.Inf(-1)))},
		} {
			got, err := engine.Compile(e, func(_ *tensor.Scope, in []*tensor.Tensor) []*tensor.Tensor {
				out := nn.Attention(in[0], in[1], in[2], opts...)
				return append([]*tensor.Tensor{out}, tensor.Grad(out.Sum(), in...)...)
			}).Call(ctx, in)
			require.NoError(t, err, name)
			for i, values := range want {
				fixture.Equal(t, tensor.From(values, 1, 1, -1, 1), got[i], rounding, "%s, result %d", name, i)
			}
		}
	})
}

func TestLayerNormOfLargeValues(t *testing.T) {
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		got, err := engine.Compile(e, nn.NewLayerNorm(2).Forward).Call(ctx, tensor.From([]float32{30000, 30002}))
		require.NoError(t, err)
		fixture.Equal(t, tensor.From([]float32{-0.999995, 0.999995}), got, rounding)
	})
}

func TestALabelOrIDOutOfRangeChangesNothing(t *testing.T) {
	type batch struct{ IDs, Labels *tensor.Tensor }
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		table := nn.NewEmbedding(newRand(), 3, 3)
		opt := optim.NewAdamW(nn.Params(table), 0.1)
		step := engine.Compile(e, func(s *tensor.Scope, b batch) struct{} {
			opt.Minimize(s, nn.CrossEntropy(table.Forward(s, b.IDs), b.Labels, nn.IgnoreLabel(-100)))
			return struct{}{}
		})
		call := func(id, label int) error {
			_, err := step.Call(ctx, batch{tensor.From([]int{0, id}), tensor.From([]int{1, label})})
			return err
		}
		state := func() (values []float32) {
			for _, v := range nn.Variables([]any{table, opt}) {
				values = append(values, enginetest.Floats(t, load(t, v).Cast(tensor.Float32))...)
			}
			return values
		}

		require.NoError(t, call(1, 2))
		before := state()
		for want, bad := range map[string][2]int{"label 7": {1, 7}, "label -1": {1, -1}, "id 3": {3, 2}, "id -1": {-1, 2}} {
			err := call(bad[0], bad[1])
			assert.ErrorAs(t, err, new(*tensor.Error))
			assert.ErrorContains(t, err, want)
			assert.ErrorContains(t, err, "behaviour_test.go:")
			assert.Equal(t, before, state(), want)
		}
		require.NoError(t, call(2, -100))
		assert.NotEqual(t, before, state())
	})
}

func TestRunningMeanIsUpdatedOnce(t *testing.T) {
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		for warmUp := range 3 {
			layer := nn.NewBatchNorm(1)
			_, err := engine.Compile(e, func(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
				return layer.Forward(s.WithTraining(true), x)
			}, engine.WarmUp(warmUp)).Call(ctx, tensor.From([]float32{8, 12}, 2, 1))
			require.NoError(t, err)
			fixture.Equal(t, tensor.Ones(1), load(t, layer.RunningMean), rounding)
			fixture.Equal(t, tensor.From([]float32{1.7}), load(t, layer.RunningVar), rounding)
		}
	})
}

func TestDropoutScalesWhatItKeeps(t *testing.T) {
	const n = 10000
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		fn := engine.Compile(open(), func(s *tensor.Scope, x *tensor.Tensor) []*tensor.Tensor {
			on := s.WithTraining(true)
			y := nn.Dropout(on, x, 0.75)
			return []*tensor.Tensor{y, tensor.Grad(y.Sum(), x)[0], nn.Dropout(on, x, 1), nn.Dropout(on, x, 0), nn.Dropout(s, x, 0.5)}
		})
		got, err := fn.Call(t.Context(), tensor.Ones(n))
		require.NoError(t, err)
		kept := slices.DeleteFunc(enginetest.Floats(t, got[0]), func(v float32) bool { return v == 0 })
		assert.InDelta(t, n/4, len(kept), 4*math.Sqrt(n*0.25*0.75))
		assert.Equal(t, []float32{4}, slices.Compact(kept))
		for i, want := range []*tensor.Tensor{got[0], tensor.Zeros(n), tensor.Ones(n), tensor.Ones(n)} {
			fixture.Equal(t, want, got[i+1], exact)
		}
	})
}

func TestAGradientNeedsTheTrainingFlagSet(t *testing.T) {
	e := enginetest.Open(t, "cpu")
	for name, layer := range map[string]func(*tensor.Scope, *tensor.Tensor) *tensor.Tensor{
		"Dropout":   func(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor { return nn.Dropout(s, x, 0.5) },
		"BatchNorm": nn.NewBatchNorm(2).Forward,
	} {
		for _, mode := range enginetest.AllModes {
			block := engine.Compile(e, layer)
			fn := engine.Compile(e, func(s *tensor.Scope, set bool) *tensor.Tensor {
				if set {
					s = s.WithTraining(false)
				}
				x := s.Uniform(3, 2)
				return tensor.Grad(block.Apply(s, x).Sum(), x)[0]
			}, engine.DefaultMode(mode))
			_, err := fn.Call(t.Context(), false)
			assert.ErrorContains(t, err, name+": a gradient goes through it, but the training flag was never set; give the model s.WithTraining(true)")
			grad, err := fn.Call(t.Context(), true)
			require.NoError(t, err)
			fixture.Equal(t, tensor.Ones(3, 2), grad, fixture.Tolerance{Rel: 1e-5}) // BatchNorm's epsilon
		}
	}
}

func TestTheMeanOfNoLossesIsZero(t *testing.T) {
	logits := tensor.Ones(2, 3)
	ignored := nn.CrossEntropy(logits, tensor.From([]int{9, 9}), nn.IgnoreLabel(9))
	weightless := nn.CrossEntropy(logits, tensor.From([]int{9, 0}), nn.IgnoreLabel(9), nn.ClassWeights(tensor.From([]float32{0, 1, 1})))
	none := tensor.Zeros(0, 3)
	for _, got := range []*tensor.Tensor{ignored, weightless, nn.CrossEntropy(none, tensor.Arange(0)), nn.MSE(none, none), nn.BinaryCrossEntropy(none, none)} {
		fixture.Equal(t, tensor.Zeros(), got, exact)
	}
	fixture.Equal(t, tensor.Zeros(2, 3), tensor.Grad(ignored, logits)[0], exact)
}

func TestCrossEntropyAllowsImpossibleClasses(t *testing.T) {
	logits := tensor.From([]float64{0, math.Inf(-1), 0})
	label, soft := tensor.Scalar(2), tensor.From([]float64{0, 0, 1})
	for name, loss := range map[string]*tensor.Tensor{
		"label": nn.CrossEntropy(logits, label), "weighted": nn.CrossEntropy(logits, label, nn.ClassWeights(soft)),
		"soft": nn.CrossEntropy(logits, soft), "divergence": nn.KLDivergence(logits.LogSoftmax(0), soft),
	} {
		fixture.Equal(t, tensor.Scalar(math.Ln2), loss, rounding, name)
		fixture.Equal(t, tensor.From([]float64{0.5, 0, -0.5}), tensor.Grad(loss, logits)[0], rounding, name)
	}
}

// A gradient rule that closed over a tensor would escape the recomputation, or
// fail in an applied block.
func TestGradientsAreTheSameUnderACheckpointAndInABlock(t *testing.T) {
	f, e := fixture.Load(t, layersFile), enginetest.Open(t, "cpu")
	eachCase(t, func(t *testing.T, name string) {
		vars := variables(t, f, name)
		block := engine.Compile(e, func(s *tensor.Scope, _ struct{}) *tensor.Tensor { return layerCases[name](operands{s, vars}) })
		for _, mode := range []engine.Mode{engine.Eager, engine.Captured} {
			grads, err := engine.Compile(e, func(s *tensor.Scope, seed *tensor.Tensor) map[string]*tensor.Tensor {
				out := checkpoint.Run(s, func(s *tensor.Scope) *tensor.Tensor { return block.Apply(s, struct{}{}) })
				return gradients(s, firstLoss(out, seed), vars)
			}, engine.DefaultMode(mode)).Call(t.Context(), f.Tensor(t, name+"/seed"))
			require.NoError(t, err)
			for key, got := range grads {
				checkClose(t, f, name+"/first/"+key, got)
			}
		}
	})
}
