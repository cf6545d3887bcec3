package ops

import (
	"math"

	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

func init() {
	row := func(since, inputs int) Row {
		return Row{
			Name: "Attention", Since: since, Inputs: inputs, Outputs: 4, Check: checkAttention, Multi: standardAttention,
			Attrs: Attrs{
				"is_causal": Int, "kv_num_heads": Int, "q_num_heads": Int, "qk_matmul_output_mode": Int,
				"scale": Float, "softcap": Float, "softmax_precision": Int,
			},
		}
	}
	register(row(23, 6), row(24, 7))
}

// attending is what the attention ops come down to. Its tensors are as nn.Attention's, and all but q, k and v may be nil.
type attending struct {
	q, k, v           *tensor.Tensor
	mask, bias        *tensor.Tensor
	keyLength, offset *tensor.Tensor // int32, one for each sequence or one for all
	causal            bool
	window            int     // 0 for none; only if causal
	scale, softCap    float64 // a cap of 0 is none
}

// newAttending takes the scale and the soft cap from a node's attributes.
func newAttending(c *Call, q, k, v *tensor.Tensor) *attending {
	a := &attending{q: q, k: k, v: v, scale: c.Float("scale", 0), softCap: max(c.Float("softcap", 0), 0)}
	if !c.Has("scale") || a.scale == 0 && c.Domain == Microsoft {
		a.scale = 1 / math.Sqrt(float64(max(q.Dim(-1), 1)))
	}
	return a
}

// flash returns the result, [batch, heads, queries, width], without holding the scores.
func (a *attending) flash() *tensor.Tensor {
	opts := []nn.AttentionOption{
		nn.ScoreScale(a.scale), nn.Mask(a.mask), nn.ScoreBias(a.bias), nn.KeyLength(a.keyLength), nn.QueryOffset(a.offset),
	}
	if a.causal {
		opts = append(opts, nn.Causal())
	}
	if a.window > 0 {
		opts = append(opts, nn.SlidingWindow(a.window))
	}
	if a.softCap > 0 {
		opts = append(opts, nn.SoftCap(a.softCap))
	}
	return nn.Attention(a.q, a.k, a.v, opts...)
}

// The methods that follow spell attention out in float32, for what flash cannot give.

// forEachQueryHead repeats the heads of keys or values.
func (a *attending) forEachQueryHead(t *tensor.Tensor) *tensor.Tensor {
	return t.Cast(tensor.Float32).Repeat(1, a.q.Dim(1)/max(t.Dim(1), 1))
}

func (a *attending) scores() *tensor.Tensor {
	return a.q.Cast(tensor.Float32).MatMul(a.forEachQueryHead(a.k).Transpose(2, 3)).Scale(a.scale)
}

func (a *attending) capped(scores *tensor.Tensor) *tensor.Tensor {
	if a.softCap == 0 {
		return scores
	}
	return scores.DivScalar(a.softCap).Tanh().Scale(a.softCap)
}

// masked adds the bias, and puts −Inf where a key is not seen.
func (a *attending) masked(scores *tensor.Tensor) *tensor.Tensor {
	shape := scores.Shape()
	scores = plusOptional(scores, a.bias)
	hide := func(where *tensor.Tensor) { scores = scores.MaskedFill(where, math.Inf(-1)) }
	keys, queries := tensor.Arange(a.k.Dim(2)), tensor.Arange(a.q.Dim(2)).Unsqueeze(1)
	if a.offset != nil {
		queries = queries.Add(alongAxis(a.offset, 0, 4))
	}
	if a.mask != nil {
		hide(a.mask.Not())
	}
	if a.keyLength != nil {
		hide(keys.GreaterEqual(alongAxis(a.keyLength, 0, 4)))
	}
	if a.causal {
		hide(keys.Greater(queries))
	}
	if a.window > 0 && a.window < a.k.Dim(2) {
		hide(keys.LessEqual(queries.AddScalar(float64(-a.window))))
	}
	return scores.BroadcastTo(shape...) // which fails if a mask was larger
}

func (a *attending) mix(weights *tensor.Tensor) *tensor.Tensor {
	return weights.MatMul(a.forEachQueryHead(a.v)).Cast(a.q.DType())
}

// attentionWeights is a softmax that gives zeros for a query that sees no key, as flash does.
func attentionWeights(scores *tensor.Tensor) *tensor.Tensor {
	blind := scores.Equal(tensor.FullLike(scores, math.Inf(-1))).AllKeep(-1)
	return scores.MaskedFill(blind, 0).Softmax(-1).MaskedFill(blind, 0)
}

// splitHeads turns [batch, length, heads × width] into [batch, heads, length, width], and leaves the latter as it is.
func splitHeads(c *Call, x *tensor.Tensor, heads int) *tensor.Tensor {
	if x.Rank() == 4 {
		return x
	}
	if x.Rank() != 3 || heads < 1 || x.Dim(2)%heads != 0 {
		c.Failf("an input of the shape %v is not [batch, length, features] for %d heads", x.Shape(), heads)
	}
	return x.Reshape(x.Dim(0), x.Dim(1), heads, x.Dim(2)/heads).Transpose(1, 2)
}

func joinHeads(x *tensor.Tensor) *tensor.Tensor { return x.Transpose(1, 2).Flatten(2) }

// follow puts past keys and values, which may both be nil, before the new ones.
func (a *attending) follow(c *Call, keys, values *tensor.Tensor) {
	if (keys == nil) != (values == nil) {
		c.Failf("it has past keys or past values, and must have both or neither")
	}
	if keys != nil {
		a.offset = tensor.Full(tensor.Int32, float64(keys.Dim(2)), 1)
		a.k, a.v = tensor.Concat(2, keys, a.k), tensor.Concat(2, values, a.v)
	}
}

func checkAttention(n *Node) {
	checkFloatAttribute(n, "softmax_precision")
	if mode := n.Int("qk_matmul_output_mode", 0); mode < 0 || mode > 3 {
		n.Refuse("qk_matmul_output_mode %d is not supported", mode)
	}
}

// setMask takes attn_mask, which is bools or a bias. The keys beyond its end are not seen.
func (a *attending) setMask(c *Call, mask *tensor.Tensor) {
	field, unseen := &a.mask, 0.0
	if mask.DType() != tensor.Bool {
		field, unseen, mask = &a.bias, math.Inf(-1), mask.Cast(tensor.Float32)
	}
	broadcasts := mask.Rank() == 0 || mask.Dim(-1) == 1 && c.Opset < 24
	if !broadcasts && mask.Dim(-1) < a.k.Dim(2) {
		mask = mask.PadWith(unseen, -1, 0, a.k.Dim(2)-mask.Dim(-1))
	}
	*field = mask
}

func standardAttention(c *Call) []Value {
	keyHeads := c.Int("kv_num_heads", 0)
	a := newAttending(c, splitHeads(c, c.In(0), c.Int("q_num_heads", 0)), splitHeads(c, c.In(1), keyHeads), splitHeads(c, c.In(2), keyHeads))
	a.follow(c, c.Optional(4), c.Optional(5))
	a.causal = c.Flag("is_causal", false)
	if lengths := c.Optional(6); lengths != nil {
		a.keyLength = checkedBelow(c, lengths, "key length", a.k.Dim(2)+1).Cast(tensor.Int32)
		if a.causal && a.offset == nil { // the queries are the cache's last tokens, as ONNX has corrected it in 1.23
			a.offset = a.keyLength.AddScalar(float64(-a.q.Dim(2)))
		}
	}
	if mask := c.Optional(3); mask != nil {
		a.setMask(c, mask)
	}

	// ONNX 1.21 caps the scores after it masks them, which lets hidden keys be seen, and has since been corrected.
	// Its order is kept only for the bias of a node that shows its scores, since that order defines them.
	var y, shown *tensor.Tensor
	if c.Wants(3) {
		stages := [4]*tensor.Tensor{a.scores()}
		stages[1] = a.masked(stages[0])
		stages[2] = a.capped(stages[1]).MaskedFill(stages[1].Equal(tensor.FullLike(stages[1], math.Inf(-1))), math.Inf(-1))
		stages[3] = attentionWeights(stages[2])
		y, shown = a.mix(stages[3]), stages[c.Int("qk_matmul_output_mode", 0)].Cast(a.q.DType())
	} else {
		y = a.flash()
	}
	if c.In(0).Rank() == 3 {
		y = joinHeads(y)
	}
	return Tensors(y, a.k, a.v, shown)
}
