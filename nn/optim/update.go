package optim

import (
	"math"

	"github.com/reprise/reprise/tensor"
)

// update is one Step being recorded.
type update struct {
	*Optimizer
	scope *tensor.Scope
	grads []*tensor.Tensor // float32, or nil

	// A captured plan cannot branch, so under Accumulate or mixed precision every
	// step computes an update, and these say what of it to keep.
	due   *tensor.Tensor // a bool: this step is an update
	moves *tensor.Tensor // a bool for each parameter; nil if all with gradients do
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
		sum := v.Get(s)
		if u.grads[i] != nil {
			sum = sum.Add(u.grads[i])
		}
		v.Set(s, sum.MaskedFill(u.due, 0))
		u.grads[i] = sum.Mul(share)
	}
}

func (u *update) apply() {
	s := u.scope
	if u.settings.clip > 0 {
		u.grads, _ = ClipNorm(u.grads, u.settings.clip)
	}
	rate, steps := u.LearningRate.Get(s), u.Steps.Get(s)
	if u.settings.schedule != nil {
		rate = rate.Mul(u.settings.schedule.Factor(steps))
	}
	u.Steps.Set(s, steps.Add(u.due.Cast(tensor.Int32)))

	rule := u.sgd
	if u.settings.method == adamW {
		rule = u.adamW
	}
	moved := rule(rate)
	for i, p := range u.Params {
		if u.grads[i] != nil {
			u.set(i, p, moved(i, p.Get(s).Cast(tensor.Float32), u.grads[i]).Cast(p.DType()))
		}
	}
}

// set writes parameter i or some of its state, if that parameter moves.
func (u *update) set(i int, v *tensor.Variable, value *tensor.Tensor) {
	if u.moves != nil {
		value = tensor.Where(u.moves.Select(0, i), value, v.Get(u.scope))
	}
	v.Set(u.scope, value)
}

// A rule returns the new value of parameter i, from its value and its gradient,
// and sets its state.
type rule func(i int, w, g *tensor.Tensor) *tensor.Tensor

func (u *update) sgd(rate *tensor.Tensor) rule {
	c := u.settings
	return func(i int, w, g *tensor.Tensor) *tensor.Tensor {
		if u.decays[i] {
			g = g.Add(w.Scale(c.decay))
		}
		direction := g
		if u.Momenta != nil {
			direction = u.Momenta[i].Get(u.scope).Scale(c.momentum).Add(g)
			u.set(i, u.Momenta[i], direction)
		}
		if c.nesterov {
			direction = g.Add(direction.Scale(c.momentum))
		}
		return w.Sub(direction.Mul(rate))
	}
}

func (u *update) adamW(rate *tensor.Tensor) rule {
	s, c := u.scope, u.settings
	moves := u.moves
	if moves == nil {
		moves = u.present()
	}
	ages := u.Ages.Get(s).Add(moves.Cast(tensor.Int32))
	u.Ages.Set(s, ages)

	// 1 − βᵗ would lose most of its digits while βᵗ is near 1.
	correction := func(beta float64) *tensor.Tensor {
		return ages.Cast(tensor.Float32).Scale(math.Log(beta)).Expm1().Neg()
	}
	// The corrections of both moments fold into two numbers for each parameter.
	root := correction(c.beta2).Sqrt()
	sizes, floors := rate.Mul(root).Div(correction(c.momentum)), root.Scale(c.epsilon)
	kept := rate.Scale(-c.decay).AddScalar(1)

	return func(i int, w, g *tensor.Tensor) *tensor.Tensor {
		m := u.Momenta[i].Get(s).Scale(c.momentum).Add(g.Scale(1 - c.momentum))
		v := u.Squares[i].Get(s).Scale(c.beta2).Add(g.Square().Scale(1 - c.beta2))
		u.set(i, u.Momenta[i], m)
		u.set(i, u.Squares[i], v)
		if u.decays[i] {
			w = w.Mul(kept)
		}
		return w.Sub(m.Mul(sizes.Select(0, i)).Div(v.Sqrt().Add(floors.Select(0, i))))
	}
}
