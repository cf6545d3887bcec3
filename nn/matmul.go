package nn

import (
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/tensor"
)

// Float16MatMul is x.MatMul(matrix), for x [..., in] and weights [in, out], but a GPU
// with matrix units may round both to float16, if x has over 16 rows. It scales each
// row first, so x may have any magnitude; the weights must fit float16. Sums and
// gradients are float32.
func Float16MatMul(x, matrix *tensor.Tensor) *tensor.Tensor {
	o := begin("Float16MatMul", x, matrix)
	if !x.DType().IsFloat() || !matrix.DType().IsFloat() || x.Rank() == 0 || matrix.Rank() != 2 || x.Dim(-1) != matrix.Dim(0) {
		o.Failf("it takes floats, [..., in] and [in, out]")
	}
	return roundedMatMul(x, matrix, func(rows, matrix *ir.Node) *ir.Node { return rows.RoundedMatMul(matrix, ir.ToFloat16) })
}

// roundedMatMul returns x · matrix as multiply computes it from two float32
// matrices. Gradients pass as if nothing were rounded.
func roundedMatMul(x, matrix *tensor.Tensor, multiply func(rows, matrix *ir.Node) *ir.Node) *tensor.Tensor {
	if x.Len() == 0 {
		return x.MatMul(matrix.Cast(x.DType()))
	}
	o, in, out := begin("Linear", x, matrix), matrix.Dim(0), matrix.Dim(1)
	rows := x.Len() / in
	y := multiply(o.In[0].Cast(ir.Float32).Reshape(rows, in), o.In[1].Cast(ir.Float32))
	y = y.Reshape(o.In[0].Shape.With(x.Rank()-1, out)...).Cast(o.In[0].DType)
	return tensor.WithGrad(o.end(y), func(grad, _ *tensor.Tensor, of []*tensor.Tensor) []*tensor.Tensor {
		x, matrix := of[0], of[1]
		byMatrix := x.Reshape(rows, in).Transpose(0, 1).MatMul(grad.Reshape(rows, out))
		return []*tensor.Tensor{grad.MatMul(matrix.Cast(grad.DType()).Transpose(0, 1)), byMatrix.Cast(matrix.DType())}
	}, x, matrix)
}
