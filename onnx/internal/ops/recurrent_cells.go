package ops

import (
	"slices"

	"github.com/reprise/reprise/tensor"
)

// recurrentLayer is what the steps of an RNN, a GRU or an LSTM share. Its tensors are float32.
type recurrentLayer struct {
	*Node
	size        int
	activations [][]namedActivation // for each direction
	recurrence  *tensor.Tensor      // [directions, size, gates × size]
	resetBias   *tensor.Tensor      // what a GRU adds before its reset gate, or nil
	peepholes   []*tensor.Tensor    // of the input, output and forget gates, or nil
}

// layer also returns the bias that can be added to all the steps at once, or nil.
func (k cellKind) layer(c *Call) (l *recurrentLayer, bias *tensor.Tensor) {
	r := c.In(rnnRecurrence).Cast(tensor.Float32)
	functions, _ := c.State.([]namedActivation)
	l = &recurrentLayer{Node: c.Node, size: r.Dim(2), recurrence: r.Transpose(1, 2)}
	l.activations = slices.Collect(slices.Chunk(functions, len(k.activations)))[:r.Dim(0)]
	if p := c.Optional(rnnPeepholes); p != nil {
		l.peepholes = p.Cast(tensor.Float32).Unsqueeze(1).Chunk(2, 3)
	}
	if b := c.Optional(rnnBias); b != nil {
		halves := b.Cast(tensor.Float32).Unsqueeze(1).Chunk(2, 2)
		if c.Flag("linear_before_reset", false) {
			l.resetBias, halves[1] = l.gates(halves[1], 2, 3), l.gates(halves[1], 0, 2).Pad(2, 0, l.size)
		}
		bias = halves[0].Add(halves[1])
	}
	return l, bias
}

// gates returns the part of t's last axis from one gate to before another.
func (l *recurrentLayer) gates(t *tensor.Tensor, from, to int) *tensor.Tensor {
	return t.Slice(2, from*l.size, to*l.size)
}

// activate applies each direction's function number i.
func (l *recurrentLayer) activate(i int, x *tensor.Tensor) *tensor.Tensor {
	first, last := l.activations[0][i], l.activations[len(l.activations)-1][i]
	if first == last {
		return first.apply(x)
	}
	return tensor.Concat(0, first.apply(x.Slice(0, 0, 1)), last.apply(x.Slice(0, 1, 2)))
}

// gate is activate, after any clip.
func (l *recurrentLayer) gate(i int, x *tensor.Tensor) *tensor.Tensor {
	if limit := l.Float("clip", 0); limit > 0 {
		x = x.Clamp(-limit, limit)
	}
	return l.activate(i, x)
}

func (l *recurrentLayer) plainStep(given *tensor.Tensor, state []*tensor.Tensor) []*tensor.Tensor {
	return []*tensor.Tensor{l.gate(0, given.Add(state[0].MatMul(l.recurrence)))}
}

// gruStep's gates are the update, the reset, and the new values.
func (l *recurrentLayer) gruStep(given *tensor.Tensor, state []*tensor.Tensor) []*tensor.Tensor {
	hidden, resetsLast := state[0], l.Flag("linear_before_reset", false)
	weights := l.recurrence
	if !resetsLast {
		weights = l.gates(weights, 0, 2)
	}
	recurrent := hidden.MatMul(weights)
	gate := func(i int) *tensor.Tensor { return l.gate(0, l.gates(given, i, i+1).Add(l.gates(recurrent, i, i+1))) }
	update, reset := gate(0), gate(1)
	if resetsLast {
		recurrent = reset.Mul(plusOptional(l.gates(recurrent, 2, 3), l.resetBias))
	} else {
		recurrent = reset.Mul(hidden).MatMul(l.gates(l.recurrence, 2, 3))
	}
	fresh := l.gate(1, l.gates(given, 2, 3).Add(recurrent))
	return []*tensor.Tensor{fresh.Add(update.Mul(hidden.Sub(fresh)))}
}

// lstmStep's gates are the input, the output, the forget, and the new values.
func (l *recurrentLayer) lstmStep(given *tensor.Tensor, state []*tensor.Tensor) []*tensor.Tensor {
	sums := given.Add(state[0].MatMul(l.recurrence))
	gate := func(i int, cell *tensor.Tensor) *tensor.Tensor {
		sum := l.gates(sums, i, i+1)
		if l.peepholes != nil {
			sum = sum.Add(l.peepholes[i].Mul(cell))
		}
		return l.gate(0, sum)
	}
	input, forget := gate(0, state[1]), gate(2, state[1])
	if l.Flag("input_forget", false) {
		forget = input.Neg().AddScalar(1)
	}
	cell := forget.Mul(state[1]).Add(input.Mul(l.gate(1, l.gates(sums, 3, 4))))
	return []*tensor.Tensor{gate(1, cell).Mul(l.activate(2, cell)), cell}
}
