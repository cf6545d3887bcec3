package ir

import (
	"errors"
	"fmt"
	"math"
	"slices"
)

// Verify checks that every node's type, shape and settings follow from its
// operands. It trusts no number in the graph, which may have come from a file,
// and the planner and the backends may trust one that passes.
func (g *Graph) Verify() error {
	params := g.ParamIndex()
	if len(params) != len(g.Params) {
		return errors.New("a node is two parameters")
	}
	for i, n := range g.Nodes() {
		fault := n.valueFault()
		if _, ok := params[n]; !ok && fault == "" {
			fault = n.fault()
		}
		if fault != "" {
			return fmt.Errorf("n%d, %v %v%v %v: %s", i, n.Op, n.DType, n.Shape, n.Ints, fault)
		}
	}
	if slices.ContainsFunc(g.Roots(), (*Node).isTuple) {
		return errors.New("a node with several results is used as one value")
	}
	written := make(map[int]bool)
	for _, w := range g.Writes {
		if w.Param < 0 || w.Param >= len(g.Params) || written[w.Param] || !alike(g.Params[w.Param], w.Value) {
			return fmt.Errorf("parameter %d is absent, or is written twice, or with another type or shape", w.Param)
		}
		written[w.Param] = true
	}
	return nil
}

func alike(a, b *Node) bool { return a.DType == b.DType && a.Shape.Equal(b.Shape) }

func (n *Node) isTuple() bool { return n.Op == Attention || n.Op == AttentionGrad }

// Possible reports whether a node may have the shape: no size is negative, and
// no product of some of them is over MaxElements.
func (s Shape) Possible() bool {
	elements := 1
	for _, size := range s {
		if size < 0 || elements > MaxElements/max(size, 1) {
			return false
		}
		elements *= max(size, 1)
	}
	return true
}

// valueFault says what is wrong with n even as a parameter, if anything.
func (n *Node) valueFault() string {
	if n.Op >= NumOps || n.DType >= NumDTypes || !n.Shape.Possible() {
		return "impossible op, type or size"
	}
	return ""
}

// fault says what else is wrong with n, whose operands are sound, if anything.
// Each case relies on those before it.
func (n *Node) fault() string {
	switch {
	case n.Op == Invalid || n.Op == Param || n.Op == Call || n.Op == Field || n.Op.Class() == KernelOnly:
		return "cannot be planned"
	case slices.ContainsFunc(n.In, func(in *Node) bool { return in.ID >= n.ID }):
		return "comes before an operand"
	case ops[n.Op].arity != variadic && ops[n.Op].arity != len(n.In):
		return "wrong number of operands"
	case slices.ContainsFunc(n.Operands(), func(in *Node) bool { return in.isTuple() != (n.Op == Result) }):
		return "wrong kind of operand"
	case !n.settled() || !n.valued():
		return "wrong settings"
	case !n.typed():
		return "wrong type"
	case !n.shaped():
		return "wrong shape"
	}
	return ""
}

