package ir

import (
	"math"
	"slices"
)

// AttentionArgs is the operands and settings of an Attention node. What they
// mean is on kernel.AttentionSpec.
type AttentionArgs struct {
	Q, K, V             *Node // Float32 [batch, heads, length, width]
	KeyLen, QueryOffset *Node // Int32 [batch]
	Mask                *Node // Bool [batch, heads, queries, keys], or nil
	Scale               float32
	Causal              bool
}

// NewAttention returns the results of an Attention node: the output, and the
// log-sum-exp of each query's scores, [batch, heads, queries].
//
// The output is [batch, queries, heads, width], as is each gradient of
// [NewAttentionGrad], because that is the layout the next layer wants.
func NewAttention(a AttentionArgs) (out, logSumExp *Node) {
	return a.node(Attention).AttentionResults()
}

// AttentionResults returns new nodes for the results of an Attention node.
func (n *Node) AttentionResults() (out, logSumExp *Node) {
	shapes := n.resultShapes()
	return n.Result(0, Float32, shapes[0]), n.Result(1, Float32, shapes[1])
}

// resultShapes returns the shape of each result of an Attention or AttentionGrad node.
func (n *Node) resultShapes() []Shape {
	q, k, v := n.In[0].Shape, n.In[1].Shape, n.In[2].Shape
	if n.Op == Attention {
		return []Shape{{q[0], q[2], q[1], v[3]}, q[:3:3]}
	}
	return []Shape{{q[0], q[2], q[1], q[3]}, {k[0], k[2], k[1], k[3]}, {v[0], v[2], v[1], v[3]}}
}

// validAttention reports whether the operands of an Attention or AttentionGrad
// node, which has the right number of them, go together.
func (n *Node) validAttention() bool {
	a := n.AttentionArgs()
	if len(n.Shape) != 0 || len(a.Q.Shape) != 4 || len(a.V.Shape) != 4 {
		return false
	}
	batch, heads, queries, width := a.Q.Shape[0], a.Q.Shape[1], a.Q.Shape[2], a.Q.Shape[3]
	keyHeads, keys, valueWidth := a.V.Shape[1], a.V.Shape[2], a.V.Shape[3]
	is := func(x *Node, dt DType, shape ...int) bool { return x.DType == dt && x.Shape.Equal(shape) }
	out := Shape{batch, queries, heads, valueWidth}
	if last := n.In[len(n.In)-3:]; n.Op == AttentionGrad &&
		(!is(last[0], Float32, out...) || !is(last[1], Float32, batch, heads, queries) || !is(last[2], Float32, out...)) {
		return false
	}
	return keyHeads > 0 && heads%keyHeads == 0 && out.Possible() && a.Q.DType == Float32 &&
		is(a.K, Float32, batch, keyHeads, keys, width) && is(a.V, Float32, batch, keyHeads, keys, valueWidth) &&
		is(a.KeyLen, Int32, batch) && is(a.QueryOffset, Int32, batch) &&
		(a.Mask == nil || is(a.Mask, Bool, batch, heads, queries, keys))
}

// NewAttentionGrad returns the gradients of Q, K and V, as the results of an
// AttentionGrad node. Its last operands are the results of [NewAttention], and
// the gradient of the first of them.
func NewAttentionGrad(a AttentionArgs, out, logSumExp, dOut *Node) []*Node {
	n := a.node(AttentionGrad, out, logSumExp, dOut)
	grads := make([]*Node, 3)
	for i, shape := range n.resultShapes() {
		grads[i] = n.Result(i, Float32, shape)
	}
	return grads
}

func (a AttentionArgs) node(op Op, more ...*Node) *Node {
	in := []*Node{a.Q, a.K, a.V, a.KeyLen, a.QueryOffset}
	if a.Mask != nil {
		in = append(in, a.Mask)
	}
	n := New(op, Float32, nil, slices.Concat(in, more), Flag(a.Causal), Flag(a.Mask != nil))
	n.Value = FloatScalar(a.Scale)
	return n
}

// AttentionArgs returns what an Attention or AttentionGrad node was made from.
func (n *Node) AttentionArgs() AttentionArgs {
	a := AttentionArgs{
		Q: n.In[0], K: n.In[1], V: n.In[2], KeyLen: n.In[3], QueryOffset: n.In[4],
		Scale: n.Value.Float(), Causal: n.Ints[0] == 1,
	}
	if n.Ints[1] == 1 {
		a.Mask = n.In[5]
	}
	return a
}

