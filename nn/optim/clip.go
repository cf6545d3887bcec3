package optim

import "github.com/reprise/reprise/tensor"

// ClipNorm scales gradients down, if need be, so that their Euclidean norm, taken
// over all of them together, is at most limit. It also returns the norm that
// they had, as a float32 scalar. Those that are nil stay nil.
func ClipNorm(grads []*tensor.Tensor, limit float64) (clipped []*tensor.Tensor, norm *tensor.Tensor) {
	checkLimit("ClipNorm", limit)
	return clipBy(grads, sumOfSquares(grads), limit)
}

func sumOfSquares(grads []*tensor.Tensor) *tensor.Tensor {
	squares := tensor.Zeros()
	for _, g := range grads {
		if g != nil {
			squares = squares.Add(g.Cast(tensor.Float32).Square().Sum())
		}
	}
	return squares
}

func clipBy(grads []*tensor.Tensor, squares *tensor.Tensor, limit float64) (clipped []*tensor.Tensor, norm *tensor.Tensor) {
	norm = squares.Sqrt()
	factor := tensor.Scalar(limit).Div(norm.AddScalar(1e-6)).Minimum(tensor.Ones())
	clipped = make([]*tensor.Tensor, len(grads))
	for i, g := range grads {
		if g != nil {
			clipped[i] = g.Cast(tensor.Float32).Mul(factor).Cast(g.DType())
		}
	}
	return clipped, norm
}

func checkLimit(op string, limit float64) {
	require(limit > 0, op, "the limit of the norm is %v; it must be above 0", limit)
}
