package graph

import (
	"math"

	"github.com/reprise/reprise/graph/ir"
)

// asUnsigned takes a node whose Int64 operands are the bits of Uint64s, which have
// no wider type, and returns signed ops that give what it would of those.
func asUnsigned(n *ir.Node) *ir.Node {
	x, y := n.In[0], n.In[len(n.In)-1]
	switch n.Op {
	case ir.Abs:
		return x
	case ir.Div:
		return unsignedDiv(x, y)
	case ir.Rem:
		return ir.Apply(ir.Sub, x, ir.Apply(ir.Mul, unsignedDiv(x, y), y))
	case ir.Shr:
		shifted := ir.Apply(ir.Shr, unsignedHalf(x), ir.Apply(ir.Sub, y, y.Like(1)))
		return ir.Apply(ir.Where, ir.Apply(ir.Equal, y, y.Like(0)), x, shifted)
	case ir.Less, ir.LessEqual, ir.ArgSort, ir.TopK, ir.Max, ir.Min, ir.ReduceMax, ir.ReduceMin:
		for i, in := range n.In {
			n.In[i] = flipTop(in)
		}
		if n.DType == ir.Int64 { // the result is one of the operands' elements
			return flipTop(n)
		}
	}
	return n
}

// flipTop maps the order of unsigned integers to that of signed ones, and back.
func flipTop(x *ir.Node) *ir.Node {
	return ir.Apply(ir.Xor, x, ir.NewConst(ir.Int64, x.Shape, math.MinInt64))
}

func unsignedHalf(x *ir.Node) *ir.Node {
	return ir.Apply(ir.And, ir.Apply(ir.Shr, x, x.Like(1)), ir.NewConst(ir.Int64, x.Shape, math.MaxInt64))
}

// unsignedDiv doubles the quotient of half of x, which leaves it at most 1 short.
// A divisor whose top bit is set goes at most once, so its estimate is 0.
func unsignedDiv(x, y *ir.Node) *ir.Node {
	zero := y.Like(0)
	q := ir.Apply(ir.Shl, ir.Apply(ir.Div, unsignedHalf(x), ir.Apply(ir.Max, y, zero)), y.Like(1))
	rest := ir.Apply(ir.Sub, x, ir.Apply(ir.Mul, q, y))
	short := ir.Apply(ir.LessEqual, flipTop(y), flipTop(rest)).Cast(ir.Int64)
	return ir.Apply(ir.Where, ir.Apply(ir.Equal, y, zero), zero, ir.Apply(ir.Add, q, short))
}
