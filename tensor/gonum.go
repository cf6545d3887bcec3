package tensor

import (
	"gonum.org/v1/gonum/mat"

	"github.com/reprise/reprise/internal/core"
)

// FromMatrix returns a float32 copy of a gonum matrix.
func FromMatrix(m mat.Matrix) *Tensor {
	rows, cols := m.Dims()
	values := make([]float32, 0, rows*cols)
	for i := range rows {
		for j := range cols {
			values = append(values, float32(m.At(i, j)))
		}
	}
	return From(values, rows, cols)
}

// Matrix evaluates a tensor with two axes, and returns it as a gonum matrix.
func (t *Tensor) Matrix() (*mat.Dense, error) {
	values, err := Values[float64](t)
	if err != nil {
		return nil, err
	}
	if t.Rank() != 2 || len(values) == 0 {
		return nil, core.Errorf("Matrix "+t.node().Shape.String(), "a gonum matrix has two axes, and neither is empty")
	}
	return mat.NewDense(t.Dim(0), t.Dim(1), values), nil
}
