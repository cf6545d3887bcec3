package nn_test

import (
	"fmt"
	"math"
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
