package tensor

import (
	"gonum.org/v1/gonum/mat"

	"github.com/reprise/reprise/internal/trace"
)

// FromMatrix returns a float32 copy of a gonum matrix.
func FromMatrix(m mat.Matrix) *Tensor {
	o := begin("FromMatrix")
	if m == nil {
		o.Failf("the matrix is nil")
	}
	rows, cols := m.Dims()
	shape := o.shape([]int{rows, cols})
	values := make([]float32, 0, rows*cols)
	for i := range rows {
		for j := range cols {
			values = append(values, float32(m.At(i, j)))
		}
	}
	return fromSlice(o, values, shape)
}

// Matrix evaluates a tensor with two axes, and returns it as a gonum matrix.
func (t *Tensor) Matrix() (*mat.Dense, error) {
	if t.state().Usable() == nil && (t.Rank() != 2 || t.Len() == 0) {
		return nil, trace.Errorf("Matrix "+t.node().Shape.String(), "a gonum matrix has two axes, and neither is empty; use Reshape or Values")
	}
	values, err := read[float64]("Matrix", t)
	if err != nil {
		return nil, err
	}
	return mat.NewDense(t.Dim(0), t.Dim(1), values), nil
}
