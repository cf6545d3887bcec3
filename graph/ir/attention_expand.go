package ir

import "math"

// Weights returns the two operands of attention's last matmul, computed by primitives: the
// softmax of the scores, [batch, key heads, the queries of the heads that share one, keys],
// and the values, [batch, key heads, keys, width].
func (a AttentionArgs) Weights() (weights, values *Node) {
	a.Q = a.rounded(a.Q)
	logits, _, _, v := a.logits()
	p, _, _ := softmaxOrZeros(logits)
	return a.grouped(p), v
}

func (a AttentionArgs) rounded(x *Node) *Node {
	if a.Precision == HalfAttention {
		x = x.Cast(Float16)
	}
	return x.Cast(Float32)
}

// grouped makes the query heads that share a key head rows of one matrix.
func (a AttentionArgs) grouped(x *Node) *Node {
	q, hk := a.Q.Shape, a.K.Shape[1]
	return x.Reshape(q[0], hk, q[1]/hk*q[2], x.Shape[3])
}

// byHead undoes grouped.
func (a AttentionArgs) byHead(x *Node) *Node { return x.Reshape(a.Q.Shape.With(3, x.Shape[3])...) }

// logits returns what the softmax is of, given rounded queries; the slope of each logit
// by its dot product; and the keys and values as they are multiplied.
func (a AttentionArgs) logits() (logits, slope, k, v *Node) {
	scores := a.Scores()
	visible := a.visible(scores)
	k, v = a.blankUnseen(a.rounded(a.gatherPages(a.K)), visible), a.blankUnseen(a.rounded(a.gatherPages(a.V)), visible)
	products := a.byHead(a.grouped(a.Q).MatMul(k.Swap(2, 3)))
	scale := products.Like(float64(a.Scale))
	logits, slope = Apply(Mul, products, scale), scale
	if a.SoftCap > 0 {
		limit := logits.Like(float64(a.SoftCap))
		tanh := Apply(Tanh, Apply(Div, logits, limit))
		logits, slope = Apply(Mul, tanh, limit), Apply(Mul, Apply(Sub, tanh.Like(1), Apply(Mul, tanh, tanh)), scale)
	}
	if a.Bias != nil {
		logits = Apply(Add, logits, a.Bias.Cast(Float32).Broadcast(scores))
	}
	return Apply(Where, visible, logits, logits.Like(math.Inf(-1))), slope, k, v
}

// Expand returns the results of an Attention or AttentionGrad node, computed
// by primitives. It is the definition of both.
func (n *Node) Expand() []*Node {
	a := n.AttentionArgs()
	a.Q = a.rounded(a.Q)
	grouped, byHead := a.grouped, a.byHead
	logits, slope, k, v := a.logits()
	p, top, logSum := softmaxOrZeros(logits)
	if n.Op == Attention {
		return []*Node{byHead(grouped(p).MatMul(v)).Swap(1, 2), a.logSumExp(top, logSum)}
	}

	dOut := grouped(a.rounded(n.In[len(n.In)-1]).Swap(1, 2))
	dp := byHead(dOut.MatMul(v.Swap(2, 3)))
	mean := Apply(Mul, p, dp).Reduce(ReduceSum, 3).Broadcast(p.Shape)
	dLogits := Apply(Mul, p, Apply(Sub, dp, mean))
	ds := grouped(Apply(Mul, dLogits, slope))
	grads := []*Node{
		byHead(ds.MatMul(k)).Swap(1, 2),
		ds.Swap(2, 3).MatMul(grouped(a.Q)).Swap(1, 2),
		grouped(p).Swap(2, 3).MatMul(dOut).Swap(1, 2),
	}
	if shapes := n.ResultShapes(); len(shapes) > len(grads) {
		grads = append(grads, sumTo(dLogits, shapes[3]))
	}
	return grads
}

// logSumExp returns Attention's second result, given what softmaxOrZeros returns.
func (a AttentionArgs) logSumExp(top, logSum *Node) *Node {
	shape := a.logSumExpShape()
	if a.Bias == nil {
		return Apply(Add, top, logSum).Reshape(shape...)
	}
	logSum = Apply(Where, Apply(Equal, top, top.Like(math.Inf(-1))), top, logSum)
	top = Apply(Max, top, top.Like(-math.MaxFloat32))
	return Apply(Where, Coordinate(shape, 3).Cast(Bool), top.Broadcast(shape), logSum.Broadcast(shape))
}

