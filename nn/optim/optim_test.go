package optim_test

import (
	"context"
	"maps"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/fixture"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/nn/optim"
	"github.com/reprise/reprise/tensor"
)

func load(t *testing.T, v *tensor.Variable) *tensor.Tensor {
	t.Helper()
	value, err := v.Load()
	require.NoError(t, err)
	return value
}

// descend returns a function that minimizes the first parameter, whose gradient is 1.
func descend(e *engine.Engine, opt *optim.Optimizer) *engine.Func[struct{}, struct{}] {
	return engine.Compile(e, func(s *tensor.Scope, _ struct{}) struct{} {
		opt.Minimize(s, opt.Params[0].Get(s))
		return struct{}{}
	})
}

func TestStateAndRateChangeUnderOnePlan(t *testing.T) {
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		w, u := tensor.NewParam(tensor.Ones()), tensor.NewParam(tensor.Zeros())
		sgd := optim.NewSGD([]*tensor.Variable{w}, 0)
		sgdStep, adamStep := descend(e, sgd), descend(e, optim.NewAdamW([]*tensor.Variable{u}, 0.1, optim.WeightDecay(0)))
		for i, rate := range []float64{0.1, 0.01, 0.001} {
			require.NoError(t, sgd.Rate().Store(tensor.Scalar(rate)))
			_, err := sgdStep.Call(ctx, struct{}{})
			require.NoError(t, err)
			_, err = adamStep.Call(ctx, struct{}{})
			require.NoError(t, err)
			fixture.Equal(t, tensor.Scalar(-0.1*float64(i+1)), load(t, u), float32Rounding)
		}
		fixture.Equal(t, tensor.Scalar(0.889), load(t, w), float32Rounding)
		for _, stats := range []engine.Stats{sgdStep.Stats(), adamStep.Stats()} {
			if stats.EagerCalls == 0 {
				assert.EqualValues(t, 1, stats.Compiles)
			}
		}
	})
}

func TestRateCanBeSetInTheGraph(t *testing.T) {
	w := tensor.NewParam(tensor.Ones())
	opt := optim.NewSGD([]*tensor.Variable{w}, 1)
	step := engine.Compile(enginetest.Open(t, "cpu"), func(s *tensor.Scope, rate *tensor.Tensor) *tensor.Tensor {
		opt.Rate().Set(s, rate)
		opt.Minimize(s, w.Get(s))
		return w.Get(s)
	})
	for _, c := range [][2]float64{{0.5, 0.5}, {0.125, 0.375}} {
		got, err := step.Call(t.Context(), tensor.Scalar(c[0]))
		require.NoError(t, err)
		fixture.Equal(t, tensor.Scalar(c[1]), got, fixture.Tolerance{})
	}
}

func TestVariablesAreAllThatARunNeedsToResume(t *testing.T) {
	f, fn := fixture.Load(t, referenceFile), stepper(enginetest.Open(t, "cpu"))
	state := func(opt *optim.Optimizer) map[string]*tensor.Variable {
		return maps.Collect(nn.Variables(map[string]any{"model": opt.Params, "optimizer": opt}))
	}
	for _, r := range referenceRuns {
		t.Run(r.name, func(t *testing.T) {
			stopped, resumed := r.optimizer(t, f), r.optimizer(t, f)
			r.follow(t, f, fn, stopped, 0, 1)
			saved := state(stopped)
			for path, v := range state(resumed) {
				require.NoError(t, v.Store(load(t, saved[path])))
			}
			r.follow(t, f, fn, resumed, 1, referenceSteps)
			assert.Empty(t, nn.Params(resumed), "the parameters are the model's")
		})
	}
}

func TestAnOptimizerClonedWithItsModelTrainsTheClone(t *testing.T) {
	type training struct {
		Optimizer *optim.Optimizer
		Weight    *tensor.Variable
	}
	original := training{Weight: tensor.NewParam(tensor.Zeros())}
	original.Optimizer = optim.NewSGD(nn.Params(original), 1, optim.Momentum(0.5), optim.Scheduled(optim.StepDecay(1, 2)))
	_, err := descend(enginetest.Open(t, "cpu"), original.Optimizer).Call(t.Context(), struct{}{})
	require.NoError(t, err)

	clone, err := nn.Clone(original)
	require.NoError(t, err)
	_, err = descend(enginetest.Open(t, "cpu"), clone.Optimizer).Call(t.Context(), struct{}{})
	require.NoError(t, err)
	fixture.Equal(t, tensor.Scalar(-1.0), load(t, original.Weight), fixture.Tolerance{})
	fixture.Equal(t, tensor.Scalar(-1-2*1.5), load(t, clone.Weight), float32Rounding)
}

func TestA16BitParameterHasFloat32State(t *testing.T) {
	w := tensor.NewParam(tensor.Full(tensor.BFloat16, 1))
	opt := optim.NewAdamW([]*tensor.Variable{w}, 0.25, optim.WeightDecay(0))
	_, err := descend(enginetest.Open(t, "cpu"), opt).Call(t.Context(), struct{}{})
	require.NoError(t, err)
	fixture.Equal(t, tensor.Full(tensor.BFloat16, 0.75), load(t, w), fixture.Tolerance{})
	fixture.Equal(t, tensor.Scalar(0.001), load(t, opt.Squares[0]), fixture.Tolerance{Rel: 1e-6})
}

