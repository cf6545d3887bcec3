package optim_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/fixture"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/nn/optim"
	"github.com/reprise/reprise/nn/weights"
	"github.com/reprise/reprise/tensor"
)

type averagedRun struct {
	Model     []*tensor.Variable
	Optimizer *optim.Optimizer
	Average   *optim.Average[[]*tensor.Variable]
}

func TestAnAverageMatchesPyTorchThoughEveryStepIsResumed(t *testing.T) {
	f := fixture.Load(t, referenceFile)
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		type input struct {
			Run   averagedRun
			Grads []*tensor.Tensor
		}
		fn := engine.Compile(open(), func(s *tensor.Scope, in input) *tensor.Tensor {
			in.Run.Optimizer.Step(s, in.Grads)
			in.Run.Average.Update(s)
			var flat []*tensor.Tensor
			for _, p := range in.Run.Average.Model {
				flat = append(flat, p.Get(s).Reshape(-1))
			}
			return tensor.Concat(0, flat...)
		})
		path := filepath.Join(t.TempDir(), "state.safetensors")
		for step := range referenceSteps {
			opt := referenceRun{make: optim.NewSGD, opts: options{optim.Accumulate(2)}}.optimizer(t, f)
			in := input{Run: averagedRun{opt.Params, opt, optim.NewAverage(opt.Params, opt, 0.8)}}
			if step > 0 {
				require.NoError(t, weights.LoadState(path, in.Run, new(int)))
			}
			for i := range opt.Params {
				in.Grads = append(in.Grads, f.Tensor(t, fmt.Sprintf("grad/%d/%d", step, i)))
			}
			got, err := fn.Call(t.Context(), in)
			require.NoError(t, err)
			f.Check(t, fmt.Sprint("averaged/average/", step), got, float32Rounding)
			require.NoError(t, weights.SaveState(path, in.Run, step))
		}
		assert.EqualValues(t, 1, fn.Stats().Compiles)
	})
}

func TestAStepThatOverflowedIsNotAveraged(t *testing.T) {
	w := tensor.NewParam(tensor.Zeros())
	opt := optim.NewSGD([]*tensor.Variable{w}, 1)
	average := optim.NewAverage(w, opt, 0.5)
	fn := engine.Compile(enginetest.Open(t, "cpu"), func(s *tensor.Scope, slope *tensor.Tensor) *tensor.Tensor {
		opt.Minimize(s, w.Get(s).Mul(slope))
		average.Update(s)
		return average.Model.Get(s)
	}, engine.MixedPrecision())
	for _, c := range []struct{ slope, want float64 }{{math.Inf(1), 0}, {-2, 2}, {-2, 3}, {math.Inf(1), 3}, {-1, 4}} {
		got, err := fn.Call(t.Context(), tensor.Scalar(c.slope))
		require.NoError(t, err)
		fixture.Equal(t, tensor.Scalar(c.want), got, float32Rounding)
	}
}

func TestTheAverageOfA16BitParameterDoesNotStall(t *testing.T) {
	w := tensor.NewParam(tensor.Full(tensor.BFloat16, 1))
	opt := optim.NewSGD([]*tensor.Variable{w}, 1)
	average := optim.NewAverage(w, opt, 0.999)
	fn := engine.Compile(enginetest.Open(t, "cpu"), func(s *tensor.Scope, grad *tensor.Tensor) *tensor.Tensor {
		opt.Step(s, []*tensor.Tensor{grad})
		average.Update(s)
		return average.Model.Get(s)
	})
	grads := make([]float32, 101)
	grads[1] = -1 // so w is 1 for a step, and 2 for a hundred
	var got *tensor.Tensor
	for _, grad := range grads {
		var err error
		got, err = fn.Call(t.Context(), tensor.Scalar(grad))
		require.NoError(t, err)
	}
	fixture.Equal(t, tensor.Full(tensor.BFloat16, 2-math.Pow(0.999, 100)), got, fixture.Tolerance{})
}

func TestAnAverageCopiesParametersOnceAndSharesTheRest(t *testing.T) {
	type model struct {
		Norm    *nn.BatchNorm
		In, Out *nn.Linear
	}
	m := &model{Norm: nn.NewBatchNorm(2), In: nn.NewLinear(rand.New(rand.NewPCG(1, 2)), 2, 2)}
	m.Out = &nn.Linear{Weight: m.In.Weight}
	opt := optim.NewSGD(nn.Params(m), 1)
	copied := optim.NewAverage(m, opt, 0.9).Model
	assert.NotSame(t, m.In.Weight, copied.In.Weight)
	assert.Same(t, copied.In.Weight, copied.Out.Weight)
	assert.Same(t, m.Norm.RunningMean, copied.Norm.RunningMean)

	_, err := tensor.Try(func() any { return optim.NewAverage(m, opt, 999) })
	assert.ErrorContains(t, err, "NewAverage: the decay is 999")
	_, err = tensor.Try(func() any { return optim.NewAverage(struct{ *model }{m}, opt, 0.9) })
	assert.ErrorContains(t, err, "behind an embedded pointer")
}
