package optim_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/nn/optim"
	"github.com/reprise/reprise/tensor"
)

// Two logits start at 0, so a label's gradient is −½ for its own and ½ for the other.
func TestWeightedStepsAddUpToOneBatch(t *testing.T) {
	const none = -100
	three, one, empty := []int{0, 0, 0}, []int{1, none, none}, []int{none, none, none}
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		logits := tensor.NewParam(tensor.Zeros(2))
		opt := optim.NewSGD([]*tensor.Variable{logits}, 1, optim.AccumulateWeighted(2))
		step := engine.Compile(open(), func(s *tensor.Scope, labels *tensor.Tensor) struct{} {
			loss := nn.CrossEntropy(logits.Get(s).BroadcastTo(3, 2), labels, nn.IgnoreLabel(none))
			opt.MinimizeWeighted(s, loss, labels.NotEqual(tensor.FullLike(labels, none)).Cast(tensor.Int32).Sum())
			return struct{}{}
		})
		for _, c := range []struct {
			batches [2][]int
			first   float32 // the logit after the update
		}{
			{[2][]int{three, one}, (3*0.5 - 0.5) / 4}, // unweighted, they would cancel
			{[2][]int{empty, one}, -0.5},
			{[2][]int{empty, empty}, 0},
			{[2][]int{one, three}, 0.25},
		} {
			require.NoError(t, logits.Store(tensor.Zeros(2)))
			for _, labels := range c.batches {
				assert.Equal(t, []float32{0, 0}, enginetest.Floats(t, load(t, logits)))
				_, err := step.Call(t.Context(), tensor.From(labels))
				require.NoError(t, err)
			}
			assert.InDeltaSlice(t, []float32{c.first, -c.first}, enginetest.Floats(t, load(t, logits)), 1e-6, "%v", c.batches)
		}
	})
}

func TestALoneWeightedStepIsAPlainOneUnlessItsWeightIsZero(t *testing.T) {
	w := tensor.NewParam(tensor.Zeros())
	opt := optim.NewSGD([]*tensor.Variable{w}, 1, optim.AccumulateWeighted(1))
	require.NoError(t, engine.Run(t.Context(), enginetest.Open(t, "cpu"), func(s *tensor.Scope) error {
		opt.StepWeighted(s, []*tensor.Tensor{tensor.Scalar(2.0)}, tensor.Scalar(5))
		opt.StepWeighted(s, []*tensor.Tensor{tensor.Scalar(math.NaN())}, tensor.Scalar(0))
		return nil
	}))
	assert.Equal(t, []float32{-2}, enginetest.Floats(t, load(t, w)))
}

func TestAWrongWeightIsRefused(t *testing.T) {
	e := enginetest.Open(t, "cpu")
	step := func(option optim.Option, weight *tensor.Tensor) error {
		opt := optim.NewSGD([]*tensor.Variable{tensor.NewParam(tensor.Zeros())}, 1, option)
		return engine.Run(t.Context(), e, func(s *tensor.Scope) error {
			opt.StepWeighted(s, []*tensor.Tensor{tensor.Ones()}, weight)
			return nil
		})
	}
	assert.ErrorContains(t, step(optim.Accumulate(2), tensor.Ones()), "make it with the option AccumulateWeighted")
	assert.ErrorContains(t, step(optim.AccumulateWeighted(2), tensor.Ones(3)), "must be one number")
	assert.ErrorContains(t, step(optim.AccumulateWeighted(2), nil), "must be one number")
}
