package stories_test

import (
	"context"
	"math"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/nn/optim"
	"github.com/reprise/reprise/nn/weights"
	"github.com/reprise/reprise/tensor"
)

// meanSquare is an optimizer that Reprise lacks: it divides each gradient by the
// root of the mean of all its squares so far.
type meanSquare struct{}

func (meanSquare) Init(param *tensor.Variable) []*tensor.Tensor {
	return []*tensor.Tensor{tensor.Zeros(param.Shape()...)}
}

func (meanSquare) Update(p *optim.Param) {
	p.State[0] = p.State[0].Add(p.Grad.Square())
	root := p.State[0].Div(p.Count.Cast(tensor.Float32)).Sqrt()
	p.Value = p.Value.Sub(p.Grad.Div(root).Add(p.Value.Scale(p.Decay)).Mul(p.Rate))
}

func TestANewOptimizerGetsClippingAccumulationAScheduleAndTheOverflowSkip(t *testing.T) {
	// The loss is w·x, so each gradient is x. An infinite one overflows, and must count for nothing.
	xs := []float64{0.25, 0.75, 3, math.Inf(1), 5, -0.5, -0.25}
	want, squares := 1.0, 0.0
	for i, g := range []float64{0.5, 1, -0.375} { // the means of two, clipped to 1
		squares += g * g
		want -= 0.1 * (1 - float64(i)/4) * (g/math.Sqrt(squares/float64(i+1)) + 0.5*want)
	}
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		type state struct {
			W   *tensor.Variable
			Opt *optim.Optimizer
		}
		// Each half of the run has a new optimizer, which resumes from the file.
		path := filepath.Join(t.TempDir(), "state.safetensors")
		var now state
		for half, xs := range [][]float64{xs[:3], xs[3:]} {
			w := tensor.NewParam(tensor.Ones())
			now = state{w, optim.New(meanSquare{}, []*tensor.Variable{w}, 0.1,
				optim.Accumulate(2), optim.Clip(1), optim.WeightDecay(0.5), optim.Scheduled(optim.Linear(4, 0)))}
			if half > 0 {
				require.NoError(t, weights.Load(path, now))
			}
			step := engine.Compile(e, func(s *tensor.Scope, x *tensor.Tensor) struct{} {
				now.Opt.Minimize(s, w.Get(s).Mul(x))
				return struct{}{}
			}, engine.MixedPrecision())
			for _, x := range xs {
				_, err := step.Call(ctx, tensor.Scalar(x))
				require.NoError(t, err)
			}
			require.NoError(t, weights.Save(path, now))
		}
		got, err := now.W.Load()
		require.NoError(t, err)
		assert.InDelta(t, want, enginetest.Floats(t, got)[0], 1e-6)
	})
}