// sumTo sums x along the axes where a shape of the same rank has 1 instead.
func sumTo(x *Node, shape Shape) *Node {
	var axes []int
	for axis, size := range shape {
		if size != x.Shape[axis] {
			axes = append(axes, axis)
		}
	}
	return x.Reduce(ReduceSum, axes...)
}

// pagesOf returns the shape of a pool's pages, listed as the page table lists them.
func (a AttentionArgs) pagesOf(pool Shape) Shape { return pool.With(0, a.Pages.Len()) }

// pageIndex returns the page table as indices into a pool's first axis.
func (a AttentionArgs) pageIndex(pool Shape) *Node {
	return a.Pages.Reshape(a.Pages.Len(), 1, 1, 1).Broadcast(a.pagesOf(pool))
}

// gatherPages returns K or V as [batch, key heads, keys, width].
func (a AttentionArgs) gatherPages(x *Node) *Node {
	if s := x.Shape; a.Pages != nil {
		batch, pages := a.Pages.Shape[0], a.Pages.Shape[1]
		x = x.Gather(0, a.pageIndex(s)).Reshape(batch, pages, s[1], s[2], s[3]).Swap(1, 2).Reshape(batch, s[1], a.Keys(), s[3])
	}
	return x
}

// scatterPages is the gradient of gatherPages. Sequences may share a page, so it adds.
func (a AttentionArgs) scatterPages(grad *Node, pool Shape) *Node {
	pages := grad.Reshape(a.Pages.Shape[0], pool[1], a.Pages.Shape[1], pool[2], pool[3]).Swap(1, 2).Reshape(a.pagesOf(pool)...)
	return NewConst(Float32, pool, 0).ScatterAdd(0, a.pageIndex(pool), pages)
}

// visible returns which keys each query sees.
func (a AttentionArgs) visible(scores Shape) *Node {
	perBatch := func(x *Node) *Node { return x.Reshape(scores[0], 1, 1, 1).Broadcast(scores) }
	key := Coordinate(scores, 3)
	visible := NewConst(Bool, scores, 1)
	only := func(where *Node) { visible = Apply(And, visible, where) }
	if !a.allKeys() {
		visible = Apply(Less, key, perBatch(a.KeyLen))
	}
	ahead, offset := Apply(Sub, key, Coordinate(scores, 2)), perBatch(a.QueryOffset)
	if a.Causal {
		only(Apply(LessEqual, ahead, offset))
	}
	if a.Window > 0 {
		window := NewConst(Int32, scores, Scalar(a.Window))
		only(Apply(Less, offset, Apply(Add, ahead, window)))
		only(Apply(Less, Apply(Sub, ahead, window), offset))
	}
	if a.Mask != nil {
		only(a.Mask)
	}
	if a.Bias != nil {
		only(Apply(Not, Apply(Equal, a.Bias, a.Bias.Like(math.Inf(-1)))).Broadcast(scores))
	}
	return visible
}

func (a AttentionArgs) allKeys() bool {
	return a.KeyLen.Op == Const && int(a.KeyLen.Value) >= a.Keys()
}

// blankUnseen zeroes the keys or values that no query sees, so that a NaN
// there, as in an unwritten cache slot, is never multiplied.
func (a AttentionArgs) blankUnseen(x, visible *Node) *Node {
	b, hk, s := x.Shape[0], x.Shape[1], x.Shape[2]
	h, t := visible.Shape[1], visible.Shape[2]
	lastSeesAll := !a.Causal || a.QueryOffset.Op == Const && int(a.QueryOffset.Value)+t >= s
	if h*t == 0 || a.Mask == nil && a.Bias == nil && a.Window == 0 && a.allKeys() && lastSeesAll {
		return x
	}
	seen := visible.Cast(Int32).Reshape(b, hk, h/hk*t, s).Reduce(ReduceMax, 2).Cast(Bool)
	return Apply(Where, seen.Reshape(b, hk, s, 1).Broadcast(x.Shape), x, x.Like(0))
}

// softmaxOrZeros is softmax along the last of four axes, except that a row of
// −Inf gives zeros. Each row's maximum and logSum add up to its log-sum-exp.
func softmaxOrZeros(x *Node) (p, top, logSum *Node) {
	top = x.Reduce(ReduceMax, 3).Mark(Stop)
	empty := Apply(Equal, top, top.Like(math.Inf(-1)))
	e := Apply(Exp, Apply(Sub, x, Apply(Where, empty, top.Like(0), top).Broadcast(x.Shape)))
	sum := Apply(Where, empty, top.Like(1), e.Reduce(ReduceSum, 3))
	return Apply(Div, e, sum.Broadcast(x.Shape)), top, Apply(Log, sum)
}
