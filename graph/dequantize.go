package graph

import (
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
)

// dequantize returns the weight of a Dequantize node that an access picks. It needs
// no dimension to be cut at the blocks, so it works under any view.
func (b *builder) dequantize(n *ir.Node, at kernel.Access) int {
	at.Bounds = nil // the Pad or Concat that set them drops the weight
	v := kernel.Value{Op: ir.Dequantize, DType: n.DType, Access: at, Weights: kernel.Weights{Format: n.Format(), Len: n.Len()}}
	for i, plane := range n.In {
		v.Planes()[i] = b.bufferOf(b.inMemory(plane)).id
	}
	return b.table.add(v)
}

// integerOperands is the words and the scales of two operands, and their product.
// Weights that are picked need their indices too.
const integerOperands = 5

// integerMatMul returns the value of such a MatMul. It reads the operands' planes
// even if they are stored as floats too, which must not change the order of sums.
func (b *builder) integerMatMul(n *ir.Node, p position) int {
	x, w, last := n.In[0], n.In[1], len(n.Shape)-1
	left := b.compute(x, p.with(x.Shape, last, p.at[last+1]))
	right := b.compute(w.In[0], b.through(w, p.with(w.Shape, last-1, p.at[last+1])))
	return b.op(ir.MatMul, n.DType, left, right)
}

// withoutCopies returns the node that has n's elements in n's order.
func withoutCopies(n *ir.Node) *ir.Node {
	for n.Op == ir.Reshape || n.Op == ir.Recall {
		n = n.In[0]
	}
	return n
}
