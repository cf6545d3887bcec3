package graph

import (
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
)

// isThinBatch reports whether n is a batch of matmuls, each of a few weights by many
// columns, as a depthwise convolution is. A GEMM's tiles would be nearly empty, and a
// GEMV's lanes would share out too short a K. So each output is a sum of its own instead.
//
// That changes the order of additions, so it may depend on nothing but the sizes.
func isThinBatch(n *ir.Node) bool {
	const mostRows, mostWeights, leastColumns = 4, 63, 32
	if n.Op != ir.MatMul || n.DType != ir.Float32 || n.IsIntegerMatMul() {
		return false
	}
	last := len(n.Shape) - 1
	rows, columns, kLen := n.Shape[last-1], n.Shape[last], n.In[0].Shape[last]
	return n.Len() > rows*columns && rows <= mostRows && kLen <= mostWeights/rows && columns >= leastColumns
}

// sumOfProducts makes the kernel of a thin batch a reduction down columns, and returns
// the value of the matmul of x and y.
func (b *builder) sumOfProducts(n *ir.Node, x, y int) int {
	b.Kind, b.Half = kernel.Map, false
	for i, d := range b.Dims {
		if d.Role != kernel.K {
			b.Dims[i].Role = kernel.Row
		}
	}
	product := b.op(ir.Mul, n.DType, x, y)
	if b.Extent(kernel.K) == 1 {
		return product
	}
	b.Kind = kernel.Reduce
	return b.op(ir.ReduceSum, n.DType, product)
}
