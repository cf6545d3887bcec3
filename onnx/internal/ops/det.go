package ops

import "github.com/reprise/reprise/tensor"

// maxDetSize is the most rows of a matrix for Det, whose elimination is unrolled.
const maxDetSize = 512

func init() { register(Row{Name: "Det", Since: 11, Inputs: 1, Run: determinant}) }

// determinant is Gaussian elimination with complete pivoting. That leaves any zero pivots
// to the end, which makes the gradient right for a singular matrix too.
func determinant(c *Call) *tensor.Tensor {
	x := c.In(0)
	if x.Rank() < 2 || x.Dim(-1) != x.Dim(-2) || x.Dim(-1) > maxDetSize {
		c.Failf("the input is %v; its last two axes must be square, and at most %d", x.Shape(), maxDetSize)
	}
	det := tensor.Ones(x.Shape()[:x.Rank()-2]...)
	batch := det.Len()
	a, product := x.Cast(tensor.Float32).Reshape(batch, x.Dim(-1), x.Dim(-1)), det.Reshape(batch, 1, 1)
	for n := a.Dim(1); n > 0; n-- {
		size := tensor.Full(tensor.Int32, float64(n))
		largest := a.Abs().Flatten(1).ArgMax(1).Reshape(batch, 1, 1)
		i, j := largest.Div(size), largest.Mod(size)
		rest := tensor.Arange(n - 1)
		without := func(k *tensor.Tensor) *tensor.Tensor { return rest.Add(rest.GreaterEqual(k).Cast(tensor.Int32)) }
		row, others := a.Gather(1, i), a.Gather(1, without(i).Transpose(1, 2))
		pivot := row.Gather(2, j)
		factors := others.Gather(2, j).Div(pivot.MaskedFill(pivot.Equal(tensor.Scalar(0.0)), 1))
		a = others.Gather(2, without(j)).Sub(factors.Mul(row.Gather(2, without(j))))
		odd := i.Add(j).And(tensor.Scalar(1)).Cast(tensor.Bool)
		product = product.Mul(tensor.Where(odd, pivot.Neg(), pivot))
	}
	return product.Reshape(det.Shape()...).Cast(x.DType())
}
