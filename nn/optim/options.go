package optim

import (
	"math"

	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/tensor"
)

// method is a kind of optimizer, by the name of its constructor.
type method string

const (
	sgd   method = "NewSGD"
	adamW method = "NewAdamW"
)

// settings holds only plain values, so that an optimizer can be a compiled function's input.
type settings struct {
	method         method
	momentum       float64 // or β₁
	nesterov       bool
	beta2, epsilon float64
	decay          float64
	clip           float64 // 0 for none
	accumulate     int
	weighted       bool
	schedule       Schedule
}

// config is what options act on.
type config struct {
	settings
	decayed func(*tensor.Variable) bool
}

func (c *config) require(ok bool, format string, args ...any) {
	require(ok, string(c.method), format, args...)
}

func require(ok bool, op, format string, args ...any) {
	if !ok {
		trace.Failf(op, format, args...)
	}
}

func (c *config) only(m method, option string) {
	c.require(c.method == m, "%s is an option of %s", option, m)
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
		c.only(sgd, "Momentum")
		c.momentum = c.atLeastZero("momentum", factor)
	}
}

// Nesterov has SGD look ahead along its [Momentum].
func Nesterov() Option {
	return func(c *config) {
		c.only(sgd, "Nesterov")
		c.nesterov = true
	}
}

// Betas sets how slowly AdamW forgets the gradients and their squares.
func Betas(first, second float64) Option {
	return func(c *config) {
		c.only(adamW, "Betas")
		c.require(min(first, second) >= 0 && max(first, second) < 1, "the betas are %v and %v; each must be at least 0 and below 1", first, second)
		c.momentum, c.beta2 = first, second
	}
}

// Epsilon sets what AdamW adds to the root mean square that it divides by.
func Epsilon(epsilon float64) Option {
	return func(c *config) {
		c.only(adamW, "Epsilon")
		c.epsilon = c.atLeastZero("epsilon", epsilon)
	}
}

// WeightDecay pulls the parameters towards 0. SGD adds decay times a parameter
// to its gradient; AdamW shrinks the parameter by decay times the rate.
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
		checkLimit(string(c.method), limit)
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
