package nn

import (
	"math/rand/v2"
	"slices"

	"github.com/reprise/reprise/tensor"
)

// StackOption is a setting of a new [StackedGRU] or [StackedLSTM].
type StackOption func(*stackOptions)

type stackOptions struct{ bidirectional bool }

// Bidirectional gives each layer a twin that reads the sequence from its end.
func Bidirectional() StackOption { return func(o *stackOptions) { o.bidirectional = true } }

// StackedGRU is layers of [GRU], each of which reads the results of the one before.
type StackedGRU struct {
	Layers  []*GRU
	Reverse []*GRU  // one for each layer, or none
	Dropout float64 // the rate between layers
}

// NewStackedGRU returns layers as [NewGRU] does.
func NewStackedGRU(rng *rand.Rand, in, width, layers int, opts ...StackOption) *StackedGRU {
	var g StackedGRU
	g.Layers, g.Reverse = newStack("NewStackedGRU", in, width, layers, opts, func(in int) *GRU { return NewGRU(rng, in, width) })
	return &g
}

// Forward is as [GRU.Forward]. It returns the last layer's results [batch, length, directions ×
// width], the forward direction's first. The first and last states are [layers × directions,
// batch, width], with each layer's two directions together.
func (g *StackedGRU) Forward(s *tensor.Scope, x, lengths, first *tensor.Tensor) (all, last *tensor.Tensor) {
	all, state := stack[*GRU]{beginLayer("StackedGRU", x), g.Layers, g.Reverse, g.Dropout}.forward(s, x, lengths, first)
	return all, state[0]
}

// StackedLSTM is as [StackedGRU], with layers of [LSTM].
type StackedLSTM struct {
	Layers  []*LSTM
	Reverse []*LSTM // one for each layer, or none
	Dropout float64 // the rate between layers
}

// NewStackedLSTM returns layers as [NewLSTM] does.
func NewStackedLSTM(rng *rand.Rand, in, width, layers int, opts ...StackOption) *StackedLSTM {
	var l StackedLSTM
	l.Layers, l.Reverse = newStack("NewStackedLSTM", in, width, layers, opts, func(in int) *LSTM { return NewLSTM(rng, in, width) })
	return &l
}

// Forward is as [StackedGRU.Forward].
func (l *StackedLSTM) Forward(s *tensor.Scope, x, lengths *tensor.Tensor, first LSTMState) (all *tensor.Tensor, last LSTMState) {
	all, state := stack[*LSTM]{beginLayer("StackedLSTM", x), l.Layers, l.Reverse, l.Dropout}.forward(s, x, lengths, first.Hidden, first.Cell)
	return all, LSTMState{state[0], state[1]}
}

func newStack[L any](name string, in, width, count int, opts []StackOption, newLayer func(in int) L) (layers, reverse []L) {
	if count < 1 {
		begin(name).Failf("there are %d layers; there must be at least 1", count)
	}
	bidirectional := configured(stackOptions{}, opts).bidirectional
	for range count {
		layers = append(layers, newLayer(in))
		if bidirectional {
			reverse, in = append(reverse, newLayer(in)), 2*width
		} else {
			in = width
		}
	}
	return layers, reverse
}

type recurrentLayer interface {
	*GRU | *LSTM
	recurrence(x *tensor.Tensor) recurrence
}

// stack is what the two stacks have in common.
type stack[L recurrentLayer] struct {
	op
	layers, reverse []L
	dropout         float64
}

// forward takes the parts of a state, each of which may be nil.
func (k stack[L]) forward(s *tensor.Scope, x, lengths *tensor.Tensor, first ...*tensor.Tensor) (all *tensor.Tensor, last []*tensor.Tensor) {
	directions := k.directions(first)
	ends := make([][]*tensor.Tensor, len(first))
	for i := range k.layers {
		if i > 0 {
			x = Dropout(s, x, k.dropout)
		}
		results := make([]*tensor.Tensor, len(directions))
		for d, layers := range directions {
			state := make([]*tensor.Tensor, len(first))
			for j, part := range first {
				if part != nil {
					state[j] = part.Select(0, i*len(directions)+d)
				}
			}
			results[d], state = layers[i].recurrence(x).unroll(s, x, lengths, state, d == 1)
			for j, part := range state {
				ends[j] = append(ends[j], part)
			}
		}
		x = tensor.Concat(2, results...)
	}
	for _, parts := range ends {
		last = append(last, tensor.Stack(0, parts...))
	}
	return x, last
}

// directions checks the stack and its first state, and returns the layers of each direction.
func (k stack[L]) directions(first []*tensor.Tensor) [][]L {
	switch k.dropoutRate(k.dropout); {
	case len(k.layers) == 0 || slices.Contains(slices.Concat(k.layers, k.reverse), nil):
		k.Failf("it has no layers, or a nil one; make it with its constructor")
	case len(k.reverse) != 0 && len(k.reverse) != len(k.layers):
		k.Failf("it has %d Layers and %d in Reverse; give each a twin, or none", len(k.layers), len(k.reverse))
	}
	for _, part := range first {
		if n := len(k.layers) + len(k.reverse); part != nil && (part.Rank() != 3 || part.Dim(0) != n) {
			k.Failf("the first state is %v; it must be [%d, batch, width], with an entry for each layer and direction", part.Shape(), n)
		}
	}
	if len(k.reverse) == 0 {
		return [][]L{k.layers}
	}
	return [][]L{k.layers, k.reverse}
}
