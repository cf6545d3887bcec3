package graph

import (
	"math/bits"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
)

// dequantizeValues is the most values that dequantized adds to a kernel.
const dequantizeValues = 18

// dequantized returns the element of a Dequantize node whose row-major index is
// the value at. It needs no dimension to be cut at the blocks, so it works under
// any view. [kernel.Kernel.Quantized] recognises these values.
func (b *builder) dequantized(n *ir.Node, at int) int {
	width := n.Bits()
	// load reads a node that has one element for every so many weights.
	load := func(from *ir.Node, every int) int {
		shift := bits.TrailingZeros(uint(every))
		element := b.op(ir.Field, ir.Int32, at, b.integer(shift), b.integer(32-shift))
		return b.load(b.inMemory(from), kernel.Access{Index: b.zero(), Dynamic: kernel.Dynamic{Value: element, Stride: 1, Limit: from.Len()}})
	}
	position := b.op(ir.And, ir.Int32, b.op(ir.Mul, ir.Int32, at, b.integer(width)), b.integer(31))
	field := b.op(ir.Field, ir.Int32, load(n.In[0], 32/width), position, b.integer(width))
	return b.op(ir.Mul, ir.Float32, b.op(ir.Cast, ir.Float32, field), b.op(ir.Cast, ir.Float32, load(n.In[1], ir.BlockSize)))
}

// integerOperands is the words and the scales of two factors, and their product.
const integerOperands = 5

// integerProduct returns the value of such a MatMul. It reads the factors' words
// even if they are stored as floats too, which must not change the order of sums.
func (b *builder) integerProduct(n *ir.Node, p position) int {
	x, w, last := n.In[0], n.In[1], len(n.Shape)-1
	left := b.compute(x, p.with(x.Shape, last, p.at[last+1]))
	right := b.compute(w.In[0], b.through(w, p.with(w.Shape, last-1, p.at[last+1])))
	return b.op(ir.MatMul, n.DType, left, right)
}

func (b *builder) integer(i int) int { return b.constant(ir.Int32, ir.Scalar(i)) }

// address returns the index of the element that a dynamic access picks.
func (b *builder) address(a kernel.Access) int {
	d := a.Dynamic
	clamped := b.op(ir.Min, ir.Int32, b.op(ir.Max, ir.Int32, d.Value, b.integer(0)), b.integer(d.Limit-1))
	return b.op(ir.Add, ir.Int32, b.index(a.Index), b.op(ir.Mul, ir.Int32, clamped, b.integer(d.Stride)))
}

// withoutCopies returns the node that has n's elements in n's order.
func withoutCopies(n *ir.Node) *ir.Node {
	for n.Op == ir.Reshape || n.Op == ir.Recall {
		n = n.In[0]
	}
	return n
}
