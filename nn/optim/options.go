package optim

import (
	"math"

	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/tensor"
)

// settings holds only plain values, so that an optimizer can be a compiled function's input.
type settings struct {
	rule       Rule
	clip       float64 // 0 for none
	accumulate int
	weighted   bool
	schedule   Schedule
	ranks      int // in the world of DataParallel; 0 without that option
}

// config is what options act on.
type config struct {
	settings
	name    string // of the constructor
	decay   float64
	decayed func(*tensor.Variable) bool
	model   []*tensor.Variable // of DataParallel
	sharded bool
}

func (c *config) require(ok bool, format string, args ...any) {
	require(ok, c.name, format, args...)
}

func require(ok bool, op, format string, args ...any) {
	if !ok {
		trace.Failf(op, format, args...)
	}
}

// configure changes the rule, for an option that only one constructor takes.
func configure[R Rule](c *config, option, constructor string, change func(*R)) {
	rule, ok := c.rule.(R)
	c.require(ok, "%s is an option of %s", option, constructor)
	change(&rule)
	c.rule = rule
}

func (c *config) atLeastZero(name string, v float64) float64 {
	c.require(v >= 0 && !math.IsInf(v, 1), "the %s is %v; it must be finite, and not negative", name, v)
	return v
}

// Option is a setting of an optimizer.
type Option func(*config)

// Momentum has SGD follow a running sum of the gradients, which shrinks by a
// factor each step.
func Momentum(factor float64) Option {
	return func(c *config) {
		configure(c, "Momentum", "NewSGD", func(r *sgd) { r.momentum = c.atLeastZero("momentum", factor) })
	}
}

// Nesterov has SGD look ahead along its [Momentum].
func Nesterov() Option {
	return func(c *config) { configure(c, "Nesterov", "NewSGD", func(r *sgd) { r.nesterov = true }) }
}

// Betas sets how slowly AdamW forgets the gradients and their squares.
func Betas(first, second float64) Option {
	return func(c *config) {
		configure(c, "Betas", "NewAdamW", func(r *adamW) { r.beta1, r.beta2 = first, second })
		c.require(min(first, second) >= 0 && max(first, second) < 1, "the betas are %v and %v; each must be at least 0 and below 1", first, second)
	}
}

// Epsilon sets what AdamW adds to the root mean square that it divides by.
func Epsilon(epsilon float64) Option {
	return func(c *config) {
		configure(c, "Epsilon", "NewAdamW", func(r *adamW) { r.epsilon = c.atLeastZero("epsilon", epsilon) })
	}
}

// WeightDecay pulls the parameters towards 0. SGD adds decay times a parameter
// to its gradient; AdamW shrinks the parameter by decay times the rate. A
// [Rule] of your own finds it in [Param].
func WeightDecay(decay float64) Option {
	return func(c *config) { c.decay = c.atLeastZero("weight decay", decay) }
}

// DecayOnly limits weight decay to the parameters that pass a test. It is usual
// to spare biases and the weights of norms, which have one axis.
func DecayOnly(test func(param *tensor.Variable) bool) Option {
	return func(c *config) { c.decayed = test }
}

// Clip applies [ClipNorm] to the gradients of each update.
func Clip(limit float64) Option {
	return func(c *config) {
		checkLimit(c.name, limit)
		c.clip = limit
	}
}

// Accumulate makes only every n-th step an update, by the mean of the n steps'
// gradients. The steps between run the same plan. [Clip] acts on the mean, and a
// [Schedule] counts updates.
//
// Each step counts the same. That is one step on all n batches together only if
// each loss is a mean of as many terms. Where those vary, as the labels that are
// not ignored do, use [AccumulateWeighted].
func Accumulate(n int) Option {
	return func(c *config) {
		c.require(n >= 1, "Accumulate was given %d; it must be at least 1", n)
		c.accumulate, c.weighted = n, false
	}
}

// AccumulateWeighted is as [Accumulate], with a weighted mean: each step counts by
// the weight that [Optimizer.MinimizeWeighted] or [Optimizer.StepWeighted] is given,
// or else by 1. With the number of terms in each step's mean loss as its weight,
// an update is that of one step on all n batches together.
func AccumulateWeighted(n int) Option {
	return func(c *config) {
		c.require(n >= 1, "AccumulateWeighted was given %d; it must be at least 1", n)
		c.accumulate, c.weighted = n, true
	}
}

// Scheduled scales the rate of each update by a schedule.
func Scheduled(schedule Schedule) Option { return func(c *config) { c.schedule = schedule } }