func TestClipNormOnlyShrinks(t *testing.T) {
	grads := []*tensor.Tensor{tensor.From([]float32{3, 0}), nil, tensor.Scalar(-4.0)}
	for limit, factor := range map[float64]float64{1: 0.2, 10: 1, math.Inf(1): 1} {
		clipped, norm := optim.ClipNorm(grads, limit)
		fixture.Equal(t, tensor.Scalar(5.0), norm, float32Rounding)
		fixture.Equal(t, grads[0].Scale(factor), clipped[0], float32Rounding)
		assert.Nil(t, clipped[1])
		fixture.Equal(t, tensor.Scalar(-4*factor), clipped[2], float32Rounding)
	}
}

func TestSchedulesStayAtTheirEnds(t *testing.T) {
	late := tensor.Scalar(1_000_000)
	for want, schedule := range map[float64]optim.Schedule{
		1: optim.WarmUp(10, nil), 0: optim.Cosine(10, 0), 0.25: optim.WarmUp(0, optim.Linear(10, 0.25)), 0.5: optim.WarmUp(5, optim.Cosine(10, 0.5)),
	} {
		fixture.Equal(t, tensor.Scalar(want), schedule.Factor(late), fixture.Tolerance{})
	}
}

func TestMistakesAreNamed(t *testing.T) {
	w, other := tensor.NewParam(tensor.Ones(2)), tensor.NewParam(tensor.Ones())
	params := []*tensor.Variable{w}
	sgd := func(opts ...optim.Option) *optim.Optimizer { return optim.NewSGD(params, 0.1, opts...) }
	adam := func(opts ...optim.Option) *optim.Optimizer { return optim.NewAdamW(params, 0.1, opts...) }
	e := enginetest.Open(t, "cpu")
	for want, mistake := range map[string]func(s *tensor.Scope){
		"Minimize: the loss depends on none of the optimizer's 1 parameters": func(s *tensor.Scope) { sgd().Minimize(s, other.Get(s)) },
		"so nothing would be learned":                                        func(s *tensor.Scope) { sgd().Minimize(s, w.Get(s).Detach().Sum()) },
		"the loss must have one element":                                     func(s *tensor.Scope) { sgd().Minimize(s, w.Get(s)) },
		"Step: there are 0 gradients for 1 parameters":                       func(s *tensor.Scope) { sgd().Step(s, nil) },
		"gradient 0 is float32[1], and must be floats of its parameter's shape, [2]": func(s *tensor.Scope) {
			sgd().Step(s, []*tensor.Tensor{tensor.Ones(1)})
		},
		"gradient 0 is int32[2]":                     func(s *tensor.Scope) { sgd().Step(s, []*tensor.Tensor{tensor.Arange(2)}) },
		"NewSGD: there are no parameters":            func(*tensor.Scope) { optim.NewSGD(nil, 0.1) },
		"parameter 1 is given twice":                 func(*tensor.Scope) { optim.NewSGD([]*tensor.Variable{w, w}, 0.1) },
		"parameter 0 is nil or not trainable":        func(*tensor.Scope) { optim.NewSGD([]*tensor.Variable{nil}, 0.1) },
		"NewAdamW: the rate is NaN":                  func(*tensor.Scope) { optim.NewAdamW(params, math.NaN()) },
		"NewAdamW: Momentum is an option of NewSGD":  func(*tensor.Scope) { adam(optim.Momentum(0.9)) },
		"NewSGD: Betas is an option of NewAdamW":     func(*tensor.Scope) { sgd(optim.Betas(0.9, 0.9)) },
		"the betas are 0.9 and 1":                    func(*tensor.Scope) { adam(optim.Betas(0.9, 1)) },
		"Nesterov needs a Momentum":                  func(*tensor.Scope) { sgd(optim.Nesterov()) },
		"the weight decay is -1":                     func(*tensor.Scope) { sgd(optim.WeightDecay(-1)) },
		"Accumulate was given 0":                     func(*tensor.Scope) { sgd(optim.Accumulate(0)) },
		"NewSGD: the limit of the norm is 0":         func(*tensor.Scope) { sgd(optim.Clip(0)) },
		"ClipNorm: the limit of the norm is -1":      func(*tensor.Scope) { optim.ClipNorm(nil, -1) },
		"Cosine: the steps are 0":                    func(*tensor.Scope) { optim.Cosine(0, 0) },
		"WarmUp: the steps are -1":                   func(*tensor.Scope) { optim.WarmUp(-1, nil) },
		"StepDecay: the factor is -0.5; it must be ": func(*tensor.Scope) { optim.StepDecay(1, -0.5) },
	} {
		err := engine.Run(t.Context(), e, func(s *tensor.Scope) error { mistake(s); return nil })
		assert.ErrorAs(t, err, new(*tensor.Error), want)
		assert.ErrorContains(t, err, want)
		assert.ErrorContains(t, err, "optim_test.go:", want)
	}
}
