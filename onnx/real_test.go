package onnx_test

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/onnx"
	"github.com/reprise/reprise/tensor"
)

// realModel is one that reference/onnx_models.py wrote, with onnxruntime's outputs for some inputs.
type realModel struct {
	*onnx.Model
	sets []string
}

func loadReal(t *testing.T, name string) realModel {
	root := os.Getenv("REPRISE_TEST_ONNX_MODELS")
	if os.Getenv("REPRISE_TEST_MODELS") == "" || root == "" {
		t.Skip("run reference/onnx_models.py FOLDER, and set REPRISE_TEST_MODELS=1 and REPRISE_TEST_ONNX_MODELS=FOLDER")
	}
	m, err := onnx.Load(t.Context(), filepath.Join(root, name, "model.onnx"))
	require.NoError(t, err)
	sets, err := filepath.Glob(filepath.Join(root, name, "test_data_set_*"))
	require.NoError(t, err)
	require.NotEmpty(t, sets)
	return realModel{m, sets}
}

func (m realModel) inputs(t *testing.T, set string) onnx.Tensors {
	inputs := make(onnx.Tensors)
	for i, v := range m.Inputs() {
		inputs[v.Name] = tensorAt(t, set, "input", i)
	}
	return inputs
}

// largestError returns the largest difference of two tensors, as a share of the largest wanted element.
func largestError(t *testing.T, got, want *tensor.Tensor) float64 {
	require.Equal(t, want.Shape(), got.Shape())
	gap, largest, values := 0.0, 0.0, enginetest.Floats(t, got)
	for i, v := range enginetest.Floats(t, want) {
		gap, largest = max(gap, math.Abs(float64(values[i]-v))), max(largest, math.Abs(float64(v)))
	}
	return gap / largest
}

func TestRealModelsMatchONNXRuntime(t *testing.T) {
	for name, limit := range map[string]float64{
		"minilm":                1e-4,
		"piper":                 1e-3, // onnxruntime differs from itself by 1.4e-4 without its optimisations
		"kokoro-without-phases": 3e-3, // and here by 2.8e-4
		"resnet-torchscript":    1e-4, "vit-torchscript": 1e-4, "decoder-torchscript": 1e-4,
		"resnet-dynamo": 1e-4, "vit-dynamo": 1e-4, "decoder-dynamo": 1e-4,
	} {
		t.Run(name, func(t *testing.T) {
			enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
				m := loadReal(t, name)
				session := onnx.NewSession(open(), m.Model)
				for _, set := range m.sets {
					outputs, err := session.Run(t.Context(), m.inputs(t, set))
					require.NoError(t, err)
					for i, v := range m.Outputs() {
						gap := largestError(t, outputs[v.Name], tensorAt(t, set, "output", i))
						t.Logf("%s %v differs by %.2g of its largest element", v.Name, outputs[v.Name].Shape(), gap)
						assert.True(t, gap <= limit, "%s of %s differs by %.2g, and may by %g", v.Name, filepath.Base(set), gap, limit)
					}
				}
			})
		})
	}
}

// An activation that is nearly halfway between two levels can be rounded either way, and the later layers
// magnify that: onnxruntime differs from itself by up to 8% without its optimisations. So some inputs must
// match as floats do, and the others differ no more than two independent errors of quantising would.
func TestRealQuantizedMiniLMMatchesONNXRuntime(t *testing.T) {
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		m, float := loadReal(t, "minilm-quantized"), loadReal(t, "minilm")
		session, exact := onnx.NewSession(open(), m.Model), 0
		distance := func(a, b *tensor.Tensor) float64 {
			return float64(enginetest.Floats(t, a.Sub(b).Square().Sum().Sqrt())[0])
		}
		for i, set := range m.sets {
			outputs, err := session.Run(t.Context(), m.inputs(t, set))
			require.NoError(t, err)
			got, want := outputs["last_hidden_state"], tensorAt(t, set, "output", 0)
			if largestError(t, got, want) <= 1e-4 {
				exact++
			}
			got = tensor.From(enginetest.Floats(t, got), got.Shape()...)
			share := distance(got, want) / distance(want, tensorAt(t, float.sets[i], "output", 0))
			t.Logf("%v differs by %.2g of the error of quantising", got.Shape(), share)
			assert.True(t, share <= math.Sqrt2, "%s differs by %.2g of the error of quantising", filepath.Base(set), share)
		}
		assert.GreaterOrEqual(t, exact, len(m.sets)/4)
	})
}

func TestRealMiniLMIsOneReplayForARepeatedShape(t *testing.T) {
	for _, name := range []string{"minilm", "minilm-quantized"} {
		m, e := loadReal(t, name), enginetest.Open(t, "cpu")
		session := onnx.NewSession(e, m.Model)
		for range 3 {
			_, err := session.Run(engine.WithMode(t.Context(), engine.Captured), m.inputs(t, m.sets[0]))
			require.NoError(t, err)
		}
		assert.Equal(t, engine.Stats{Calls: 3, Compiles: 1, Captures: 1, Replays: 3}, e.Stats(), name)
	}
}

// Kokoro takes the phases of a spectrum's rounding noise, so even onnxruntime's samples depend on its
// optimisations. All the rest of the model is compared in "kokoro-without-phases".
func TestRealKokoroRuns(t *testing.T) {
	m := loadReal(t, "kokoro")
	outputs, err := onnx.NewSession(enginetest.Open(t, "cpu"), m.Model).Run(t.Context(), m.inputs(t, m.sets[0]))
	require.NoError(t, err)
	wave := outputs["waveform"]
	assert.Equal(t, tensorAt(t, m.sets[0], "output", 0).Shape(), wave.Shape())
	peak := float64(slices.Max(enginetest.Floats(t, wave)))
	assert.True(t, peak > 0 && !math.IsInf(peak, 1), "the largest sample is %v", peak)
}
