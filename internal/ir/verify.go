package ir

import (
	"errors"
	"fmt"
	"slices"
)

// Verify checks that every node's type and shape follow from its operands.
func (g *Graph) Verify() error {
	params := g.ParamIndex()
	if len(params) != len(g.Params) {
		return errors.New("a node is two parameters")
	}
	for i, n := range g.Nodes() {
		if _, ok := params[n]; ok {
			continue
		}
		if fault := n.fault(); fault != "" {
			return fmt.Errorf("n%d, %v %v%v %v: %s", i, n.Op, n.DType, n.Shape, n.Ints, fault)
		}
	}
	written := make(map[int]bool)
	for _, w := range g.Writes {
		if written[w.Param] || !alike(g.Params[w.Param], w.Value) {
			return fmt.Errorf("parameter %d is written twice, or with another type or shape", w.Param)
		}
		written[w.Param] = true
	}
	return nil
}

func alike(a, b *Node) bool { return a.DType == b.DType && a.Shape.Equal(b.Shape) }

// fault says what is wrong with n, if anything.
func (n *Node) fault() string {
	switch arity := ops[n.Op].arity; {
	case n.Op == Invalid || n.Op == Param || n.Op == Call || n.Op.Class() == KernelOnly:
		return "cannot be planned"
	case arity != variadic && arity != len(n.In):
		return "wrong number of operands"
	case slices.ContainsFunc(n.In, func(in *Node) bool { return in.ID >= n.ID }):
		return "comes before an operand"
	case slices.ContainsFunc(n.Shape, func(d int) bool { return d < 0 }) || n.Len() > MaxElements:
		return "impossible size"
	case !n.typed():
		return "wrong type"
	case !n.shaped():
		return "wrong shape"
	}
	return ""
}

// Accepts reports whether an arithmetic op takes operands of a type.
func (o Op) Accepts(dt DType) bool {
	switch o {
	case Exp, Expm1, Log, Log1p, Sqrt, Sin, Cos, Tanh, Erf, Sigmoid, Floor, Round, Pow, Atan2:
		return dt.IsFloat()
	case Not:
		return dt == Bool
	case And, Or, Xor:
		return !dt.IsFloat()
	case Rem:
		return dt.IsInt()
	}
	return dt != Bool
}

func (n *Node) typed() bool {
	are := func(want ...DType) bool {
		return slices.EqualFunc(n.In, want, func(in *Node, dt DType) bool { return in.DType == dt })
	}
	switch n.Op {
	case Data, Const, Cast, Result:
		return true
	case Iota:
		return n.DType == Int32
	case Where:
		return are(Bool, n.DType, n.DType)
	case Philox:
		return n.DType == Int32 && are(Int64, Int64, Int32)
	case Less, LessEqual, Equal:
		return n.DType == Bool && n.Op.Accepts(n.In[0].DType) && n.In[0].DType == n.In[1].DType
	case ArgSort:
		return n.DType == Int32 && n.Op.Accepts(n.In[0].DType)
	case Gather, SliceAt:
		return are(n.DType, Int32)
	case ScatterAdd, UpdateSlice:
		return are(n.DType, Int32, n.DType) && (n.Op == UpdateSlice || n.DType != Bool)
	case Attention, AttentionGrad:
		a := n.AttentionArgs()
		return a.Q.DType == Float32 && a.K.DType == Float32 && a.V.DType == Float32 &&
			a.KeyLen.DType == Int32 && a.QueryOffset.DType == Int32 && (a.Mask == nil || a.Mask.DType == Bool)
	}
	moves := n.Op.Class() == View || n.Op.Class() == Marker || n.Op == Concat
	return (moves || n.Op.Accepts(n.DType)) &&
		!slices.ContainsFunc(n.Operands(), func(in *Node) bool { return in.DType != n.DType })
}

func (n *Node) shaped() bool {
	if class := n.Op.Class(); class == Leaf || class == Tuple {
		return true
	}
	x := n.In[0].Shape
	// alongside reports whether s is x but for its size along the op's axis.
	alongside := func(s Shape) bool { return len(s) == len(x) && s.With(n.Ints[0], x[n.Ints[0]]).Equal(x) }
	switch n.Op {
	case Reshape:
		return x.Len() == n.Len()
	case Permute:
		return slices.Equal(slices.Sorted(slices.Values(n.Ints)), Axes(len(x))) &&
			slices.EqualFunc(n.Shape, n.Ints, func(d, axis int) bool { return d == x[axis] })
	case Broadcast:
		return slices.EqualFunc(x, n.Shape, func(from, to int) bool { return from == to || from == 1 })
	case Slice:
		first, count := n.Ints[1], n.Shape[n.Ints[0]]
		last := first + (count-1)*n.Ints[2]
		return alongside(n.Shape) && (count == 0 || min(first, last) >= 0 && max(first, last) < x[n.Ints[0]])
	case Window:
		last := (n.Shape[n.Ints[0]]-1)*n.Ints[1] + (n.Shape[len(x)]-1)*n.Ints[2]
		return alongside(n.Shape[:len(x)]) && last < x[n.Ints[0]]
	case Pad:
		return alongside(n.Shape) && n.Ints[1] >= 0 && n.Ints[1]+x[n.Ints[0]] <= n.Shape[n.Ints[0]]
	case Concat:
		return alongside(n.In[1].Shape) && n.Shape.Equal(n.In[0].Concat(n.Ints[0], n.In[1]).Shape)
	case Gather:
		return alongside(n.Shape) && n.Shape.Equal(n.In[1].Shape)
	case SliceAt:
		return alongside(n.Shape) && len(n.In[1].Shape) == 0 && n.Shape[n.Ints[0]] <= x[n.Ints[0]]
	case ScatterAdd:
		return n.Shape.Equal(x) && alongside(n.In[1].Shape) && n.In[1].Shape.Equal(n.In[2].Shape)
	case UpdateSlice:
		u := n.In[2].Shape
		return n.Shape.Equal(x) && len(n.In[1].Shape) == 0 && alongside(u) && u[n.Ints[0]] <= x[n.Ints[0]]
	case MatMul:
		y, last := n.In[1].Shape, len(x)-1
		return last >= 1 && len(y) == len(x) && x[:last-1].Equal(y[:last-1]) && x[last] == y[last-1] &&
			n.Shape.Equal(x.With(last, y[last]))
	}
	if n.Op.Class() == Reduction {
		return slices.IsSorted(n.Ints) && n.Shape.Equal(n.In[0].Reduce(n.Op, n.Ints...).Shape)
	}
	return !slices.ContainsFunc(n.Operands(), func(in *Node) bool { return !in.Shape.Equal(n.Shape) })
}
