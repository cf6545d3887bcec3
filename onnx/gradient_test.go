package onnx_test

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/fixture"
	"github.com/reprise/reprise/onnx"
	"github.com/reprise/reprise/tensor"
)

// The gradient along a random direction is compared with a central difference, so these cases are smooth ones.
func TestLayersHaveGradients(t *testing.T) {
	const step = 1.0 / 128
	f, e := fixture.Load(t, "testdata/recorded_layers.json.gz"), enginetest.Open(t, "cpu")
	for _, name := range []string{
		"Conv_uneven", "ConvTranspose_cube", "ConvTranspose_uneven", "AveragePool_ceil_0", "GlobalLpPool_cubic", "LayerNormalization_by_row",
		"SkipLayerNormalization_all", "LSTM_long", "GRU_long", "RNN_empty", "Attention_past", "MultiHeadAttention_cross",
		"GroupQueryAttention_buffer", "GroupQueryAttention_sinks", "RotaryEmbedding_part",
	} {
		t.Run(name, func(t *testing.T) {
			m, inputs := loadRecorded(t, f, name)
			session, rng := onnx.NewSession(e, m), rand.New(rand.NewPCG(1, 2))
			floats := slices.DeleteFunc(slices.Sorted(maps.Keys(inputs)), func(name string) bool { return !inputs[name].DType().IsFloat() })
			directions := make(onnx.Tensors)
			for _, name := range floats {
				directions[name] = tensor.Uniform(rng, inputs[name].Shape()...).AddScalar(-0.5)
			}
			weights := tensor.Normal(rng, f.Tensor(t, name+"/output/0").Shape()...)
			require.NoError(t, engine.Run(t.Context(), e, func(s *tensor.Scope) error {
				lossAt := func(distance *tensor.Tensor) *tensor.Tensor {
					moved := maps.Clone(inputs)
					for name, direction := range directions {
						moved[name] = inputs[name].Add(direction.Mul(distance))
					}
					return session.Apply(s, moved)["y0"].Mul(weights).Sum()
				}
				at := func(distance float64) *tensor.Tensor { return tensor.NewParam(tensor.Scalar(distance)).Get(s) }
				origin := at(0)
				want := enginetest.Floats(t, lossAt(at(step)).Sub(lossAt(at(-step))).DivScalar(2*step))
				require.InEpsilonSlice(t, want, enginetest.Floats(t, tensor.Grad(lossAt(origin), origin)[0]), 2e-3)
				return nil
			}))
		})
	}
}