// settled reports whether n has the Ints that its op takes, each within its range.
func (n *Node) settled() bool {
	type span struct{ least, most int }
	are := func(spans ...span) bool {
		return slices.EqualFunc(n.Ints, spans, func(v int, s span) bool { return s.least <= v && v <= s.most })
	}
	axis, flag := span{0, len(n.Shape) - 1}, span{0, 1}
	place, step := span{0, MaxElements}, span{1, MaxElements}
	switch n.Op {
	case Permute:
		return slices.Equal(slices.Sorted(slices.Values(n.Ints)), Axes(len(n.In[0].Shape)))
	case Slice: // an empty axis is flipped from −1
		return are(axis, span{-1, MaxElements}, span{-MaxElements, MaxElements}) && n.Ints[2] != 0
	case Window:
		return are(span{0, len(n.Shape) - 2}, step, step)
	case Pad:
		return are(axis, place)
	case Concat, Gather, SliceAt, CumSum, CumProd, TopK, ScatterAdd, ScatterLast, UpdateSlice:
		return are(axis)
	case ArgSort:
		return are(axis, flag)
	case Dequantize:
		return len(n.Ints) == 1 && n.Format() != nil && len(n.In) == len(n.Format().Planes)
	case MatMul:
		return are() || are(span{halfMatMul, integerMatMul}) || n.DType == Float32 && are(span{int(ToBlocks), int(ToTwoTerms)})
	case Fourier:
		return are(step, flag, flag)
	case Convolve, ConvolveGrad:
		return are(step, step, place, step, step, place)
	case Attention, AttentionGrad:
		return n.attentionSettled()
	case Result:
		return are(span{0, len(n.In[0].ResultShapes()) - 1})
	case Collective:
		return are(span{0, int(numCollectiveKinds) - 1}, span{2, MaxElements}, place, span{0, math.MaxInt})
	case Check, Recall:
		return are(span{0, math.MaxInt})
	}
	if n.Op.Class() != Reduction {
		return are()
	}
	previous := -1
	for _, a := range n.Ints {
		if a <= previous || a > axis.most {
			return false
		}
		previous = a
	}
	return len(n.Ints) > 0
}

// valued reports whether n's Value and elements are what its op takes.
func (n *Node) valued() bool {
	switch {
	case n.Op == Const:
		return n.DType.holds(n.Value)
	case n.isTuple():
		return Float32.holds(n.Value)
	case n.Op == Data:
		data := n.Stored()
		return data != nil && n.Value == 0 && (data.Host() == nil || int64(len(data.Host())) >= int64(n.Len())*int64(n.DType.Size()))
	}
	return n.Value == 0
}

// holds reports whether s is an element of type d.
func (d DType) holds(s Scalar) bool {
	var room [8]byte
	d.Put(room[:], 0, s)
	return d.At(room[:], 0) == s && (d != Bool || s <= 1)
}

// Accepts reports whether an arithmetic op takes operands of a type.
func (o Op) Accepts(dt DType) bool {
	switch o {
	case Exp, Expm1, Log, Log1p, Sqrt, Sin, Cos, Tanh, Erf, Sigmoid, Floor, Round, Fmod, Pow, Atan2:
		return dt.IsFloat()
	case Not:
		return dt == Bool
	case And, Or, Xor:
		return !dt.IsFloat()
	case Rem, Shl, Shr:
		return dt.IsInt()
	}
	return dt != Bool
}

func (n *Node) typed() bool {
	are := func(want ...DType) bool {
		return slices.EqualFunc(n.In, want, func(in *Node, dt DType) bool { return in.DType == dt })
	}
	switch n.Op {
	case Data, Const, Dequantize, Collective: // shaped has all of the last two's rules
		return true
	case Cast:
		return !are(n.DType)
	case Bitcast:
		from := n.In[0].DType
		return from != n.DType && from.Size() == n.DType.Size() && from != Bool && n.DType != Bool
	case Result:
		return n.DType == Float32
	case Check:
		return n.DType.IsInt() && are(n.DType)
	case MatMul:
		if n.IsHalfMatMul() {
			return n.DType == Float32 && (are(Float32, Float32) || are(Float16, Float16))
		}
		if len(n.Ints) > 0 {
			return n.DType == Float32 && are(Float32, Float32)
		}
	case Iota:
		return n.DType == Int32
	case Where:
		return are(Bool, n.DType, n.DType)
	case Philox:
		return n.DType == Int32 && are(Int64, Int64, Int32)
	case Less, LessEqual, Equal:
		return n.DType == Bool && n.Op.Accepts(n.In[0].DType) && n.In[0].DType == n.In[1].DType
	case ArgSort, TopK:
		return n.DType == Int32 && n.Op.Accepts(n.In[0].DType)
	case Gather, SliceAt:
		return are(n.DType, Int32)
	case ScatterAdd, ScatterLast, UpdateSlice:
		return are(n.DType, Int32, n.DType) && (n.Op != ScatterAdd || n.DType != Bool)
	case Attention, AttentionGrad:
		return n.DType == Float32 // shaped has the operands' types
	}
	moves := n.Op.Class() == View || n.Op.Class() == Marker || n.Op == Concat
	return (moves || n.Op.Accepts(n.DType)) &&
		!slices.ContainsFunc(n.Operands(), func(in *Node) bool { return in.DType != n.DType })
}

