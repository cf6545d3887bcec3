// Package optim has optimizers, gradient clipping and learning-rate schedules.
//
// [NewSGD] and [NewAdamW] are built in, and [New] takes a [Rule] of your own.
//
// An update is recorded like any other ops, so it joins the forward and the
// backward pass in one graph. All that changes from step to step is in
// variables, so one plan serves every step, and nn.Variables finds what a
// resumed run needs.
//
// The arithmetic and the defaults are PyTorch's. It is done in float32, as the
// state is kept, whatever the parameters' type. Wrong arguments panic with a
// [*tensor.Error].
package optim

import (
	"slices"

	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/tensor"
)

// Optimizer updates parameters from their gradients. Its fields are exported so
// that it can be saved and cloned; they must not be replaced.
type Optimizer struct {
	// Params belong to the model, so they are not among the optimizer's nn.Variables.
	Params []*tensor.Variable `nn:"-"`

	// Buffers are the model's variables that are not trained, if [DataParallel] keeps them equal on several ranks.
	Buffers []*tensor.Variable `nn:"-"`

	LearningRate *tensor.Variable // see Rate
	Steps        *tensor.Variable // the int32 count of updates so far

	// These have an entry for each parameter, if the settings need them.
	Momenta []*tensor.Variable   // the running sums or means of the gradients
	Squares []*tensor.Variable   // AdamW's running means of their squares
	State   [][]*tensor.Variable // that of a Rule given to New
	Ages    *tensor.Variable     // the int32 counts of the updates that each had a gradient in

	// These hold what Accumulate has gathered since the last update.
	Sums    []*tensor.Variable
	Pending *tensor.Variable // int32: the gradients in each sum
	Calls   *tensor.Variable // int32
	Weights *tensor.Variable // float32: the steps' total, under AccumulateWeighted

	settings settings
	decays   []float64 // by parameter
}

// NewSGD returns stochastic gradient descent. By default it has no momentum and
// no weight decay.
func NewSGD(params []*tensor.Variable, rate float64, opts ...Option) *Optimizer {
	o := newOptimizer(config{name: "NewSGD", settings: settings{rule: sgd{}}}, params, rate, opts)
	rule := o.settings.rule.(sgd)
	require(!rule.nesterov || rule.momentum > 0, "NewSGD", "Nesterov needs a Momentum above 0")
	o.nameState(&o.Momenta)
	return o
}

// NewAdamW returns Adam with decoupled weight decay. By default its betas are
// 0.9 and 0.999, its epsilon 1e-8 and its weight decay 0.01; with
// WeightDecay(0) it is plain Adam.
func NewAdamW(params []*tensor.Variable, rate float64, opts ...Option) *Optimizer {
	o := newOptimizer(config{name: "NewAdamW", decay: 0.01, settings: settings{rule: adamW{0.9, 0.999, 1e-8}}}, params, rate, opts)
	o.nameState(&o.Momenta, &o.Squares)
	o.Ages = counter(len(params))
	return o
}

// New returns an optimizer with a rule of your own. By default it has no weight decay.
func New(rule Rule, params []*tensor.Variable, rate float64, opts ...Option) *Optimizer {
	require(rule != nil, "New", "the rule is nil")
	o := newOptimizer(config{name: "New", settings: settings{rule: rule}}, params, rate, opts)
	o.Ages = counter(len(params))
	return o
}

// nameState moves each tensor of state to the field under whose name it is saved.
func (o *Optimizer) nameState(fields ...*[]*tensor.Variable) {
	for _, state := range o.State {
		for j, v := range state {
			*fields[j] = append(*fields[j], v)
		}
	}
	o.State = nil
}

// state returns the rule's variables for parameter i.
func (o *Optimizer) state(i int) (state []*tensor.Variable) {
	if o.State != nil {
		return o.State[i]
	}
	for _, field := range [][]*tensor.Variable{o.Momenta, o.Squares} {
		if field != nil {
			state = append(state, field[i])
		}
	}
	return state
}

func newOptimizer(c config, params []*tensor.Variable, rate float64, opts []Option) *Optimizer {
	c.atLeastZero("rate", rate)
	for _, opt := range opts {
		opt(&c)
	}
	c.require(len(params) > 0, "there are no parameters; a model's are made by tensor.NewParam, and found by nn.Params")

	o := &Optimizer{Params: slices.Clone(params), LearningRate: tensor.NewVariable(tensor.Scalar(rate)), Steps: counter(), settings: c.settings}
	o.decays, o.State = make([]float64, len(params)), make([][]*tensor.Variable, len(params))
	seen := make(map[*tensor.Variable]bool)
	for i, p := range params {
		c.require(p != nil && p.Trainable(), "parameter %d is nil or not trainable; make it with tensor.NewParam", i)
		c.require(!seen[p], "parameter %d is given twice; nn.Params lists each once", i)
		seen[p] = true
		if c.decay > 0 && (c.decayed == nil || c.decayed(p)) {
			o.decays[i] = c.decay
		}
	}
	if c.ranks > 1 {
		o.Buffers = c.spreadModel(params)
	}
	for i, p := range params {
		for _, first := range c.rule.Init(p) {
			state := tensor.NewVariable(first)
			if isSharded(p) && slices.Equal(state.Shape(), p.Shape()) {
				spreadLike(c.name, state, p)
			}
			o.State[i] = append(o.State[i], state)
		}
	}
	if c.accumulate > 1 {
		for _, p := range params {
			o.Sums = append(o.Sums, tensor.NewVariable(tensor.Zeros(p.Shape()...)))
		}
		o.Pending, o.Calls = counter(len(params)), counter()
		if c.weighted {
			o.Weights = tensor.NewVariable(tensor.Zeros())
		}
	}
	if c.ranks > 1 {
		o.spreadState(c.name)
	}
	return o
}

