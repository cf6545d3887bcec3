package nn

import (
	"math"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/tensor"
)

// AttentionOption is a setting of [Attention]. One that is given a nil tensor
// does nothing.
type AttentionOption func(*attentionOptions)

type attentionOptions struct {
	causal                             bool
	scale                              *float64
	mask, bias, keyLength, queryOffset *tensor.Tensor
}

// Causal lets query i see only the keys up to position i, plus any [QueryOffset].
func Causal() AttentionOption { return func(o *attentionOptions) { o.causal = true } }

// Mask lets a query see only the keys where a bool tensor is true. It
// broadcasts to [batch, heads, queries, keys].
func Mask(visible *tensor.Tensor) AttentionOption {
	return func(o *attentionOptions) { o.mask = visible }
}

// ScoreBias adds floats to the scaled scores. It broadcasts as a [Mask] does,
// and may be trained. With it all the scores are held in memory, so use a Mask
// for one that is only 0 and −Inf.
func ScoreBias(bias *tensor.Tensor) AttentionOption {
	return func(o *attentionOptions) { o.bias = bias }
}

// ScoreScale sets what the products of queries and keys are multiplied by. The
// default is 1/√width.
func ScoreScale(c float64) AttentionOption { return func(o *attentionOptions) { o.scale = &c } }

// KeyLength uses only the first n keys, where n is one integer or one for each
// sequence of the batch. The work done follows n, so one plan serves a cache
// however full it is. A length beyond the keys is an error.
func KeyLength(n *tensor.Tensor) AttentionOption {
	return func(o *attentionOptions) { o.keyLength = n }
}

// QueryOffset tells [Causal] the position of the first query among the keys: one
// integer, or one for each sequence of the batch. The default is 0.
func QueryOffset(n *tensor.Tensor) AttentionOption {
	return func(o *attentionOptions) { o.queryOffset = n }
}

// Attention returns softmax(q · kᵀ / √width) · v, without holding the scores in
// memory. Its operands and its result are
//
//	q       [batch, heads, queries, width]
//	k       [batch, key heads, keys, width]
//	v       [batch, key heads, keys, value width]
//	result  [batch, heads, queries, value width]
//
// Each key head serves heads/(key heads) consecutive query heads. The result is
// laid out so that Transpose(1, 2), which joining the heads needs, costs nothing.
//
// A query that sees no key gives zeros. A key that no query sees has no effect,
// even if it or its value is NaN.
func Attention(q, k, v *tensor.Tensor, opts ...AttentionOption) *tensor.Tensor {
	settings := configured(attentionOptions{}, opts)
	o := begin("Attention", q, k, v)
	o.checkHeads()
	// The settings' tensors may be all that ties the result to a scope.
	operands := []*tensor.Tensor{q, k, v}
	for _, t := range []*tensor.Tensor{settings.mask, settings.bias, settings.keyLength, settings.queryOffset} {
		if t != nil {
			operands = append(operands, t)
		}
	}
	o = begin("Attention", operands...)
	args := o.attentionArgs(settings)
	if settings.bias != nil {
		return o.biasedAttention(args, settings.bias).Cast(q.DType())
	}
	out, _ := ir.NewAttention(args)
	return o.end(out).Cast(q.DType()).Transpose(1, 2)
}

// checkHeads checks that the operands are queries, keys and values that go together.
func (o op) checkHeads() {
	o.Floats(o.In...)
	q, k, v := o.In[0].Shape, o.In[1].Shape, o.In[2].Shape
	switch {
	case len(q) != 4 || len(k) != 4 || len(v) != 4:
		o.Failf("the queries, keys and values must each be [batch, heads, length, width]")
	case q[0] != k[0] || q[3] != k[3]:
		o.Failf("the queries and the keys must have the same batch and width")
	case !k[:3].Equal(v[:3]):
		o.Failf("the keys and the values may differ only in width")
	case k[1] == 0 || q[1]%k[1] != 0:
		o.Failf("%d query heads cannot share %d key heads equally", q[1], k[1])
	}
}

