package nn_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// The gradients are PyTorch's.
func TestMaxPoolSendsTheGradientToANaNAndNeverToPadding(t *testing.T) {
	nan, low := float32(math.NaN()), float32(math.Inf(-1))
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		e := open()
		for _, c := range []struct {
			padding int
			x, want []float32 // rows of two
		}{
			{0, []float32{1, nan, nan, 1, nan, nan, low, low}, []float32{0, 1, 1, 0, 0, 1, 1, 0}},
			{1, []float32{low, 2, low, low, nan, low}, []float32{1, 1, 1, 1, 1, 1}},
		} {
			got, err := engine.Compile(e, func(_ *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
				return tensor.Grad(nn.MaxPool1D(x, 2, nn.Padding(c.padding)).Sum(), x)[0]
			}).Call(t.Context(), tensor.From(c.x, 1, -1, 2))
			require.NoError(t, err)
			assert.Equal(t, c.want, enginetest.Floats(t, got), fmt.Sprint(c.x))
		}
	})
}

// The planes are large enough for the CPU to treat their borders and phases apart.
func TestPoolingAndItsGradientFollowTheDefinition(t *testing.T) {
	const planes, height, width = 12, 45, 52
	e, rng := enginetest.Open(t, "cpu"), rand.New(rand.NewPCG(1, 2))
	x := make([]float32, planes*height*width)
	for i := range x {
		x[i] = float32(rng.IntN(9) - 8) // with many ties, and below the zeros of padding
	}
	for _, w := range []struct{ size, stride, padding, dilation int }{{3, 2, 1, 1}, {2, 2, 0, 1}, {3, 1, 1, 1}, {2, 3, 1, 2}, {5, 2, 2, 3}, {1, 2, 0, 1}, {6, 4, 3, 1}} {
		got, err := engine.Compile(e, func(_ *tensor.Scope, x *tensor.Tensor) (out []*tensor.Tensor) {
			opts := []nn.WindowOption{nn.Stride(w.stride), nn.Padding(w.padding), nn.Dilation(w.dilation)}
			for _, y := range []*tensor.Tensor{nn.MaxPool2D(x, w.size, w.size, opts...), nn.AvgPool2D(x, w.size, w.size, opts...)} {
				g := tensor.Arange(y.Len()).Cast(tensor.Float32).AddScalar(1).Reshape(y.Shape()...)
				out = append(out, y, tensor.Grad(y.Mul(g).Sum(), x)[0])
			}
			return out
		}).Call(t.Context(), tensor.From(x, 1, planes, height, width))
		require.NoError(t, err)

		rows, cols, taps := got[0].Dim(2), got[0].Dim(3), float64(w.size*w.size)
		top, mean := make([]float64, planes*rows*cols), make([]float64, planes*rows*cols)
		byTop, byMean := make([]float64, len(x)), make([]float64, len(x))
		for n := range top {
			best := -1
			for tap := range w.size * w.size {
				i, j := n/cols%rows*w.stride+tap/w.size*w.dilation-w.padding, n%cols*w.stride+tap%w.size*w.dilation-w.padding
				if i < 0 || i >= height || j < 0 || j >= width {
					continue
				}
				at := (n/cols/rows*height+i)*width + j
				if best < 0 || x[at] > x[best] {
					best = at
				}
				mean[n] += float64(x[at]) / taps
				byMean[at] += float64(n+1) / taps
			}
			top[n] = float64(x[best])
			byTop[best] += float64(n + 1)
		}
		for i, want := range [][]float64{top, byTop, mean, byMean} {
			for j, v := range enginetest.Floats(t, got[i]) {
				if math.Abs(float64(v)-want[j]) > 1e-6*math.Abs(want[j]) {
					require.Failf(t, "not the definition", "%+v: result %d has %v at %d, not %v", w, i, v, j, want[j])
				}
			}
		}
	}
}
