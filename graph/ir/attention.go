package ir

import (
	"math"
	"slices"
)

// MaxWindow is the widest sliding window. Adding it to a position does not overflow.
const MaxWindow = 1 << 30

// AttentionPrecision says which operands of attention's matmuls are rounded to Float16.
// The sums and the softmax are always Float32.
type AttentionPrecision int

// The precisions. Their numbers are in exported files.
const (
	// FullAttention rounds nothing.
	FullAttention AttentionPrecision = iota

	// HalfAttention is that of mixed precision. It rounds Q, K, V and the output's
	// gradient. A device may also round the weights and their gradients.
	HalfAttention

	// HalfCacheAttention lets a device round what cannot overflow, if K and V are Float16:
	// the weights, and each query after scaling it by a power of two. Its gradient rounds nothing.
	HalfCacheAttention
)

// AttentionArgs is the operands and settings of an Attention node. What they
// mean is on kernel.AttentionSpec.
type AttentionArgs struct {
	Q *Node // [batch, heads, queries, width]: Float32, or Float16 in HalfAttention

	// K and V are floats of any type: [batch, key heads, keys, width], or with
	// Pages a pool, [pages, key heads, page size, width].
	K, V *Node

	KeyLen, QueryOffset *Node // Int32 [batch]

	// Each of these may be nil.
	Mask  *Node // Bool [batch, heads, queries, keys]
	Bias  *Node // floats in that shape, but with 1 along the axes where they repeat
	Pages *Node // Int32 [batch, pages of a sequence]

	Scale, SoftCap float32
	Causal         bool
	Window         int
	Precision      AttentionPrecision
}

// Keys returns how many keys each sequence has room for.
func (a AttentionArgs) Keys() int {
	if a.Pages != nil {
		return a.Pages.Shape[1] * a.K.Shape[2]
	}
	return a.K.Shape[2]
}

// Scores returns [batch, heads, queries, keys].
func (a AttentionArgs) Scores() Shape { return a.Q.Shape.With(3, a.Keys()) }

func (a AttentionArgs) logSumExpShape() Shape {
	if a.Bias != nil {
		return a.Q.Shape.With(3, 2)
	}
	return a.Q.Shape[:3:3]
}

// NewAttention returns the results of an Attention node: the output, and the
// log-sum-exp of each query's scores, [batch, heads, queries]. With a bias, that
// has a last axis more, of two terms: see kernel.AttentionSpec.
//
// The output is [batch, queries, heads, width], because that is the layout the
// next layer wants.
func NewAttention(a AttentionArgs) (out, logSumExp *Node) {
	results := a.node(Attention).results()
	return results[0], results[1]
}

// NewAttentionGrad returns the results of an AttentionGrad node, whose last
// operands are the results of [NewAttention], and the gradient of the first of them.
//
// Three are the Float32 gradients of each sequence's queries, keys and values,
// [batch, length, heads, width]. A bias that varies along the keys adds a fourth.
// That has the bias's shape if it varies along the queries too. If not, it is
// [batch, heads, 1, keys], and remains to be summed where the bias repeats.
func NewAttentionGrad(a AttentionArgs, out, logSumExp, dOut *Node) []*Node {
	return a.node(AttentionGrad, out, logSumExp, dOut).results()
}

// AttentionGrads returns the gradient of each operand of an Attention node, given
// that of its output. Operands that are not floats get nil.
func (n *Node) AttentionGrads(dOut *Node) []*Node {
	a, forward := n.AttentionArgs(), n.results()
	results, grads := NewAttentionGrad(a, forward[0], forward[1], dOut), make([]*Node, len(n.In))
	for i, in := range n.In[:3] {
		grads[i] = results[i].Swap(1, 2)
		if i > 0 && a.Pages != nil {
			grads[i] = a.scatterPages(grads[i], in.Shape)
		}
		grads[i] = grads[i].Cast(in.DType)
	}
	if a.Bias != nil {
		dBias := a.Bias.Like(0) // softmax ignores what is added to a whole row
		if len(results) > 3 {
			dBias = sumTo(results[3], a.Bias.Shape).Cast(a.Bias.DType)
		}
		grads[requiredOperands+Flag(a.Mask != nil)] = dBias
	}
	return grads
}

func (n *Node) results() []*Node {
	var results []*Node
	for i, shape := range n.ResultShapes() {
		results = append(results, n.Result(i, Float32, shape))
	}
	return results
}

// ResultShapes returns the shape of each result of an Attention or AttentionGrad node.
func (n *Node) ResultShapes() []Shape {
	a := n.AttentionArgs()
	q, v, keys := a.Q.Shape, a.V.Shape, a.Keys()
	if n.Op == Attention {
		return []Shape{{q[0], q[2], q[1], v[3]}, a.logSumExpShape()}
	}
	shapes := []Shape{{q[0], q[2], q[1], q[3]}, {q[0], keys, v[1], q[3]}, {q[0], keys, v[1], v[3]}}
	switch {
	case a.Bias == nil || a.Bias.Shape[3] == 1:
		return shapes
	case a.Bias.Shape[2] == 1:
		return append(shapes, Shape{q[0], q[1], 1, keys})
	}
	return append(shapes, a.Bias.Shape)
}

// A node's operands are Q, K, V, KeyLen and QueryOffset, and then those of the
// optional ones that it has.
const requiredOperands = 5

