package optim

import (
	"math"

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

	// Update replaces the Value and the State of each of params, which are those
	// with a gradient. The rate is a float32 scalar. The int32 counts say, at each
	// parameter's Index, which of its updates this is, from 1.
	Update(params []Param, rate, counts *tensor.Tensor)
}

// Param is a parameter as a [Rule] sees it.
type Param struct {
	Index       int            // in the optimizer's Params
	Value, Grad *tensor.Tensor // in float32
	State       []*tensor.Tensor
	Decay       float64 // its [WeightDecay]; 0 if [DecayOnly] spares it
}

func zeros(param *tensor.Variable, n int) (state []*tensor.Tensor) {
	for range n {
		state = append(state, tensor.Zeros(param.Shape()...))
	}
	return state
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

func (r sgd) Update(params []Param, rate, _ *tensor.Tensor) {
	for i, p := range params {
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
		params[i].Value = p.Value.Sub(direction.Mul(rate))
	}
}

// adamW keeps running means of the gradients and of their squares.
type adamW struct{ beta1, beta2, epsilon float64 }

func (adamW) Init(param *tensor.Variable) []*tensor.Tensor { return zeros(param, 2) }

func (r adamW) Update(params []Param, rate, counts *tensor.Tensor) {
	// 1 − βᵗ would lose most of its digits while βᵗ is near 1.
	correction := func(beta float64) *tensor.Tensor {
		return counts.Cast(tensor.Float32).Scale(math.Log(beta)).Expm1().Neg()
	}
	// The bias corrections of both moments fold into two numbers for each parameter.
	root := correction(r.beta2).Sqrt()
	sizes, floors := rate.Mul(root).Div(correction(r.beta1)), root.Scale(r.epsilon)

	for i, p := range params {
		m := p.State[0].Scale(r.beta1).Add(p.Grad.Scale(1 - r.beta1))
		v := p.State[1].Scale(r.beta2).Add(p.Grad.Square().Scale(1 - r.beta2))
		p.State[0], p.State[1] = m, v
		if p.Decay > 0 {
			p.Value = p.Value.Mul(rate.Scale(-p.Decay).AddScalar(1))
		}
		params[i].Value = p.Value.Sub(m.Mul(sizes.Select(0, p.Index)).Div(v.Sqrt().Add(floors.Select(0, p.Index))))
	}
}
