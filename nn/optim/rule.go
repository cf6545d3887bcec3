package optim

import (
	"math"
	"slices"

	"github.com/reprise/reprise/tensor"
)

// Rule is the arithmetic of an optimizer. [New] does the rest for it: it keeps its
// state in variables that are saved and cloned, clips and accumulates gradients,
// schedules the rate, and skips a step that overflowed.
//
// So a rule is a plain value with its settings, and holds no variables.
type Rule interface {
	// Init returns the first value of each tensor of state for a parameter. They
	// may have any type and shape, and there may be none.
	Init(param *tensor.Variable) []*tensor.Tensor

	// Update replaces p's Value and State. It is called for each parameter that
	// has a gradient.
	Update(p *Param)
}

// Param is a parameter as a [Rule] sees it, in one update.
type Param struct {
	Value, Grad *tensor.Tensor // in float32
	State       []*tensor.Tensor
	Rate        *tensor.Tensor // a float32 scalar, as scheduled
	Count       *tensor.Tensor // an int32 scalar: which of the parameter's updates this is, from 1
	Decay       float64        // its [WeightDecay]; 0 if [DecayOnly] spares it

	index int // in the optimizer's Params
	all   *allParams
}

// allParams has a number for each parameter. AdamW works on these vectors, which
// takes a few kernels in all, rather than a few for each parameter.
type allParams struct{ counts, stepSizes, epsilons *tensor.Tensor }

func zeros(param *tensor.Variable, n int) []*tensor.Tensor {
	return slices.Repeat([]*tensor.Tensor{tensor.Zeros(param.Shape()...)}, n)
}

// sgd keeps a running sum of the gradients if it has momentum. It needs no counts.
type sgd struct {
	momentum float64
	nesterov bool
}

func (r sgd) Init(param *tensor.Variable) []*tensor.Tensor {
	if r.momentum == 0 {
		return nil
	}
	return zeros(param, 1)
}

func (r sgd) Update(p *Param) {
	g := p.Grad
	if p.Decay > 0 {
		g = g.Add(p.Value.Scale(p.Decay))
	}
	direction := g
	if r.momentum > 0 {
		direction = p.State[0].Scale(r.momentum).Add(g)
		p.State[0] = direction
	}
	if r.nesterov {
		direction = g.Add(direction.Scale(r.momentum))
	}
	p.Value = p.Value.Sub(direction.Mul(p.Rate))
}

// adamW keeps running means of the gradients and of their squares.
type adamW struct{ beta1, beta2, epsilon float64 }

func (adamW) Init(param *tensor.Variable) []*tensor.Tensor { return zeros(param, 2) }

func (r adamW) Update(p *Param) {
	all := p.all
	if all.stepSizes == nil {
		// 1 − βᵗ would lose most of its digits while βᵗ is near 1.
		correction := func(beta float64) *tensor.Tensor {
			return all.counts.Cast(tensor.Float32).Scale(math.Log(beta)).Expm1().Neg()
		}
		// The bias corrections of both moments fold into two numbers for each parameter.
		root := correction(r.beta2).Sqrt()
		all.stepSizes, all.epsilons = p.Rate.Mul(root).Div(correction(r.beta1)), root.Scale(r.epsilon)
	}
	m := p.State[0].Scale(r.beta1).Add(p.Grad.Scale(1 - r.beta1))
	v := p.State[1].Scale(r.beta2).Add(p.Grad.Square().Scale(1 - r.beta2))
	p.State[0], p.State[1] = m, v
	if p.Decay > 0 {
		p.Value = p.Value.Mul(p.Rate.Scale(-p.Decay).AddScalar(1))
	}
	p.Value = p.Value.Sub(m.Mul(all.stepSizes.Select(0, p.index)).Div(v.Sqrt().Add(all.epsilons.Select(0, p.index))))
}
