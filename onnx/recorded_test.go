package onnx_test

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/fixture"
	"github.com/reprise/reprise/onnx"
	"github.com/reprise/reprise/tensor"
)

// TestRecorded compares with onnxruntime, on the models of one node that reference/onnx_cases.py records.
// Vulkan runs a sample of them, unless the test is long.
func TestRecorded(t *testing.T) {
	paths, err := filepath.Glob("testdata/recorded_*.json.gz")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		e, count := open(engine.TotalCompileLimit(math.MaxInt32)), 0
		everything := os.Getenv("REPRISE_TEST_LONG") != "" || strings.HasSuffix(t.Name(), "/cpu")
		for _, path := range paths {
			f := fixture.Load(t, path)
			for _, entry := range f.Names() {
				if name, ok := strings.CutSuffix(entry, "/model"); ok {
					if count++; everything || count%vulkanSample == 1 {
						t.Run(name, func(t *testing.T) { checkRecorded(t, e, f, name) })
					}
				}
			}
		}
	})
}

// loadRecorded returns a case's model and inputs.
func loadRecorded(t *testing.T, f *fixture.File, name string) (*onnx.Model, onnx.Tensors) {
	data, err := tensor.Values[uint8](f.Tensor(t, name+"/model"))
	require.NoError(t, err)
	m, err := onnx.LoadFS(t.Context(), fstest.MapFS{"model.onnx": {Data: data}}, "model.onnx")
	require.NoError(t, err)
	inputs := make(onnx.Tensors)
	for i, v := range m.Inputs() {
		inputs[v.Name] = f.Tensor(t, fmt.Sprintf("%s/input/%d", name, i))
	}
	return m, inputs
}

func checkRecorded(t *testing.T, e *engine.Engine, f *fixture.File, name string) {
	m, inputs := loadRecorded(t, f, name)
	outputs, err := onnx.NewSession(e, m).Run(t.Context(), inputs)
	require.NoError(t, err)
	for i, v := range m.Outputs() {
		want, limits := f.Tensor(t, fmt.Sprintf("%s/output/%d", name, i)), tolerance{Relative: 1e-4, Absolute: 1e-5}
		if want.DType() == tensor.Float16 { // two units in the last place, of numbers near 1
			limits = tolerance{Relative: 0x1p-9, Absolute: 0x1p-9}
		}
		require.Empty(t, limits.compare(t, outputs[v.Name], want), "output %s", v.Name)
	}
}
