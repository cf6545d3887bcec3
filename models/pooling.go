package models

import (
	"math"

	"github.com/reprise/reprise/tensor"
)

// A pooler maps tokens [batch, length, width] to [batch, width]. Each row has
// some of them that are real, and the rest are padding.
type pooler func(tokens *tensor.Tensor, r realTokens) *tensor.Tensor

// realTokens tells tokens from padding.
type realTokens struct {
	position *tensor.Tensor // float32 [length, 1], from 1
	count    *tensor.Tensor // float32 [batch, 1, 1], at least 1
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
	{"cls", "cls_token", func(x *tensor.Tensor, _ realTokens) *tensor.Tensor { return x.Select(1, 0) }},
	{"max", "max_tokens", func(x *tensor.Tensor, r realTokens) *tensor.Tensor {
		return x.MaskedFill(r.padding(), math.Inf(-1)).Max(1)
	}},
	{"mean", "mean_tokens", func(x *tensor.Tensor, r realTokens) *tensor.Tensor {
		return r.sum(x).Div(r.count.Squeeze(1))
	}},
	{"mean_sqrt_len_tokens", "mean_sqrt_len_tokens", func(x *tensor.Tensor, r realTokens) *tensor.Tensor {
		return r.sum(x).Div(r.count.Squeeze(1).Sqrt())
	}},
	{"weightedmean", "weightedmean_tokens", func(x *tensor.Tensor, r realTokens) *tensor.Tensor {
		n := r.count.Squeeze(1)
		return r.sum(x.Mul(r.position)).Div(n.Mul(n.AddScalar(1)).Scale(0.5))
	}},
	{"lasttoken", "lasttoken", func(x *tensor.Tensor, r realTokens) *tensor.Tensor {
		return x.MaskedFill(r.position.NotEqual(r.count), 0).Sum(1)
	}},
}

func (c *sentenceConfig) pool(tokens, lengths *tensor.Tensor) *tensor.Tensor {
	r := realTokens{
		position: tensor.Arange(tokens.Dim(1)).AddScalar(1).Cast(tensor.Float32).Unsqueeze(1),
		count:    lengths.Cast(tensor.Float32).Clamp(1, math.Inf(1)).Reshape(-1, 1, 1),
	}
	var parts []*tensor.Tensor
	for _, pool := range c.poolers {
		parts = append(parts, pool(tokens, r))
	}
	x := tensor.Concat(1, parts...)
	if c.normalize {
		x = x.Div(x.NormKeep(1).Clamp(1e-12, math.Inf(1)))
	}
	return x
}
