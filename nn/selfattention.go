package nn

import (
	"math"
	"math/rand/v2"

	"github.com/reprise/reprise/tensor"
)

// SelfAttention is multi-head attention of a sequence to itself.
type SelfAttention struct {
	QKV   *Linear // gives all the queries, then the keys, then the values
	Out   *Linear
	Heads int
}

// NewSelfAttention returns a layer that is initialised as PyTorch's
// MultiheadAttention is. The width must be a multiple of heads.
func NewSelfAttention(rng *rand.Rand, width, heads int) *SelfAttention {
	o := begin("NewSelfAttention")
	if heads < 1 || width%heads != 0 {
		o.Failf("a width of %d does not divide into %d heads", width, heads)
	}
	layer := func(out int, bound float64) *Linear {
		return &Linear{Weight: o.uniform(rng, bound, out, width), Bias: tensor.NewParam(tensor.Zeros(out))}
	}
	xavier := math.Sqrt(6 / float64(width+3*width))
	return &SelfAttention{QKV: layer(3*width, xavier), Out: layer(width, 1/math.Sqrt(float64(width))), Heads: heads}
}

// Forward maps x [batch, length, width] to the same shape. The options are
// those of [Attention], such as [Causal].
func (a *SelfAttention) Forward(s *tensor.Scope, x *tensor.Tensor, opts ...AttentionOption) *tensor.Tensor {
	o := beginLayer("SelfAttention", x)
	switch {
	case x.Rank() != 3:
		o.Failf("the input must be [batch, length, width]")
	case a.QKV == nil || a.Out == nil:
		o.Failf("its QKV or its Out is nil; make the layer with its constructor, or load its weights first")
	}
	qkv := a.QKV.Forward(s, x)
	if a.Heads < 1 || qkv.Dim(2)%(3*a.Heads) != 0 {
		o.Failf("the %d outputs of its QKV do not divide into 3 × %d heads", qkv.Dim(2), a.Heads)
	}
	batch, length, width := x.Dim(0), x.Dim(1), qkv.Dim(2)/3
	parts := qkv.Chunk(2, 3)
	for i, part := range parts {
		parts[i] = part.Reshape(batch, length, a.Heads, width/a.Heads).Transpose(1, 2)
	}
	heads := Attention(parts[0], parts[1], parts[2], opts...)
	return a.Out.Forward(s, heads.Transpose(1, 2).Reshape(batch, length, width))
}
