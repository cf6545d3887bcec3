package graph

import (
	"math"
	"slices"

	"github.com/reprise/reprise/graph/ir"
)

// simplify applies identities that change no bit of any result. After it, no
// node that is computed is empty or has an empty operand.
func simplify(p *planner) error {
	p.rewrite(simplified)
	return nil
}

func simplified(n *ir.Node) *ir.Node {
	switch {
	case n.Op == ir.Param || n.Op == ir.Const || n.Op.Class() == ir.Tuple:
		return n
	case n.Len() == 0 || n.Op == ir.Iota && n.Len() == 1:
		return n.Like(0)
	}
	switch n.Op.Class() {
	case ir.Leaf:
		return simplifiedLeaf(n)
	case ir.Elementwise:
		return simplifiedElementwise(n)
	case ir.View:
		return simplifiedView(n)
	case ir.Reduction:
		return simplifiedReduction(n)
	case ir.Marker:
		return simplifiedMarker(n)
	}
	return simplifiedOther(n)
}

func simplifiedLeaf(n *ir.Node) *ir.Node {
	if data := n.Stored(); data != nil && n.Len() == 1 && data.Host() != nil {
		return ir.NewConst(n.DType, n.Shape, n.DType.At(data.Host(), 0))
	}
	return n
}

func isConst(n *ir.Node, v float64) bool { return n.Op == ir.Const && n.Value == n.DType.Scalar(v) }

func simplifiedElementwise(n *ir.Node) *ir.Node {
	x, y := n.In[0], n.In[len(n.In)-1]
	switch {
	case n.Op == ir.Where && (isConst(x, 1) || n.In[1] == y):
		return n.In[1]
	case n.Op == ir.Where && isConst(x, 0),
		n.Op == ir.Mul && isConst(x, 1),
		n.Op == ir.And && n.DType == ir.Bool && isConst(x, 1):
		return y
	case (n.Op == ir.Mul || n.Op == ir.Div) && isConst(y, 1),
		n.Op == ir.Sub && isConst(y, 0),
		n.Op == ir.Add && n.DType.IsInt() && isConst(y, 0):
		return x
	}
	return beforeBroadcast(n)
}

// beforeBroadcast computes n once along the axes where every operand repeats.
func beforeBroadcast(n *ir.Node) *ir.Node {
	if slices.ContainsFunc(n.In, func(in *ir.Node) bool { return in.Op != ir.Broadcast && in.Op != ir.Const }) {
		return n
	}
	shape := slices.Repeat(ir.Shape{1}, len(n.Shape))
	for _, in := range n.In {
		if in.Op == ir.Broadcast {
			for axis, size := range in.In[0].Shape {
				shape[axis] = max(shape[axis], size)
			}
		}
	}
	if shape.Equal(n.Shape) {
		return n
	}
	small := make([]*ir.Node, len(n.In))
	for i, in := range n.In {
		if in.Op == ir.Const {
			small[i] = ir.NewConst(in.DType, shape, in.Value)
		} else {
			small[i] = in.In[0].Broadcast(shape)
		}
	}
	return ir.New(n.Op, n.DType, shape, small).Broadcast(n.Shape)
}

func simplifiedView(n *ir.Node) *ir.Node {
	x := n.In[0]
	switch {
	case n.IsSeal():
		return x
	case x.Len() == 0: // padded
		return n.Like(0)
	case x.Op == ir.Const && (n.Op != ir.Pad || x.Value == 0):
		return ir.NewConst(n.DType, n.Shape, x.Value)
	case n.Op == ir.Reshape && x.Shape.Equal(n.Shape):
		return x
	case n.Op == ir.Reshape && x.Op == ir.Reshape:
		return x.In[0].Reshape(n.Shape...)
	case n.Op == ir.Broadcast && x.Op == ir.Broadcast:
		return x.In[0].Broadcast(n.Shape)
	case n.Op == ir.Permute && x.Op == ir.Permute:
		axes := make([]int, len(n.Shape))
		for i, axis := range n.Permutation() {
			axes[i] = x.Permutation()[axis]
		}
		return x.In[0].Permute(axes...)
	}
	return n
}

func simplifiedReduction(n *ir.Node) *ir.Node {
	switch x := n.In[0]; x.Len() {
	case n.Len():
		return x
	case 0:
		return n.Like(map[ir.Op]float64{ir.ReduceProd: 1, ir.ReduceMax: math.Inf(-1), ir.ReduceMin: math.Inf(1)}[n.Op])
	}
	return n
}

func simplifiedMarker(n *ir.Node) *ir.Node {
	x := n.In[0]
	switch n.Op {
	case ir.Check:
		limit := n.Limit()
		if withoutReshapes(x).Op == ir.Iota && x.Len() <= limit || x.Op == ir.Const && x.Value >= 0 && x.Value < ir.Scalar(limit) {
			return x
		}
		return n
	case ir.Recall, ir.Fence:
		if x.Op != ir.Const {
			return n
		}
	}
	return x
}

func simplifiedOther(n *ir.Node) *ir.Node {
	x, y := n.In[0], n.In[len(n.In)-1]
	switch n.Op {
	case ir.Concat:
		if x.Len() == 0 {
			return y
		}
		fallthrough
	case ir.ScatterAdd, ir.UpdateSlice:
		if y.Len() == 0 {
			return x
		}
	case ir.MatMul, ir.Gather:
		if x.Len() == 0 {
			return n.Like(0)
		}
	case ir.CumSum:
		if n.Shape[n.Axis()] == 1 {
			return x
		}
	case ir.ArgSort, ir.TopK:
		if x.Shape[n.Axis()] == 1 {
			return n.Like(0)
		}
	}
	return n
}
