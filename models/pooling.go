package models

import (
	"math"

	"github.com/reprise/reprise/tensor"
)

// A pooler maps the tokens of each text to one vector: [batch, width].
type pooler func(r realTokens) *tensor.Tensor

// realTokens is the vectors of some texts' tokens, and tells those from padding.
type realTokens struct {
	position *tensor.Tensor // float32 [length, 1], from 1
	count    *tensor.Tensor // float32 [batch, 1, 1], at least 1

	// A packed batch can sum its tokens without laying them out in rows, so each is made only if it is needed.
	rows  func() *tensor.Tensor // [batch, length, width]
	total func() *tensor.Tensor // their sum along the length
}

func (r realTokens) padding() *tensor.Tensor { return r.position.Greater(r.count) }

// sum adds along the length, without the padding.
func (r realTokens) sum(x *tensor.Tensor) *tensor.Tensor { return x.MaskedFill(r.padding(), 0).Sum(1) }

// poolings has each mode's name in pooling_mode, and in its older pooling_mode_* flag.
// If several flags are set, their results are concatenated in this order.
var poolings = []struct {
	mode, flag string
	pool       pooler
}{
	{"cls", "cls_token", func(r realTokens) *tensor.Tensor { return r.rows().Select(1, 0) }},
	{"max", "max_tokens", func(r realTokens) *tensor.Tensor {
		return r.rows().MaskedFill(r.padding(), math.Inf(-1)).Max(1)
	}},
	{"mean", "mean_tokens", func(r realTokens) *tensor.Tensor {
		return r.total().Div(r.count.Squeeze(1))
	}},
	{"mean_sqrt_len_tokens", "mean_sqrt_len_tokens", func(r realTokens) *tensor.Tensor {
		return r.total().Div(r.count.Squeeze(1).Sqrt())
	}},
	{"weightedmean", "weightedmean_tokens", func(r realTokens) *tensor.Tensor {
		n := r.count.Squeeze(1)
		return r.sum(r.rows().Mul(r.position)).Div(n.Mul(n.AddScalar(1)).Scale(0.5))
	}},
	{"lasttoken", "lasttoken", func(r realTokens) *tensor.Tensor {
		return r.rows().MaskedFill(r.position.NotEqual(r.count), 0).Sum(1)
	}},
}

func newRealTokens(length int, lengths *tensor.Tensor) realTokens {
	return realTokens{
		position: tensor.Arange(length).AddScalar(1).Cast(tensor.Float32).Unsqueeze(1),
		count:    lengths.Cast(tensor.Float32).Clamp(1, math.Inf(1)).Reshape(-1, 1, 1),
	}
}

// pool takes padded rows.
func (c *sentenceConfig) pool(tokens, lengths *tensor.Tensor) *tensor.Tensor {
	r := newRealTokens(tokens.Dim(1), lengths)
	r.total = func() *tensor.Tensor { return r.sum(tokens) }
	r.rows = func() *tensor.Tensor { return tokens }
	return c.applyPoolers(r)
}

// poolPacked takes [tokens, width].
func (c *sentenceConfig) poolPacked(tokens *tensor.Tensor, b packedBatch, longest int) *tensor.Tensor {
	r := newRealTokens(longest, b.Lengths)
	r.total = func() *tensor.Tensor { return b.sums(tokens) }
	r.rows = func() *tensor.Tensor { return tokens.Take(0, b.tokensFrom(b.Starts, longest)) }
	return c.applyPoolers(r)
}

func (c *sentenceConfig) applyPoolers(r realTokens) *tensor.Tensor {
	var parts []*tensor.Tensor
	for _, pool := range c.poolers {
		parts = append(parts, pool(r))
	}
	x := tensor.Concat(1, parts...)
	if c.normalize {
		x = x.Div(x.NormKeep(1).Clamp(1e-12, math.Inf(1)))
	}
	return x
}
