package optim

import (
	"cmp"
	"slices"

	"github.com/reprise/reprise/tensor"
)

// update is one Step being recorded.
type update struct {
	*Optimizer
	scope *tensor.Scope
	grads []*tensor.Tensor // float32, or nil

	exchange *exchange // nil on one rank

	// A captured plan cannot branch, so under Accumulate or mixed precision every
	// step computes an update, and these say what of it to keep.
	due   *tensor.Tensor // a bool: this step is an update
	moves *tensor.Tensor // a bool for each parameter; nil if all with gradients do
}

// run takes nil for a weight of 1.
func (u *update) run(weight *tensor.Tensor) {
	u.due = tensor.Scalar(true)
	if overflowed := u.scope.Overflowed(); overflowed != nil {
		u.due = overflowed.Not()
		u.moves = u.present().Cast(tensor.Bool).And(u.due)
	}
	if weight != nil {
		u.weigh(weight)
	}
	if u.Sums != nil {
		u.accumulate(cmp.Or(weight, tensor.Ones()))
	}
	u.apply()
}

// present returns an int32 for each parameter: 1 if it has a gradient, else 0.
func (u *update) present() *tensor.Tensor {
	flags := make([]int32, len(u.grads))
	for i, g := range u.grads {
		if g != nil {
			flags[i] = 1
		}
	}
	return tensor.From(flags)
}

// weigh readies the gradients for a weighted sum. A lone step is its own mean.
func (u *update) weigh(weight *tensor.Tensor) {
	for i, g := range u.grads {
		if g == nil {
			continue
		}
		if u.Sums != nil {
			g = g.Mul(weight)
		}
		u.grads[i] = g.MaskedFill(isZero(weight), 0)
	}
}

func isZero(x *tensor.Tensor) *tensor.Tensor { return x.Equal(tensor.FullLike(x, 0)) }

// accumulate adds the gradients to the sums, and replaces them with the means.
// A parameter with no gradient now may have had one earlier, from another plan.
func (u *update) accumulate(weight *tensor.Tensor) {
	s, n := u.scope, float64(u.settings.accumulate)
	counts := u.due.Cast(tensor.Int32) // gradients that overflowed are zeros, and do not
	calls, pending := u.Calls.Get(s).Add(counts), u.Pending.Get(s).Add(u.present().Mul(counts))
	u.due = calls.GreaterEqual(tensor.FullLike(calls, n))
	u.moves = pending.Cast(tensor.Bool).And(u.due)
	u.Calls.Set(s, calls.MaskedFill(u.due, 0))
	u.Pending.Set(s, pending.MaskedFill(u.due, 0))
	share := tensor.Full(tensor.Float32, 1/n)
	if u.Weights != nil {
		total := u.Weights.Get(s).Add(weight.Mul(counts.Cast(tensor.Float32)))
		u.Weights.Set(s, total.MaskedFill(u.due, 0))
		share = tensor.Ones().Div(total).MaskedFill(isZero(total), 0)
	}
	for i, v := range u.Sums {
		sum := peek(s, v)
		if u.grads[i] != nil {
			sum = sum.Add(u.grads[i])
		}
		v.Set(s, sum.MaskedFill(u.due, 0))
		if u.exchange != nil {
			sum = cmp.Or(u.exchange.sums[i], sum)
		}
		u.grads[i] = sum.Mul(share)
	}
}

func (u *update) apply() {
	s := u.scope
	if u.settings.clip > 0 {
		squares := sumOfSquares
		if u.exchange != nil {
			squares = u.exchange.squares
		}
		u.grads = scaled(u.grads, clipFactor(squares(u.grads).Sqrt(), u.settings.clip))
	}
	rate, steps := u.LearningRate.Get(s), u.Steps.Get(s)
	if u.settings.schedule != nil {
		rate = rate.Mul(u.settings.schedule.Factor(steps))
	}
	u.Steps.Set(s, steps.Add(u.due.Cast(tensor.Int32)))

	var all allParams
	if u.Ages != nil {
		all.counts = u.Ages.Get(s).Add(cmp.Or(u.moves, u.present()).Cast(tensor.Int32))
		u.Ages.Set(s, all.counts)
	}
	for i, g := range u.grads {
		if g != nil {
			u.move(&Param{Value: peek(s, u.Params[i]).Cast(tensor.Float32), Grad: g, Rate: rate, Decay: u.decays[i], index: i, all: &all})
		}
	}
}

// move applies the rule to one parameter.
func (u *update) move(p *Param) {
	i, state := p.index, u.state(p.index)
	if p.all.counts != nil {
		p.Count = p.all.counts.Select(0, i)
	}
	for _, v := range state {
		p.State = append(p.State, peek(u.scope, v))
	}
	u.settings.rule.Update(p)
	require(len(p.State) == len(state), "Step", "the rule left %d tensors of state, and its Init gave %d", len(p.State), len(state))
	for j, v := range state {
		u.set(i, v, p.State[j])
	}
	u.set(i, u.Params[i], p.Value.Cast(u.Params[i].DType()))
}

// set writes parameter i or some of its state, if that parameter moves.
func (u *update) set(i int, v *tensor.Variable, value *tensor.Tensor) {
	require(value.DType() == v.DType() && slices.Equal(value.Shape(), v.Shape()), "Step",
		"the rule gave %v%v in place of %v%v, for parameter %d", value.DType(), value.Shape(), v.DType(), v.Shape(), i)
	if u.moves != nil {
		value = tensor.Where(u.moves.Select(0, i), value, peek(u.scope, v))
	}
	v.Set(u.scope, value)
}
