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
