package ir

// BlockSize is the number of quantised weights that share a scale.
const BlockSize = 32

// NewDequantize returns the Float32 weights [..., n] that are packed in Int32
// words [..., n·bits/32], with BFloat16 scales [..., n/BlockSize]. bits is 4 or
// 8, and is kept in Ints[0].
//
// In row-major order, weight i is the signed integer that starts at bit i·bits
// of the words, counting from the low end of each, times scale i/BlockSize.
// That product is exact.
func NewDequantize(words, scales *Node, bits int) *Node {
	last := len(scales.Shape) - 1
	return New(Dequantize, Float32, scales.Shape.With(last, scales.Shape[last]*BlockSize), []*Node{words, scales}, bits)
}

// RoundToBlocks returns a Dequantize node with 8 bits that is nearest to n, which
// is Float32 and has whole blocks along its last axis. A block's scale is its
// greatest magnitude over 127; if that is not finite, the whole block is NaN.
func (n *Node) RoundToBlocks() *Node {
	const (
		perWord = 4
		least   = 0x1p-100    // of a scale, whose product with a weight's should not be subnormal
		signs   = -0x7f7f7f80 // the top bit of each byte
	)
	apply := func(op Op, x *Node, y float64) *Node { return Apply(op, x, x.Like(y)) }

	// A point is a word, so that one kernel can find the scales and store the words.
	// What n is computed from would be slow to read at those strides.
	blocks := n.Mark(Fence).Reshape(n.Len()/BlockSize, BlockSize)
	var bytes [perWord]*Node
	var peaks *Node
	for i := range bytes {
		bytes[i] = blocks.Slice(1, i, perWord, BlockSize/perWord)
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
	return NewDequantize(words.Reshape(n.Shape.With(last, n.Shape[last]/perWord)...), scales.Reshape(n.Shape.With(last, n.Shape[last]/BlockSize)...), 8)
}

// NewIntegerProduct returns x · wᵀ for two Dequantize nodes. Its value is that of
// a plain MatMul, but a device may add up each block's terms as integers, and
// then scale the sum.
func NewIntegerProduct(x, w *Node) *Node {
	last := len(w.Shape) - 1
	n := x.MatMul(w.Swap(last-1, last))
	n.Ints = []int{integerProduct}
	return n
}

// IsIntegerProduct reports whether n is as NewIntegerProduct made it. If a factor
// has been replaced since, as a constant is, then n is a plain product.
func (n *Node) IsIntegerProduct() bool {
	if n.Op != MatMul || len(n.Ints) == 0 || n.Ints[0] != integerProduct {
		return false
	}
	x, w, last := n.In[0], n.In[1], len(n.Shape)-1
	return x.Op == Dequantize && w.Op == Permute && w.Ints[last-1] == last && w.In[0].Op == Dequantize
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
	words, scales, last := n.In[0], n.In[1], len(n.Shape)-1
	if len(n.Ints) != 1 || n.Ints[0] != 4 && n.Ints[0] != 8 || last < 0 || n.Shape[last]%BlockSize != 0 {
		return false
	}
	blocks := n.Shape[last] / BlockSize
	return n.DType == Float32 && words.DType == Int32 && scales.DType == BFloat16 &&
		words.Shape.Equal(n.Shape.With(last, blocks*n.Ints[0])) && scales.Shape.Equal(n.Shape.With(last, blocks))
}