// Where a node's settings are in its Ints. If all from biasedAt or from precisionAt on
// are 0, they are left out, which is the form that earlier exported files have.
const (
	causalAt = iota
	maskedAt
	biasedAt
	pagedAt
	windowAt
	softCapAt // the bits of a float32
	precisionAt
	attentionSettings
)

func (a AttentionArgs) node(op Op, more ...*Node) *Node {
	in := []*Node{a.Q, a.K, a.V, a.KeyLen, a.QueryOffset, a.Mask, a.Bias, a.Pages}
	in = slices.DeleteFunc(in, func(n *Node) bool { return n == nil })
	settings := []int{
		causalAt: Flag(a.Causal), maskedAt: Flag(a.Mask != nil), biasedAt: Flag(a.Bias != nil), pagedAt: Flag(a.Pages != nil),
		windowAt: a.Window, softCapAt: int(math.Float32bits(a.SoftCap)), precisionAt: int(a.Precision),
	}
	if slices.Max(settings[biasedAt:]) == 0 {
		settings = settings[:biasedAt]
	} else if a.Precision == FullAttention {
		settings = settings[:precisionAt]
	}
	n := New(op, Float32, nil, slices.Concat(in, more), settings...)
	n.Value = FloatScalar(a.Scale)
	return n
}

// AttentionArgs returns what an Attention or AttentionGrad node was made from.
func (n *Node) AttentionArgs() AttentionArgs {
	var settings [attentionSettings]int
	copy(settings[:], n.Ints)
	a := AttentionArgs{
		Q: n.In[0], K: n.In[1], V: n.In[2], KeyLen: n.In[3], QueryOffset: n.In[4],
		Scale: n.Value.Float(), SoftCap: math.Float32frombits(uint32(settings[softCapAt])),
		Causal: settings[causalAt] == 1, Window: settings[windowAt], Precision: AttentionPrecision(settings[precisionAt]),
	}
	rest := n.In[requiredOperands:]
	for i, operand := range []**Node{&a.Mask, &a.Bias, &a.Pages} {
		if settings[maskedAt+i] == 1 {
			*operand, rest = rest[0], rest[1:]
		}
	}
	return a
}

// HalfAttentionOperands returns the places, among n's operands, of those that
// [HalfAttention] rounds. There are none unless n is attention in that precision.
func (n *Node) HalfAttentionOperands() []int {
	switch {
	case !n.isTuple() || n.AttentionArgs().Precision != HalfAttention:
		return nil
	case n.Op == AttentionGrad:
		return []int{0, 1, 2, len(n.In) - 1}
	}
	return []int{0, 1, 2}
}

// attentionSettled reports whether an Attention or AttentionGrad node has its
// settings in range, and as many operands as they say.
func (n *Node) attentionSettled() bool {
	if !slices.Contains([]int{biasedAt, precisionAt, attentionSettings}, len(n.Ints)) {
		return false
	}
	most := [attentionSettings]int{1, 1, 1, 1, MaxWindow, int(math.Float32bits(math.MaxFloat32)), int(HalfCacheAttention)}
	operands := requiredOperands + 3*Flag(n.Op == AttentionGrad)
	for i, setting := range n.Ints {
		if setting < 0 || setting > most[i] {
			return false
		}
		if maskedAt <= i && i <= pagedAt {
			operands += setting
		}
	}
	return len(n.In) == operands
}

// validAttention reports whether the operands of an Attention or AttentionGrad
// node, which has the right number of them, go together.
func (n *Node) validAttention() bool {
	a := n.AttentionArgs()
	if len(n.Shape) != 0 || len(a.Q.Shape) != 4 || len(a.V.Shape) != 4 || !a.K.Shape.Equal(a.V.Shape.With(3, a.Q.Shape[3])) {
		return false
	}
	batch, heads, queries, keyHeads := a.Q.Shape[0], a.Q.Shape[1], a.Q.Shape[2], a.V.Shape[1]
	if table := a.Pages; table == nil {
		if a.K.Shape[0] != batch {
			return false
		}
	} else if table.DType != Int32 || len(table.Shape) != 2 || table.Shape[0] != batch || a.K.Shape[0] == 0 ||
		!a.pagesOf(a.K.Shape).Possible() || !a.pagesOf(a.V.Shape).Possible() {
		return false
	}
	is := func(x *Node, dt DType, shape ...int) bool { return x.DType == dt && x.Shape.Equal(shape) }
	wideOrRounded := func(x *Node) bool { return x.DType == Float32 || x.DType == Float16 && a.Precision == HalfAttention }
	out := Shape{batch, queries, heads, a.V.Shape[3]}
	if last := n.In[len(n.In)-3:]; n.Op == AttentionGrad &&
		(!is(last[0], Float32, out...) || !is(last[1], Float32, a.logSumExpShape()...) || !wideOrRounded(last[2]) || !last[2].Shape.Equal(out)) {
		return false
	}
	broadcasts := func(from, to int) bool { return from == to || from == 1 }
	return keyHeads > 0 && heads%keyHeads == 0 && out.Possible() &&
		wideOrRounded(a.Q) && a.K.DType.IsFloat() && a.V.DType.IsFloat() &&
		is(a.KeyLen, Int32, batch) && is(a.QueryOffset, Int32, batch) &&
		(a.Mask == nil || is(a.Mask, Bool, a.Scores()...)) &&
		(a.Bias == nil || a.Bias.DType.IsFloat() && slices.EqualFunc(a.Bias.Shape, a.Scores(), broadcasts))
}