// Expand returns the results of an Attention or AttentionGrad node, computed
// by primitives. It is the definition of both.
func (n *Node) Expand() []*Node {
	a := n.AttentionArgs()
	b, h, t := a.Q.Shape[0], a.Q.Shape[1], a.Q.Shape[2]
	hk, s := a.K.Shape[1], a.K.Shape[2]
	scores := Shape{b, h, t, s}
	// The query heads that share a key head become rows of one matrix.
	grouped := func(x *Node) *Node { return x.Reshape(b, hk, h/hk*t, x.Shape[3]) }
	byHead := func(x *Node) *Node { return x.Reshape(b, h, t, x.Shape[3]) }

	visible := a.visible(scores)
	k, v := a.blankUnseen(a.K, visible), a.blankUnseen(a.V, visible)
	scale := NewConst(Float32, scores, n.Value)
	logits := Apply(Mul, byHead(grouped(a.Q).MatMul(k.Swap(2, 3))), scale)
	p, logSumExp := softmaxOrZeros(Apply(Where, visible, logits, logits.Like(math.Inf(-1))))
	if n.Op == Attention {
		return []*Node{byHead(grouped(p).MatMul(v)).Swap(1, 2), logSumExp.Reshape(b, h, t)}
	}

	dOut := grouped(n.In[len(n.In)-1].Swap(1, 2))
	dp := byHead(dOut.MatMul(v.Swap(2, 3)))
	mean := Apply(Mul, p, dp).Reduce(ReduceSum, 3).Broadcast(scores)
	ds := grouped(Apply(Mul, Apply(Mul, p, Apply(Sub, dp, mean)), scale))
	return []*Node{
		byHead(ds.MatMul(k)).Swap(1, 2),
		ds.Swap(2, 3).MatMul(grouped(a.Q)).Swap(1, 2),
		grouped(p).Swap(2, 3).MatMul(dOut).Swap(1, 2),
	}
}

// visible returns which keys each query sees.
func (a AttentionArgs) visible(scores Shape) *Node {
	perBatch := func(x *Node) *Node { return x.Reshape(scores[0], 1, 1, 1).Broadcast(scores) }
	key := Coordinate(scores, 3)
	visible := NewConst(Bool, scores, 1)
	if !a.allKeys() {
		visible = Apply(Less, key, perBatch(a.KeyLen))
	}
	if a.Causal {
		ahead := Apply(Sub, key, Coordinate(scores, 2))
		visible = Apply(And, visible, Apply(LessEqual, ahead, perBatch(a.QueryOffset)))
	}
	if a.Mask != nil {
		visible = Apply(And, visible, a.Mask)
	}
	return visible
}

func (a AttentionArgs) allKeys() bool {
	return a.KeyLen.Op == Const && int(a.KeyLen.Value) >= a.K.Shape[2]
}

// blankUnseen zeroes the keys or values that no query sees, so that a NaN
// there, as in an unwritten cache slot, is never multiplied.
func (a AttentionArgs) blankUnseen(x, visible *Node) *Node {
	b, hk, s := x.Shape[0], x.Shape[1], x.Shape[2]
	h, t := visible.Shape[1], visible.Shape[2]
	lastSeesAll := !a.Causal || a.QueryOffset.Op == Const && int(a.QueryOffset.Value)+t >= s
	if h*t == 0 || a.Mask == nil && a.allKeys() && lastSeesAll {
		return x
	}
	seen := visible.Cast(Int32).Reshape(b, hk, h/hk*t, s).Reduce(ReduceMax, 2).Cast(Bool)
	return Apply(Where, seen.Reshape(b, hk, s, 1).Broadcast(x.Shape), x, x.Like(0))
}

// softmaxOrZeros is softmax along the last of four axes, except that a row of
// −Inf gives zeros.
func softmaxOrZeros(x *Node) (p, logSumExp *Node) {
	top := x.Reduce(ReduceMax, 3).Mark(Stop)
	empty := Apply(Equal, top, top.Like(math.Inf(-1)))
	e := Apply(Exp, Apply(Sub, x, Apply(Where, empty, top.Like(0), top).Broadcast(x.Shape)))
	sum := Apply(Where, empty, top.Like(1), e.Reduce(ReduceSum, 3))
	return Apply(Div, e, sum.Broadcast(x.Shape)), Apply(Add, top, Apply(Log, sum))
}
