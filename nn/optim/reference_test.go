package optim_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/fixture"
	"github.com/reprise/reprise/nn/optim"
	"github.com/reprise/reprise/tensor"
)

type (
	options     = []optim.Option
	constructor = func([]*tensor.Variable, float64, ...optim.Option) *optim.Optimizer
)

// referenceRun is a run of reference/layers.py: six steps of three parameters.
type referenceRun struct {
	name   string
	make   constructor
	opts   options
	absent []int // the steps in which the second parameter has no gradient
}

var referenceRuns = []referenceRun{
	{"sgd", optim.NewSGD, nil, nil},
	{"sgd momentum", optim.NewSGD, options{optim.Momentum(0.9), optim.WeightDecay(0.1)}, []int{0, 3}},
	{"sgd nesterov", optim.NewSGD, options{optim.Nesterov(), optim.Momentum(0.8)}, nil},
	{"sgd clipped", optim.NewSGD, options{optim.Clip(5.2)}, nil},
	{"sgd accumulated", optim.NewSGD, options{optim.Momentum(0.9), optim.Accumulate(3)}, []int{2}},
	{"adamw", optim.NewAdamW, nil, nil},
	{"adamw absent", optim.NewAdamW, nil, []int{0, 1, 4}},
	{"adamw settings", optim.NewAdamW, options{optim.Betas(0, 0.99999), optim.Epsilon(0.1), optim.WeightDecay(0)}, nil},
	{"adamw spared", optim.NewAdamW, options{optim.WeightDecay(0.5), optim.DecayOnly(func(p *tensor.Variable) bool { return len(p.Shape()) > 1 })}, nil},
	{"adamw accumulated", optim.NewAdamW, options{optim.Accumulate(2), optim.Clip(3), optim.Scheduled(optim.StepDecay(1, 0.5))}, []int{0, 1, 3}},
	{"warm-up then cosine", optim.NewSGD, options{optim.Scheduled(optim.WarmUp(3, optim.Cosine(3, 0.1)))}, nil},
	{"warm-up", optim.NewSGD, options{optim.Scheduled(optim.WarmUp(4, nil))}, nil},
	{"linear", optim.NewSGD, options{optim.Scheduled(optim.Linear(4, 0.2))}, nil},
	{"step", optim.NewSGD, options{optim.Scheduled(optim.StepDecay(2, 0.3))}, nil},
}

const (
	referenceFile  = "testdata/optimizers.json.gz"
	referenceSteps = 6
)

var float32Rounding = fixture.Tolerance{Abs: 1e-6}

func (r referenceRun) optimizer(t *testing.T, f *fixture.File) *optim.Optimizer {
	params := make([]*tensor.Variable, 3)
	for i := range params {
		params[i] = tensor.NewParam(f.Tensor(t, fmt.Sprint("start/", i)))
	}
	return r.make(params, 0.1, r.opts...)
}

// stepInput has the optimizer as an input, so that one function serves any.
type stepInput struct {
	Optimizer *optim.Optimizer
	Grads     []*tensor.Tensor
}

// stepper returns a function that takes a step, and returns the parameters end to end.
func stepper(e *engine.Engine, opts ...engine.FuncOption) *engine.Func[stepInput, *tensor.Tensor] {
	return engine.Compile(e, func(s *tensor.Scope, in stepInput) *tensor.Tensor {
		in.Optimizer.Step(s, in.Grads)
		var flat []*tensor.Tensor
		for _, p := range in.Optimizer.Params {
			flat = append(flat, p.Get(s).Reshape(-1))
		}
		return tensor.Concat(0, flat...)
	}, opts...)
}

// follow takes the steps from first to before end, and checks each.
func (r referenceRun) follow(t *testing.T, f *fixture.File, fn *engine.Func[stepInput, *tensor.Tensor], opt *optim.Optimizer, first, end int) {
	for step := first; step < end; step++ {
		grads := make([]*tensor.Tensor, 3)
		for i := range grads {
			if i != 1 || !slices.Contains(r.absent, step) {
				grads[i] = f.Tensor(t, fmt.Sprintf("grad/%d/%d", step, i))
			}
		}
		params, err := fn.Call(t.Context(), stepInput{opt, grads})
		require.NoError(t, err)
		f.Check(t, fmt.Sprint(r.name, "/", step), params, float32Rounding)
	}
}

func TestStepsMatchPyTorchWithOnePlan(t *testing.T) {
	f := fixture.Load(t, referenceFile)
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		e := open()
		for _, r := range referenceRuns {
			t.Run(r.name, func(t *testing.T) {
				fn := stepper(e, engine.DefaultMode(engine.Captured))
				r.follow(t, f, fn, r.optimizer(t, f), 0, referenceSteps)
				plans := 1 + min(len(r.absent), 1) // a nil gradient is another signature
				assert.EqualValues(t, plans, fn.Stats().Compiles)
			})
		}
	})
}

func TestEagerStepsMatchPyTorch(t *testing.T) {
	f, fn := fixture.Load(t, referenceFile), stepper(enginetest.Open(t, "cpu"), engine.DefaultMode(engine.Eager))
	for _, r := range referenceRuns {
		t.Run(r.name, func(t *testing.T) { r.follow(t, f, fn, r.optimizer(t, f), 0, referenceSteps) })
	}
}
