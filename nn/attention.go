package nn

import (
	"math"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/tensor"
)

// AttentionOption is a setting of [Attention]. One that is given a nil tensor
// does nothing.
type AttentionOption func(*attentionOptions)

type attentionOptions struct {
	causal, halfProducts                      bool
	scale, softCap                            *float64
	window                                    *int
	mask, bias, keyLength, queryOffset, pages *tensor.Tensor
	dropout                                   attentionDropout
}

// Causal lets query i see only the keys up to position i, plus any [QueryOffset].
func Causal() AttentionOption { return func(o *attentionOptions) { o.causal = true } }

// SlidingWindow lets a query see only the keys that are fewer than n positions
// from its own. With [Causal] those are the last n, its own included. The work
// done follows n, not the number of keys.
func SlidingWindow(n int) AttentionOption { return func(o *attentionOptions) { o.window = &n } }

// Mask lets a query see only the keys where a bool tensor is true. It
// broadcasts to [batch, heads, queries, keys].
func Mask(visible *tensor.Tensor) AttentionOption {
	return func(o *attentionOptions) { o.mask = visible }
}

// ScoreBias adds floats to the scaled scores. It broadcasts as a [Mask] does,
// and may be trained. Where it is −Inf, the key is not seen.
//
// Give it size 1 along the axes where it repeats: its gradient has its shape.
// ALiBi, for one, is each head's slope times the key's position, [heads, 1, keys].
func ScoreBias(bias *tensor.Tensor) AttentionOption {
	return func(o *attentionOptions) { o.bias = bias }
}

// ScoreScale sets what the products of queries and keys are multiplied by. The
// default is 1/√width.
func ScoreScale(c float64) AttentionOption { return func(o *attentionOptions) { o.scale = &c } }

// SoftCap bounds each scaled score x by c, as c·tanh(x/c), before any [ScoreBias] is added.
func SoftCap(c float64) AttentionOption { return func(o *attentionOptions) { o.softCap = &c } }

// KeyLength uses only the first n keys, where n is one integer or one for each
// sequence of the batch. The work done follows n, so one plan serves a KV cache
// however full it is. A length beyond the keys is an error.
func KeyLength(n *tensor.Tensor) AttentionOption {
	return func(o *attentionOptions) { o.keyLength = n }
}

// QueryOffset tells [Causal] and [SlidingWindow] the position of the first query among
// the keys: one integer, or one for each sequence of the batch. The default is 0.
func QueryOffset(n *tensor.Tensor) AttentionOption {
	return func(o *attentionOptions) { o.queryOffset = n }
}

// PageTable reads keys and values from a paged KV cache. They are then pools,
// [pages, key heads, page size, width], and the table, integers [batch, n], lists
// the pages that hold each sequence's n × (page size) keys. Sequences may share pages.
// Entries past a sequence's [KeyLength] are ignored; any other outside the pool is an error.
func PageTable(table *tensor.Tensor) AttentionOption {
	return func(o *attentionOptions) { o.pages = table }
}

// Float16Products lets attention over float16 keys and values, such as a KV cache's, use a
// GPU's matrix units. Those round the queries and the weights to float16, scaled so that
// nothing overflows. It changes nothing on other devices, or for keys of another type.
func Float16Products() AttentionOption { return func(o *attentionOptions) { o.halfProducts = true } }

// Attention returns softmax(q · kᵀ / √width) · v. It is flash attention: neither it
// nor its gradient holds the scores in memory. Its operands and its result are
//
//	q       [batch, heads, queries, width]
//	k       [batch, key heads, keys, width]
//	v       [batch, key heads, keys, value width]
//	result  [batch, heads, queries, value width]
//
// Each key head serves heads/(key heads) consecutive query heads. The result is
// laid out so that Transpose(1, 2), which joining the heads needs, costs nothing.
//
// The arithmetic is float32, and the result has q's type. The keys and values may
// have another float type, such as a float16 KV cache's, and are read as they are stored.
// Under engine.MixedPrecision, q, k and v are rounded to float16, as a matmul's operands are.
//
// A query that sees no key gives zeros. A key that no query sees has no effect,
// even if it or its value is NaN.
func Attention(q, k, v *tensor.Tensor, opts ...AttentionOption) *tensor.Tensor {
	settings := configured(attentionOptions{}, opts)
	o := begin("Attention", q, k, v)
	o.checkHeads(settings.pages != nil)
	// The settings' tensors may be all that ties the result to a scope.
	operands := []*tensor.Tensor{q, k, v}
	for _, t := range []*tensor.Tensor{settings.mask, settings.bias, settings.keyLength, settings.queryOffset, settings.pages} {
		if t != nil {
			operands = append(operands, t)
		}
	}
	o = begin("Attention", operands...)
	args, dropout := o.attentionArgs(settings), settings.dropout
	if o.dropoutRate(dropout.rate); dropout.rate > 0 && dropout.s.Training() && args.Q.Len() > 0 && args.Keys() > 0 {
		return dropout.attend(o, args).Cast(q.DType())
	}
	out, _ := ir.NewAttention(args)
	y := o.end(out).Cast(q.DType()).Transpose(1, 2)
	if dropout.rate > 0 {
		y = evaluated(dropout.s, "AttentionDropout", y)
	}
	return y
}

