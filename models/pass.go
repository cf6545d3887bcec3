package models

import (
	"fmt"
	"slices"

	"github.com/reprise/reprise/checkpoint"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// Pass is one call of a [Decoder]'s Forward. It has all that differs between
// training, prefill and decode, so an architecture is written once for all three.
type Pass struct {
	forwardOptions
	cache  kvCache
	length int            // of each row of tokens
	last   *tensor.Tensor // in generation, the index of the one token whose logits are wanted; else nil

	sizes    DecoderSizes
	attended int // the calls of Attend so far, and so the next one's layer in the cache
}

// run returns a decoder's result for ids.
func (p *Pass) run(s *tensor.Scope, d Decoder, ids *tensor.Tensor) *tensor.Tensor {
	p.sizes, p.length = d.Sizes(), ids.Dim(1)
	hidden := d.Forward(s, ids, p)
	if p.attended != p.sizes.Layers {
		failf("Forward", "the decoder's Sizes has %d Layers, and it called Pass.Attend %d times", p.sizes.Layers, p.attended)
	}
	return p.Trim(hidden)
}

// Positions returns where each token is in its text: int32 [batch, length], or
// [1, length] if the rows are alike. In generation they do not start from 0.
func (p *Pass) Positions() *tensor.Tensor { return p.cache.positions(p.length) }

// KeyPositions returns the position of each key that [Pass.Attend] has, as int32
// [keys]. With [Pass.Positions] that makes an [nn.ScoreBias] or an [nn.Mask].
func (p *Pass) KeyPositions() *tensor.Tensor { return p.cache.keyPositions() }

// Attend is causal [nn.Attention] through the KV cache: it stores the keys and the
// values of these tokens, and lets the queries see those of earlier passes too.
// Each call in a pass is one layer of the cache.
//
// The queries are [batch, heads, length, width], and the keys and the values
// [batch, key heads, length, width]. The options are any of package nn's, but for
// those that say where the queries and the keys are, which the cache sets.
func (p *Pass) Attend(s *tensor.Scope, q, k, v *tensor.Tensor, opts ...nn.AttentionOption) *tensor.Tensor {
	if p.attended == p.sizes.Layers {
		failf("Attend", "the decoder's Sizes has %d Layers, and it calls Pass.Attend more often", p.sizes.Layers)
	}
	// This is checked in training too, or a model might train and then not generate.
	for _, x := range []*tensor.Tensor{k, v} {
		if want := []int{p.sizes.KeyHeads, p.length, p.sizes.HeadWidth}; x.Rank() != 4 || !slices.Equal(x.Shape()[1:], want) {
			failf(fmt.Sprintf("Attend %v %v", k.Shape(), v.Shape()),
				"by the decoder's Sizes, the keys and the values must each be [batch %d %d %d]", want[0], want[1], want[2])
		}
	}
	k, v, placement := p.cache.update(s, p.attended, k, v)
	p.attended++
	if k.DType() == tensor.Float16 { // a model has such a KV cache only if its matmuls may round too
		placement = append(placement, nn.Float16Products())
	}
	return nn.Attention(q, k, v, slices.Concat(opts, placement, []nn.AttentionOption{nn.Causal()})...)
}

// Block returns forward(s, x, p), for one of the decoder's blocks. Under
// [Checkpointed], that is a checkpoint region.
func (p *Pass) Block(s *tensor.Scope, x *tensor.Tensor, forward func(*tensor.Scope, *tensor.Tensor, *Pass) *tensor.Tensor) *tensor.Tensor {
	if p.checkpoints <= 0 {
		return forward(s, x, p)
	}
	p.checkpoints--
	return checkpoint.Run(s, func(s *tensor.Scope) *tensor.Tensor { return forward(s, x, p) }, p.checkpointOptions...)
}

// Trim drops the tokens of x [batch, length, width] that no longer matter. In
// prefill, after the last layer's Attend, those are all but one; otherwise none.
// A block that calls it before its feed-forward layers saves that work.
func (p *Pass) Trim(x *tensor.Tensor) *tensor.Tensor {
	if p.last == nil || p.attended < p.sizes.Layers || x.Dim(1) == 1 {
		return x
	}
	return x.SliceAt(1, p.last, 1)
}

// Normalize returns a function that applies a layer to norm.Forward(s, x), for x
// [batch, length, width]. In decode it uses [nn.RMSNorm.Before], which is faster.
func (p *Pass) Normalize(s *tensor.Scope, norm *nn.RMSNorm, x *tensor.Tensor) func(*Projection) *tensor.Tensor {
	normalized := norm.Forward(s, x)
	decode := p.last != nil && x.Dim(1) == 1 && x.DType() == tensor.Float32
	return func(layer *Projection) *tensor.Tensor {
		if !decode || layer.Adapter != nil { // an adapter need not be linear
			return layer.Forward(s, normalized)
		}
		return layer.addBias(s, norm.Before(s, x, func(x *tensor.Tensor) *tensor.Tensor { return layer.multiply(s, x) }))
	}
}

// checkIDs panics unless ids are a batch that a model can take.
func checkIDs(ids *tensor.Tensor, maxLength int) {
	if ids.Rank() != 2 || ids.Dim(1) > maxLength {
		failf(fmt.Sprintf("Forward %v", ids.Shape()), "the ids must be [batch, length], with a length of at most %d", maxLength)
	}
}

// failf panics as a wrong op does.
func failf(op, format string, args ...any) {
	panic(&tensor.Error{Op: op, Err: fmt.Errorf(format, args...)})
}
