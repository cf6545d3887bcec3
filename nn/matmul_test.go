package nn_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/vktest"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

func TestFloat16MatMulTakesRowsOfAnyMagnitude(t *testing.T) {
	const rows, in, out = 20, 24, 12
	x, w, g := normals(1, rows*in), normals(2, in*out), normals(3, rows*out)
	for i := range x {
		x[i] *= float32(math.Pow(10, float64(3*(i/in)-27)))
	}
	clear(x[:in])
	vktest.As(t, "rdna3")
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		got, err := engine.Compile(open(), func(_ *tensor.Scope, of []*tensor.Tensor) []*tensor.Tensor {
			y := nn.Float16MatMul(of[0], of[1])
			return append(tensor.Grad(y.Mul(tensor.From(g, rows, out)).Sum(), of...), y)
		}).Call(t.Context(), []*tensor.Tensor{tensor.From(x, rows, in), tensor.From(w, in, out)})
		require.NoError(t, err)

		// Each sum may be off by so much of the sum of its terms' magnitudes.
		check := func(got *tensor.Tensor, terms int, loss float64, term func(row, col, k int) (a, b float32)) {
			for i, value := range enginetest.Floats(t, got) {
				var sum, size float64
				for k := range terms {
					a, b := term(i/got.Dim(1), i%got.Dim(1), k)
					sum, size = sum+float64(a)*float64(b), size+math.Abs(float64(a)*float64(b))
				}
				assert.InDelta(t, sum, value, loss*size)
			}
		}
		check(got[2], in, 0x1.1p-10, func(r, c, k int) (_, _ float32) { return x[r*in+k], w[k*out+c] })
		check(got[0], out, 0x1p-19, func(r, c, k int) (_, _ float32) { return g[r*out+k], w[c*out+k] })
		check(got[1], rows, 0x1p-19, func(r, c, k int) (_, _ float32) { return x[k*in+r], g[k*out+c] })
	})
}

func TestAQuantizedLayerGivesAConstantInputTheBitsOfAnyOther(t *testing.T) {
	const rows, in, out = 3, 256, 40
	e, layer := enginetest.Open(t, "cpu"), &nn.Linear{Quantized: quantized(t, tensor.From(normals(1, out*in), out, in), 4)}
	layer.Quantized.RoundActivations = true
	for _, x := range []*tensor.Tensor{tensor.From(normals(2, rows*in), rows, in), tensor.Full(tensor.Float32, 0.37, rows, in)} {
		for _, mode := range enginetest.AllModes {
			got, err := engine.Compile(e, func(s *tensor.Scope, given *tensor.Tensor) [2]*tensor.Tensor {
				return [2]*tensor.Tensor{layer.Forward(s, given), layer.Forward(s, x)}
			}).Call(engine.WithMode(t.Context(), mode), x)
			require.NoError(t, err)
			assert.Equal(t, enginetest.Floats(t, got[0]), enginetest.Floats(t, got[1]), mode)
		}
	}
}