func counter(dims ...int) *tensor.Variable {
	return tensor.NewVariable(tensor.Full(tensor.Int32, 0, dims...))
}

// Rate returns the learning rate, a float32 scalar. Store it between calls, or
// Set it in the graph; neither needs a new plan. A schedule scales it where it
// is used, and leaves it as it is.
func (o *Optimizer) Rate() *tensor.Variable { return o.LearningRate }

// Minimize takes a step down the gradient of loss. A loss that depends on none
// of the parameters is an error.
func (o *Optimizer) Minimize(s *tensor.Scope, loss *tensor.Tensor) {
	o.minimize("Minimize", s, loss, nil)
}

// MinimizeWeighted is as [Optimizer.Minimize], with a weight as [Optimizer.StepWeighted] takes.
func (o *Optimizer) MinimizeWeighted(s *tensor.Scope, loss, weight *tensor.Tensor) {
	o.minimize("MinimizeWeighted", s, loss, o.checkedWeight("MinimizeWeighted", weight))
}

func (o *Optimizer) minimize(op string, s *tensor.Scope, loss, weight *tensor.Tensor) {
	if o.settings.ranks > 1 {
		o.newExchange(s, weight).minimize(op, loss)
		return
	}
	o.step(s, o.gradients(op, s, loss), weight)
}

func (o *Optimizer) gradients(op string, s *tensor.Scope, loss *tensor.Tensor) []*tensor.Tensor {
	grads := s.Grad(loss, o.Params...)
	if !slices.ContainsFunc(grads, func(g *tensor.Tensor) bool { return g != nil }) {
		trace.Failf(op, "the loss depends on none of the optimizer's %d parameters, so nothing would be learned; "+
			"check that they are this model's, and that no Detach, StopGrad or integer lies between", len(o.Params))
	}
	return grads
}

// Step updates each parameter by its gradient. One whose gradient is nil is
// left alone, with its state: it does not decay, and its momentum waits. Under
// engine.MixedPrecision, it changes nothing if [tensor.Scope.Overflowed].
func (o *Optimizer) Step(s *tensor.Scope, grads []*tensor.Tensor) { o.step(s, grads, nil) }

// StepWeighted is as [Optimizer.Step], for an optimizer with [AccumulateWeighted] or [DataParallel].
// The weight is one number that is not negative, such as the count of the labels
// that the loss is a mean over. With a weight of 0 the gradients count as zeros,
// even if they are NaN.
func (o *Optimizer) StepWeighted(s *tensor.Scope, grads []*tensor.Tensor, weight *tensor.Tensor) {
	o.step(s, grads, o.checkedWeight("StepWeighted", weight))
}

// checkedWeight returns a step's weight as a float32 scalar.
func (o *Optimizer) checkedWeight(op string, weight *tensor.Tensor) *tensor.Tensor {
	require(o.settings.weighted || o.settings.ranks > 0 && o.Sums == nil, op, "the optimizer keeps no weights; make it with the option AccumulateWeighted")
	require(weight != nil && weight.Len() == 1, op, "the weight must be one number; count the labels with Sum")
	return weight.Cast(tensor.Float32).Reshape()
}

// step takes nil for a weight of 1.
func (o *Optimizer) step(s *tensor.Scope, grads []*tensor.Tensor, weight *tensor.Tensor) {
	if grads = o.checked(grads); o.settings.ranks > 1 {
		o.newExchange(s, weight).step(grads)
		return
	}
	require(!slices.ContainsFunc(o.Params, isShared), "Step",
		"all ranks train these parameters together, and this optimizer would change them on one; give it DataParallel or Sharded too")
	u := update{Optimizer: o, scope: s, grads: grads}
	u.run(weight)
}

// checked returns the gradients in float32, if they fit the parameters.
func (o *Optimizer) checked(grads []*tensor.Tensor) []*tensor.Tensor {
	if len(grads) != len(o.Params) {
		trace.Failf("Step", "there are %d gradients for %d parameters; give nil for one that has none", len(grads), len(o.Params))
	}
	wide := make([]*tensor.Tensor, len(grads))
	for i, g := range grads {
		if g == nil {
			continue
		}
		if shape := o.Params[i].Shape(); !g.DType().IsFloat() || !slices.Equal(g.Shape(), shape) {
			trace.Failf("Step", "gradient %d is %v%v, and must be floats of its parameter's shape, %v; keep the order of Params", i, g.DType(), g.Shape(), shape)
		}
		wide[i] = g.Cast(tensor.Float32)
	}
	return wide
}