func (n *Node) shaped() bool {
	if n.Op.Class() == Leaf {
		return n.Op != Iota || len(n.Shape) == 1
	}
	if n.Op == Collective {
		return n.validCollective()
	}
	x := n.In[0].Shape
	// alongside reports whether s is x but for its size along the op's axis.
	alongside := func(s Shape) bool {
		return len(s) == len(x) && n.Ints[0] < len(x) && s.With(n.Ints[0], x[n.Ints[0]]).Equal(x)
	}
	// reach returns how far the last of count steps goes. It cannot overflow.
	reach := func(count, step int) int64 { return int64(count-1) * int64(step) }
	switch n.Op {
	case Attention, AttentionGrad:
		return n.validAttention()
	case Convolve, ConvolveGrad:
		return n.validConvolution()
	case Result:
		return n.Shape.Equal(n.In[0].ResultShapes()[n.Ints[0]])
	case Dequantize:
		return n.validDequantize()
	case Reshape:
		return x.Len() == n.Len()
	case Permute:
		return slices.EqualFunc(n.Shape, n.Ints, func(d, axis int) bool { return d == x[axis] })
	case Broadcast:
		return slices.EqualFunc(x, n.Shape, func(from, to int) bool { return from == to || from == 1 })
	case Slice:
		first, count := int64(n.Ints[1]), n.Shape[n.Ints[0]]
		last := first + reach(count, n.Ints[2])
		return alongside(n.Shape) && (count == 0 || min(first, last) >= 0 && max(first, last) < int64(x[n.Ints[0]]))
	case Window:
		inner := len(n.Shape) - 1
		last := reach(n.Shape[n.Ints[0]], n.Ints[1]) + reach(n.Shape[inner], n.Ints[2])
		return alongside(n.Shape[:inner]) && last < int64(x[n.Ints[0]])
	case Pad:
		return alongside(n.Shape) && n.Ints[1] <= n.Shape[n.Ints[0]]-x[n.Ints[0]]
	case Concat:
		y := n.In[1].Shape
		return alongside(n.Shape) && alongside(y) && n.Shape[n.Ints[0]]-x[n.Ints[0]] == y[n.Ints[0]]
	case Gather:
		return alongside(n.Shape) && n.Shape.Equal(n.In[1].Shape)
	case SliceAt:
		return alongside(n.Shape) && len(n.In[1].Shape) == 0 && n.Shape[n.Ints[0]] <= x[n.Ints[0]]
	case TopK:
		return alongside(n.Shape) && n.Shape[n.Ints[0]] <= x[n.Ints[0]]
	case Fourier:
		return n.validFourier()
	case ScatterAdd, ScatterLast:
		return n.Shape.Equal(x) && alongside(n.In[1].Shape) && n.In[1].Shape.Equal(n.In[2].Shape)
	case UpdateSlice:
		u := n.In[2].Shape
		return n.Shape.Equal(x) && (n.HasStart() || n.In[1].Shape.Equal(u)) && alongside(u) && u[n.Ints[0]] <= x[n.Ints[0]]
	case MatMul:
		y, last := n.In[1].Shape, len(x)-1
		return last >= 1 && len(y) == len(x) && x[:last-1].Equal(y[:last-1]) && x[last] == y[last-1] &&
			n.Shape.Equal(x.With(last, y[last]))
	}
	if n.Op.Class() == Reduction {
		return len(x) == len(n.Shape) && n.Shape.Equal(n.In[0].Reduce(n.Op, n.Ints...).Shape)
	}
	return !slices.ContainsFunc(n.Operands(), func(in *Node) bool { return !in.Shape.Equal(n.Shape) })
}
