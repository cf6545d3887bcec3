package nn_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/fixture"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// Small integers keep every sum exact, in any order.
func TestConvolutionMatchesPlainLoopsInAnyGeometry(t *testing.T) {
	rng, e := newRand(), enginetest.Open(t, "cpu")
	draw := func(n int) []float32 {
		values := make([]float32, n)
		for i := range values {
			values[i] = float32(rng.IntN(19) - 9)
		}
		return values
	}
	for range 300 {
		layer := nn.Conv1D{Stride: 1 + rng.IntN(5), Padding: rng.IntN(6), Dilation: 1 + rng.IntN(3)}
		size := 1 + rng.IntN(4)
		span := (size-1)*layer.Dilation + 1
		length := max(span-2*layer.Padding, 0) + rng.IntN(9)
		count := (length+2*layer.Padding-span)/layer.Stride + 1

		x, w, g := draw(length), draw(size), draw(count)
		y, dx, dw := make([]float32, count), make([]float32, length), make([]float32, size)
		for i := range count {
			for k := range size {
				if at := i*layer.Stride + k*layer.Dilation - layer.Padding; at >= 0 && at < length {
					y[i] += x[at] * w[k]
					dx[at] += g[i] * w[k]
					dw[k] += g[i] * x[at]
				}
			}
		}

		row := func(values []float32) *tensor.Tensor { return tensor.From(values, 1, 1, len(values)) }
		layer.Weight = tensor.NewParam(row(w))
		got, err := engine.Compile(e, func(s *tensor.Scope, x *tensor.Tensor) []*tensor.Tensor {
			out := layer.Forward(s, x)
			return append(tensor.Grad(out.Mul(row(g)).Sum(), x, layer.Weight.Get(s)), out)
		}).Call(t.Context(), row(x))
		require.NoError(t, err, "%+v, length %d", layer, length)
		for i, want := range [][]float32{dx, dw, y} {
			fixture.Equal(t, row(want), got[i], exact, "%+v, length %d, result %d", layer, length, i)
		}
	}
}
