package tensor

import (
	"slices"

	"github.com/reprise/reprise/graph/ir"
)

// MatMul returns the matrix product of the last two axes; the others broadcast.
// As in NumPy, a vector is a row on the left and a column on the right, and
// that axis is not in the result. The product has the type that Sum gives, so that of
// int8s is of int64s; Cast them to Int32 first for a quicker one, which wraps around.
func (t *Tensor) MatMul(u *Tensor) *Tensor {
	o := begin("MatMul", t, u)
	o.SameType(o.In...)
	o.Accepts(ir.MatMul, o.x)
	a, b := accumulable(o.In[0]), accumulable(o.In[1])
	if len(a.Shape) == 0 || len(b.Shape) == 0 {
		o.Failf("a scalar is not a matrix; use Mul")
	}
	var rows, cols ir.Shape // each has its axis of the result, if that has one
	if len(a.Shape) == 1 {
		a = a.Reshape(1, a.Len())
	} else {
		rows = ir.Shape{t.Dim(-2)}
	}
	if len(b.Shape) == 1 {
		b = b.Reshape(b.Len(), 1)
	} else {
		cols = ir.Shape{u.Dim(-1)}
	}
	aBatch, aMatrix := a.Shape[:len(a.Shape)-2], a.Shape[len(a.Shape)-2:]
	bBatch, bMatrix := b.Shape[:len(b.Shape)-2], b.Shape[len(b.Shape)-2:]
	if aMatrix[1] != bMatrix[0] {
		o.Failf("inner sizes %d and %d differ", aMatrix[1], bMatrix[0])
	}
	batch := o.Common(aBatch, bBatch)
	if bBatch.Len() == 1 {
		// One tall matmul is quicker than many, and so is its gradient by b.
		a, b = a.Reshape(aBatch.Len()*aMatrix[0], aMatrix[1]), b.Reshape(bMatrix...)
	} else {
		a, b = o.Expand(a, slices.Concat(batch, aMatrix)), o.Expand(b, slices.Concat(batch, bMatrix))
	}
	product := a.MatMul(b)
	// Quantised weights are narrower already.
	if o.Body().HalfMatMuls() && product.DType == ir.Float32 && !a.IsQuantized() && !b.IsQuantized() {
		product.SetHalfMatMul()
	}
	return o.end(product.Reshape(slices.Concat(batch, rows, cols)...))
}
