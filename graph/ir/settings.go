package ir

import "slices"

// This file reads the settings that the builders put in a node's Ints.
// Each accessor names the ops that have its setting; it must be called on no other.

// Axis returns the axis along which a Slice, Window, Pad, Concat, Gather,
// SliceAt, CumSum, CumProd, ArgSort, TopK, ScatterAdd, ScatterLast or UpdateSlice works.
func (n *Node) Axis() int { return n.Ints[0] }

// Start returns the first position that a Slice takes, or the position at which
// a Pad puts its operand.
func (n *Node) Start() int { return n.Ints[1] }

// Step returns the distance between the positions of a Slice, which may be
// negative, or between the windows of a Window.
func (n *Node) Step() int {
	if n.Op == Window {
		return n.Ints[1]
	}
	return n.Ints[2]
}

// Dilation returns the distance between neighbours in one window of a Window.
func (n *Node) Dilation() int { return n.Ints[2] }

// Permutation returns, for each axis of a Permute, the operand's axis that it is.
// The caller must not change it.
func (n *Node) Permutation() []int { return n.Ints }

// ReducedAxes returns the axes of a reduction, in increasing order. The caller
// must not change them.
func (n *Node) ReducedAxes() []int { return n.Ints }

// Descending reports whether an ArgSort puts the greatest element first.
func (n *Node) Descending() bool { return n.Ints[1] == 1 }

// ResultIndex returns which of its operand's results a Result is.
func (n *Node) ResultIndex() int { return n.Ints[0] }

// Captured reports whether a Call runs as a captured sequence.
func (n *Node) Captured() bool { return n.Ints[0] == 1 }

// Limit returns the number that the elements of a Check must be below.
func (n *Node) Limit() int { return n.Ints[0] }

// Recomputation returns the number of the recomputation that a Recall is an input of.
func (n *Node) Recomputation() int { return n.Ints[0] }

// The kinds of MatMul other than the plain one, which has no Ints.
const (
	halfMatMul    = 1
	integerMatMul = 2
)

// Rounding is the other kinds of MatMul, whose operands are Float32. It says what a
// device may round them to, if it then multiplies faster.
type Rounding int

// The roundings.
const (
	NoRounding Rounding = 0
	ToBlocks   Rounding = 3 // the left operand, as by RoundToBlocks; the right is quantised weights
	ToFloat16  Rounding = 4 // both, with the left one's rows scaled to fit
	ToTwoTerms Rounding = 5 // as ToBlocks, plus a second term for what that loses: about 16 bits
)

// Rounding returns that of a MatMul.
func (n *Node) Rounding() Rounding {
	if len(n.Ints) == 0 || n.Ints[0] <= integerMatMul {
		return NoRounding
	}
	return Rounding(n.Ints[0])
}

// RoundedMatMul returns a MatMul that allows a rounding.
func (n *Node) RoundedMatMul(y *Node, r Rounding) *Node {
	product := n.MatMul(y)
	product.Ints = []int{int(r)}
	return product
}

// HasSettingsOf reports whether two nodes of one op have the same settings.
func (n *Node) HasSettingsOf(other *Node) bool { return slices.Equal(n.Ints, other.Ints) }

// IsHalfMatMul reports whether n is a MatMul whose operands are rounded to
// Float16, and which accumulates in Float32.
func (n *Node) IsHalfMatMul() bool {
	return n.Op == MatMul && len(n.Ints) > 0 && n.Ints[0] == halfMatMul
}

// SetHalfMatMul makes [Node.IsHalfMatMul] true of a MatMul that nothing shares yet.
func (n *Node) SetHalfMatMul() { n.Ints = []int{halfMatMul} }

// HasStart reports whether a Gather, SliceAt, ScatterAdd, ScatterLast or UpdateSlice has one
// start, rather than an index for each element.
func (n *Node) HasStart() bool { return len(n.In[1].Shape) == 0 }
