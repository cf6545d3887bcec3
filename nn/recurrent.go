package nn

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/reprise/reprise/tensor"
)

// GRU is one layer of gated recurrent units, in one direction. [StackedGRU] has several, and both.
//
// It is unrolled, so a plan is for one length and grows with it, though its steps
// share their shaders. Pad batches to a few lengths, as engine.PadToBucket does.
type GRU struct {
	// Each gives the reset gates, then the update gates, then the new values.
	Input, Hidden *Linear
}

// NewGRU returns a layer whose weights and biases are uniform within ±1/√width.
func NewGRU(rng *rand.Rand, in, width int) *GRU {
	o := begin("NewGRU")
	return &GRU{Input: o.gates(rng, 3, in, width), Hidden: o.gates(rng, 3, width, width)}
}

// Forward maps x [batch, length, in] to the state after each step, [batch,
// length, width], and returns the last state [batch, width] too. The first state
// is zeros if it is nil.
//
// The integer lengths [batch], unless nil, say how much of each row is not
// padding. Past that a row's results are zeros, and its state stays as it was.
func (g *GRU) Forward(s *tensor.Scope, x, lengths, first *tensor.Tensor) (all, last *tensor.Tensor) {
	all, state := g.recurrence(x).unroll(s, x, lengths, []*tensor.Tensor{first}, false)
	return all, state[0]
}

func (g *GRU) recurrence(x *tensor.Tensor) recurrence {
	return recurrence{beginLayer("GRU", x), "GRU", g.Input, g.Hidden, 3, func(in, hidden, state []*tensor.Tensor) []*tensor.Tensor {
		reset, update := in[0].Add(hidden[0]).Sigmoid(), in[1].Add(hidden[1]).Sigmoid()
		fresh := in[2].Add(reset.Mul(hidden[2])).Tanh()
		return []*tensor.Tensor{fresh.Add(update.Mul(state[0].Sub(fresh)))}
	}}
}

// LSTM is one layer of long short-term memory, in one direction. It is unrolled as a [GRU] is.
type LSTM struct {
	// Each gives the input gates, the forget gates, the new values, then the output gates.
	Input, Hidden *Linear
}

// LSTMState is what an [LSTM] carries from step to step. The zero value stands for zeros.
type LSTMState struct {
	Hidden, Cell *tensor.Tensor // [batch, width], or for a [StackedLSTM] [layers × directions, batch, width]
}

// NewLSTM returns a layer whose weights and biases are uniform within ±1/√width.
func NewLSTM(rng *rand.Rand, in, width int) *LSTM {
	o := begin("NewLSTM")
	return &LSTM{Input: o.gates(rng, 4, in, width), Hidden: o.gates(rng, 4, width, width)}
}

// Forward is as [GRU.Forward]. Its first result has the Hidden of each step's state.
func (l *LSTM) Forward(s *tensor.Scope, x, lengths *tensor.Tensor, first LSTMState) (all *tensor.Tensor, last LSTMState) {
	all, state := l.recurrence(x).unroll(s, x, lengths, []*tensor.Tensor{first.Hidden, first.Cell}, false)
	return all, LSTMState{state[0], state[1]}
}

func (l *LSTM) recurrence(x *tensor.Tensor) recurrence {
	return recurrence{beginLayer("LSTM", x), "LSTM", l.Input, l.Hidden, 4, func(in, hidden, state []*tensor.Tensor) []*tensor.Tensor {
		gate := func(i int) *tensor.Tensor { return in[i].Add(hidden[i]) }
		cell := gate(1).Sigmoid().Mul(state[1]).Add(gate(0).Sigmoid().Mul(gate(2).Tanh()))
		return []*tensor.Tensor{gate(3).Sigmoid().Mul(cell.Tanh()), cell}
	}}
}

// gates returns a layer that gives n gates of a width.
func (o op) gates(rng *rand.Rand, n, in, width int) *Linear {
	o.sizes(n, width, in)
	bound := 1 / math.Sqrt(float64(width))
	return &Linear{Weight: o.uniform(rng, bound, n*width, in), Bias: o.uniform(rng, bound, n*width)}
}

// recurrence is what the two layers have in common.
type recurrence struct {
	op
	name          string
	input, hidden *Linear
	gates         int
	step          cell
}

// A cell returns the next state, given what the input and the hidden state add
// to each gate. A state's first tensor is the hidden one.
type cell func(in, hidden, state []*tensor.Tensor) []*tensor.Tensor

// unroll takes the steps in order, or in reverse. Padding keeps the state as it is, so in
// reverse each row starts at its own last element.
func (r recurrence) unroll(s *tensor.Scope, x, lengths *tensor.Tensor, state []*tensor.Tensor, reverse bool) (all *tensor.Tensor, last []*tensor.Tensor) {
	switch {
	case x.Rank() != 3 || x.Dim(1) == 0:
		r.Failf("the input must be [batch, length, features], with a length of at least 1")
	case r.input == nil || r.hidden == nil:
		r.Failf("its Input or its Hidden is nil; make the layer with its constructor, or load its weights first")
	}
	var past *tensor.Tensor // [batch, length, 1]
	if lengths != nil {
		past = r.padding(x, lengths)
		x = x.MaskedFill(past, 0) // a NaN there would reach the weights' gradients
	}
	in := r.input.Forward(s, x) // one matmul for all the steps
	r.start(state, in)

	results := in.Unbind(1)
	steps := slices.All(results)
	if reverse {
		steps = slices.Backward(results)
	}
	for i, given := range steps {
		next := r.step(given.Chunk(1, r.gates), r.hidden.Forward(s, state[0]).Chunk(1, r.gates), state)
		for j := 0; past != nil && j < len(next); j++ {
			next[j] = tensor.Where(past.Select(1, i), state[j], next[j])
		}
		state, results[i] = next, next[0]
	}
	if all = tensor.Stack(1, results...); past != nil {
		all = all.MaskedFill(past, 0)
	}
	return all, state
}

// padding returns the places of x that are past their row's length.
func (r recurrence) padding(x, lengths *tensor.Tensor) *tensor.Tensor {
	if lengths.Rank() != 1 || lengths.Len() != x.Dim(0) {
		r.Failf("the lengths are %v; they must be [%d], one for each row", lengths.Shape(), x.Dim(0))
	}
	o := begin(r.name, x, lengths)
	checked := o.end(o.Index(o.In[1], "length", x.Dim(1)+1))
	return tensor.Arange(x.Dim(1)).GreaterEqual(checked.Unsqueeze(1)).Unsqueeze(2)
}

// start checks a first state against the input's gates, and puts zeros in place of nil.
func (r recurrence) start(state []*tensor.Tensor, in *tensor.Tensor) {
	shape := []int{in.Dim(0), in.Dim(2) / r.gates}
	for i, t := range state {
		if t == nil {
			state[i] = tensor.Full(in.DType(), 0, shape...)
		} else if t.DType() != in.DType() || !slices.Equal(t.Shape(), shape) {
			r.Failf("the first state is %v%v; it must be %v%v", t.DType(), t.Shape(), in.DType(), shape)
		}
	}
}