func (o op) attentionArgs(settings attentionOptions) ir.AttentionArgs {
	q, k, v := o.In[0].Cast(ir.Float32), o.In[1].Cast(ir.Float32), o.In[2].Cast(ir.Float32)
	batch, keys := ir.Shape{q.Shape[0]}, k.Shape[2]
	args := ir.AttentionArgs{
		Q: q, K: k, V: v, Causal: settings.causal, Scale: float32(1 / math.Sqrt(float64(max(q.Shape[3], 1)))),
		KeyLen: ir.NewConst(ir.Int32, batch, ir.Scalar(keys)), QueryOffset: ir.NewConst(ir.Int32, batch, 0),
	}
	node := func(t *tensor.Tensor) *ir.Node { return begin("Attention", t).In[0] }
	perSequence := func(what string, t *tensor.Tensor) *ir.Node {
		n := node(t)
		if !n.DType.IsInt() || n.Len() != 1 && !n.Shape.Equal(batch) {
			o.Failf("the %s is %v%v; it must be one integer, or one for each of the %d sequences", what, n.DType, n.Shape, batch[0])
		}
		return n.Reshape(n.Len())
	}
	if settings.scale != nil {
		args.Scale = float32(*settings.scale)
	}
	if settings.keyLength != nil {
		args.KeyLen = o.Index(perSequence("key length", settings.keyLength), "key length", keys+1).Broadcast(batch)
	}
	if settings.queryOffset != nil {
		args.QueryOffset = perSequence("query offset", settings.queryOffset).Cast(ir.Int32).Broadcast(batch)
	}
	if mask := settings.mask; mask != nil {
		if mask.DType() != tensor.Bool {
			o.Failf("the mask is %v; it must be bool, true where a key is seen, and ScoreBias adds floats", mask.DType())
		}
		args.Mask = o.Expand(node(mask), q.Shape.With(3, keys))
	}
	return args
}

// biasedAttention is attention in primitives, since the kernels take no bias.
func (o op) biasedAttention(a ir.AttentionArgs, bias *tensor.Tensor) *tensor.Tensor {
	if !bias.DType().IsFloat() {
		o.Failf("the bias is %v; it must be a float, and Mask takes bools", bias.DType())
	}
	q, k, v := o.end(a.Q), o.end(a.K), o.end(a.V)
	batch, heads, queries, keyHeads, keys := q.Dim(0), q.Dim(1), q.Dim(2), k.Dim(1), k.Dim(2)
	bias = o.end(o.Expand(begin("Attention", bias).In[0].Cast(ir.Float32), a.Q.Shape.With(3, keys)))

	key, minusInf := tensor.Arange(keys), math.Inf(-1)
	hidden := bias.Equal(tensor.Scalar(minusInf)).Or(key.GreaterEqual(o.end(a.KeyLen).Reshape(batch, 1, 1, 1)))
	if a.Causal {
		ahead := key.Sub(tensor.Arange(queries).Unsqueeze(1))
		hidden = hidden.Or(ahead.Greater(o.end(a.QueryOffset).Reshape(batch, 1, 1, 1)))
	}
	if a.Mask != nil {
		hidden = hidden.Or(o.end(a.Mask).Not())
	}

	// The query heads that share a key head become rows of one matrix.
	grouped := func(x *tensor.Tensor) *tensor.Tensor {
		return x.Reshape(batch, keyHeads, heads/keyHeads*queries, x.Dim(3))
	}
	hidden = grouped(hidden)
	unseen, blind := hidden.All(2).Unsqueeze(3), hidden.AllKeep(3)
	scores := grouped(q).MatMul(k.MaskedFill(unseen, 0).Transpose(2, 3)).Scale(float64(a.Scale)).Add(grouped(bias))
	weights := scores.MaskedFill(hidden, minusInf).MaskedFill(blind, 0).Softmax(3).MaskedFill(blind, 0)
	return weights.MatMul(v.MaskedFill(unseen, 0)).Reshape(batch, heads, queries, v.Dim(3))
}
