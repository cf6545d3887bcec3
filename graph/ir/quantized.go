package ir

import (
	"slices"

	"github.com/reprise/reprise/graph/quant"
)

// NewDequantize returns the Float32 weights [..., n] that some planes hold in a
// format. Each row is whole blocks, so a plane is [..., n/f.Block · PerBlock].
func NewDequantize(f *quant.Format, planes ...*Node) *Node {
	shape := planes[0].Shape
	last := len(shape) - 1
	return New(Dequantize, Float32, shape.With(last, shape[last]/f.Planes[0].PerBlock*f.Block), planes, f.ID)
}

// Format returns the format of a Dequantize.
func (n *Node) Format() *quant.Format { return quant.ByID(n.Ints[0]) }

// DTypeOf returns the type that package quant, which ir imports, calls t.
func DTypeOf(t quant.Type) DType {
	return [...]DType{
		quant.Int32: Int32, quant.Float32: Float32, quant.Uint8: Uint8, quant.Float16: Float16, quant.BFloat16: BFloat16, quant.Bool: Bool,
	}[t]
}

// OpOf returns the op of a step of a plain decoder.
func OpOf(op quant.Op) Op {
	return [...]Op{
		quant.Index: Index, quant.Const: Const, quant.Load: Load, quant.Cast: Cast, quant.Add: Add, quant.Sub: Sub,
		quant.Mul: Mul, quant.And: And, quant.Less: Less, quant.Where: Where, quant.Field: Field,
	}[op]
}

// FewRows is the most rows of a matmul that only waits for its weights, as in decoding.
const FewRows = 16

// RoundToBlocks returns the Dequantize node of [quant.Int8] that is nearest to n, which
// is Float32 and has whole blocks along its last axis. A block's scale is its
// greatest magnitude over 127; if that is not finite, the whole block is NaN.
func (n *Node) RoundToBlocks() *Node {
	const (
		perWord = 4
		least   = 0x1p-100    // of a scale, whose product with a weight's should not be subnormal
		signs   = -0x7f7f7f80 // the top bit of each byte
	)
	block := quant.Int8.Block
	apply := func(op Op, x *Node, y float64) *Node { return Apply(op, x, x.Like(y)) }

	// A point is a word, so that one kernel can find the scales and store the words.
	// What n is computed from would be slow to read at those strides.
	blocks := n.Mark(Fence).Reshape(n.Len()/block, block)
	var bytes [perWord]*Node
	var peaks *Node
	for i := range bytes {
		bytes[i] = blocks.Slice(1, i, perWord, block/perWord)
		if size := Apply(Abs, bytes[i]); i == 0 {
			peaks = size
		} else {
			peaks = Apply(Max, peaks, size)
		}
	}
	// Rounding the scale adds under 127/256 to the greatest field, which so stays 127.
	scales := apply(Max, apply(Mul, peaks.Reduce(ReduceMax, 1), 1.0/127), least).Cast(BFloat16)
	wide := scales.Cast(Float32)
	inverse := Apply(Div, wide.Like(1), wide).Broadcast(peaks.Shape)
	field := func(i int) *Node { return Apply(Round, Apply(Mul, bytes[i], inverse)) }
	half := func(i int) *Node { return Apply(Add, field(i), apply(Mul, field(i+1), 1<<8)).Cast(Int32) }

	// In this sum a negative field borrows from the next. With 128 added none does,
	// and flipping its top bit takes that off again.
	words := Apply(Add, half(0), apply(Mul, half(2), 1<<16))
	words = apply(Xor, apply(Add, words, signs), signs)

	last := len(n.Shape) - 1
	return NewDequantize(quant.Int8, words.Reshape(n.Shape.With(last, n.Shape[last]/perWord)...), scales.Reshape(n.Shape.With(last, n.Shape[last]/block)...))
}

// NewIntegerMatMul returns x · wᵀ for two Dequantize nodes, or a w picked from one. Its value is that of
// a plain MatMul, but if x is [quant.Int8] and w's format has a Layout, a device may
// add up the terms that share their scales as integers, and then scale the sum.
func NewIntegerMatMul(x, w *Node) *Node {
	last := len(w.Shape) - 1
	n := x.MatMul(w.Swap(last-1, last))
	n.Ints = []int{integerMatMul}
	return n
}

// IsIntegerMatMul reports whether n is such a MatMul of integers. If an operand
// has been replaced since, as a constant is, then n is a plain one.
func (n *Node) IsIntegerMatMul() bool {
	if n.Op != MatMul || len(n.Ints) == 0 || n.Ints[0] != integerMatMul {
		return false
	}
	x, w, last := n.In[0], n.In[1], len(n.Shape)-1
	return x.Op == Dequantize && x.Format() == quant.Int8 &&
		w.Op == Permute && w.Permutation()[last-1] == last && w.In[0].WeightsFormat() != nil && w.In[0].WeightsFormat().Layout != nil
}

// IsQuantized reports whether n is quantised weights, in any layout or type.
func (n *Node) IsQuantized() bool {
	for n.Op == Cast || n.IsView() {
		n = n.In[0]
	}
	return n.Op == Dequantize
}

// validDequantize reports whether n is as NewDequantize describes.
func (n *Node) validDequantize() bool {
	f, last := n.Format(), len(n.Shape)-1
	if n.DType != Float32 || last < 0 || n.Shape[last]%f.Block != 0 {
		return false
	}
	return slices.EqualFunc(n.In, f.Planes, func(in *Node, p quant.Plane) bool {
		return in.DType == DTypeOf(p.Type) && in.Shape.Equal(n.Shape.With(last, n.Shape[last]/f.Block*p.PerBlock))
	})
}
