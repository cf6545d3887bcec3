//go:build !race

package weights_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/nn/weights"
	"github.com/reprise/reprise/tensor"
)

// peakResident returns the most memory that the process has had, mapped files included.
func peakResident(t *testing.T) (bytes float64) {
	status, err := os.ReadFile("/proc/self/status")
	require.NoError(t, err)
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(peak, &bytes)
	require.NoError(t, err)
	return bytes * 1024
}

// The worst case is a large tensor that is used last, as an output layer is.
func TestLoadingThroughTheFirstCallHoldsTheWeightsOnce(t *testing.T) {
	const variable, size = "WEIGHTS_TEST_LOAD_FROM", 192 << 20
	model := func(dt tensor.DType, v float64) (layers []*tensor.Variable) {
		for range 32 {
			layers = append(layers, filled(dt, v, 1<<10, 1<<10))
		}
		return append(layers, filled(dt, v, 16<<10, 1<<10))
	}
	path := os.Getenv(variable)
	if path == "" {
		for _, stored := range []tensor.DType{tensor.Float32, tensor.BFloat16} {
			out, err := child(t, variable, saved(t, model(stored, 1.0/1024))).Output()
			assert.NoError(t, err)
			t.Logf("from %v: %s", stored, out)
		}
		return
	}

	layers := model(tensor.Float32, 0)
	require.NoError(t, weights.Load(path, layers, weights.Convert()))
	sum, err := engine.Compile(enginetest.Open(t, "cpu"), func(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
		for _, layer := range layers {
			x = x.MatMul(layer.Get(s).Transpose(0, 1))
		}
		return x.Sum()
	}).Call(t.Context(), tensor.Ones(1, 1<<10))
	require.NoError(t, err)
	assert.Equal(t, []float32{16 << 10}, enginetest.Floats(t, sum))

	ratio := peakResident(t) / size
	fmt.Printf("the whole process peaked at %.3f times the weights\n", ratio)
	assert.Less(t, ratio, 1.2)
}
