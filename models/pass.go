package models

import (
	"fmt"

	"github.com/reprise/reprise/checkpoint"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// pass is all that differs between a decoder's use in training and in generation.
type pass struct {
	positions *tensor.Tensor // of the tokens: int32 [length]

	// In generation the tokens follow offset others, which are in the cache, and
	// the result is wanted for one of them alone, whose index is last.
	cache        []layerCache
	offset, last *tensor.Tensor

	checkpointed      bool
	checkpointOptions []checkpoint.Option
}

// layerCache holds one layer's keys and values, each [1, key heads, capacity, width].
type layerCache struct{ Keys, Values *tensor.Variable }

// attend is a layer's causal attention, to its own tokens and to those in the cache.
func (p pass) attend(s *tensor.Scope, layer int, q, k, v *tensor.Tensor, opts ...nn.AttentionOption) *tensor.Tensor {
	opts = append(opts, nn.Causal())
	if p.cache != nil {
		c := p.cache[layer]
		length := p.offset.AddScalar(float64(k.Dim(2)))
		k = c.Keys.Get(s).UpdateSlice(2, p.offset, k)
		v = c.Values.Get(s).UpdateSlice(2, p.offset, v)
		c.Keys.Set(s, k)
		c.Values.Set(s, v)
		opts = append(opts, nn.QueryOffset(p.offset), nn.KeyLength(length))
	}
	return nn.Attention(q, k, v, opts...)
}

// wanted returns the tokens of x [batch, length, width] that still matter after a
// layer's attention: all, unless no later layer will attend to them.
func (p pass) wanted(layer int, x *tensor.Tensor) *tensor.Tensor {
	if layer != len(p.cache)-1 || x.Dim(1) == 1 {
		return x
	}
	return x.SliceAt(1, p.last, 1)
}

// block is one layer of a decoder. It maps [batch, length, width] to the same,
// or to as many tokens as are wanted.
type block interface {
	forward(s *tensor.Scope, x *tensor.Tensor, p pass) *tensor.Tensor
	projections() []*Projection
}

// through passes x through each block in turn.
func (p pass) through(s *tensor.Scope, blocks []block, x *tensor.Tensor) *tensor.Tensor {
	for _, b := range blocks {
		forward := func(s *tensor.Scope) *tensor.Tensor { return b.forward(s, x, p) }
		if p.checkpointed {
			x = checkpoint.Run(s, forward, p.checkpointOptions...)
		} else {
			x = forward(s)
		}
	}
	return x
}

// checkIDs panics, as a wrong op does, unless ids are a batch that a model can take.
func checkIDs(ids *tensor.Tensor, maxLength int) {
	if ids.Rank() != 2 || ids.Dim(1) > maxLength {
		panic(&tensor.Error{
			Op:  fmt.Sprintf("Forward %v", ids.Shape()),
			Err: fmt.Errorf("the ids must be [batch, length], with a length of at most %d", maxLength),
		})
	}
}