// checkHeads checks that the operands are queries, keys and values that go together.
func (o op) checkHeads(paged bool) {
	o.Floats(o.In[0])
	o.Floats(o.In[1:]...)
	q, k, v := o.In[0].Shape, o.In[1].Shape, o.In[2].Shape
	switch {
	case len(q) != 4 || len(k) != 4 || len(v) != 4:
		o.Failf("the queries, keys and values must each be [batch, heads, length, width]")
	case q[0] != k[0] && !paged || q[3] != k[3]:
		o.Failf("the queries and the keys must have the same batch and width")
	case !k[:3].Equal(v[:3]):
		o.Failf("the keys and the values may differ only in width")
	case k[1] == 0 || q[1]%k[1] != 0:
		o.Failf("%d query heads cannot share %d key heads equally", q[1], k[1])
	}
}

func (o op) attentionArgs(settings attentionOptions) ir.AttentionArgs {
	q := o.In[0].Cast(ir.Float32)
	args := ir.AttentionArgs{Q: q, K: o.In[1], V: o.In[2], Causal: settings.causal}
	if o.Body().HalfMatMuls() {
		args.Precision = ir.HalfAttention
	} else if settings.halfProducts {
		args.Precision = ir.HalfCacheAttention
	}
	o.setNumbers(&args, settings)
	node := func(t *tensor.Tensor) *ir.Node { return begin("Attention", t).In[0] }
	if settings.pages != nil {
		args.Pages = node(settings.pages)
		o.checkPageTable(args)
	}

	batch, scores := ir.Shape{q.Shape[0]}, args.Scores()
	args.KeyLen, args.QueryOffset = ir.NewConst(ir.Int32, batch, ir.Scalar(args.Keys())), ir.NewConst(ir.Int32, batch, 0)
	perSequence := func(what string, t *tensor.Tensor) *ir.Node {
		n := node(t)
		if !n.DType.IsInt() || n.Len() != 1 && !n.Shape.Equal(batch) {
			o.Failf("the %s is %v%v; it must be one integer, or one for each of the %d sequences", what, n.DType, n.Shape, batch[0])
		}
		return n.Reshape(n.Len())
	}
	if settings.keyLength != nil {
		args.KeyLen = o.Index(perSequence("key length", settings.keyLength), "key length", args.Keys()+1).Broadcast(batch)
	}
	if settings.queryOffset != nil {
		args.QueryOffset = perSequence("query offset", settings.queryOffset).Cast(ir.Int32).Broadcast(batch)
	}
	if settings.pages != nil {
		args.Pages = o.Index(pagesInUse(args), "page", args.K.Shape[0])
	}
	if mask := settings.mask; mask != nil {
		if mask.DType() != tensor.Bool {
			o.Failf("the mask is %v; it must be bool, true where a key is seen, and ScoreBias adds floats", mask.DType())
		}
		args.Mask = o.Expand(node(mask), scores)
	}
	if bias := settings.bias; bias != nil {
		if !bias.DType().IsFloat() {
			o.Failf("the bias is %v; it must be a float, and Mask takes bools", bias.DType())
		}
		n := node(bias)
		o.Expand(n, scores) // only to check it: the kernels repeat it themselves
		args.Bias = n.Reshape(append(slices.Repeat([]int{1}, len(scores)-len(n.Shape)), n.Shape...)...)
	}
	return args
}

// setNumbers sets the scale, the soft cap and the window.
func (o op) setNumbers(args *ir.AttentionArgs, settings attentionOptions) {
	args.Scale = float32(1 / math.Sqrt(float64(max(args.Q.Shape[3], 1))))
	if settings.scale != nil {
		args.Scale = float32(*settings.scale)
	}
	if c := settings.softCap; c != nil {
		if !(*c >= 1e-30 && *c <= 1e30) {
			o.Failf("the soft cap is %v; it must be from 1e-30 to 1e30, so leave SoftCap out to have none", *c)
		}
		args.SoftCap = float32(*c)
	}
	if n := settings.window; n != nil {
		if *n < 1 {
			o.Failf("the window is %d; it must be at least 1, so leave SlidingWindow out to have none", *n)
		}
		args.Window = min(*n, ir.MaxWindow)
	}
}

func (o op) checkPageTable(a ir.AttentionArgs) {
	table, batch := a.Pages, a.Q.Shape[0]
	switch {
	case !table.DType.IsInt() || len(table.Shape) != 2 || table.Shape[0] != batch:
		o.Failf("the page table is %v%v; it must be integers, with a row for each of the %d sequences", table.DType, table.Shape, batch)
	case a.K.Shape[0] == 0:
		o.Failf("the pools of keys and values have no pages")
	case !a.K.Shape.With(0, table.Len()).Possible() || !a.V.Shape.With(0, table.Len()).Possible():
		o.Failf("the page table %v lists more than %d elements of keys or values; use a smaller batch, or fewer columns", table.Shape, ir.MaxElements)
	}
}

// pagesInUse returns the page table with zeros past each sequence's length.
func pagesInUse(a ir.AttentionArgs) *ir.Node {
	shape := a.Pages.Shape
	firstKey := ir.Apply(ir.Mul, ir.Coordinate(shape, 1), ir.NewConst(ir.Int32, shape, ir.Scalar(a.K.Shape[2])))
	return ir.Apply(ir.Where, ir.Apply(ir.Less, firstKey, a.KeyLen.Reshape(shape[0], 1).Broadcast(shape)), a.Pages, a.Pages.Like(0))
}
