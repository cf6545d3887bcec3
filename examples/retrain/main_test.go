package main

import (
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/examples/internal/fashionmnist"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/onnx"
)

// noise returns a random picture for each class.
func noise() (set fashionmnist.Set) {
	rng := rand.New(rand.NewPCG(3, 4))
	for label := range fashionmnist.Classes {
		set.Labels = append(set.Labels, uint8(label))
		for range fashionmnist.Pixels {
			set.Images = append(set.Images, uint8(rng.Uint32()))
		}
	}
	return set
}

func weight(t *testing.T, path, name string) []float32 {
	model, err := onnx.Load(t.Context(), path)
	require.NoError(t, err)
	value, err := model.Weights[name].Load()
	require.NoError(t, err)
	return enginetest.Floats(t, value)
}

func TestTheLastLayerLearnsAndIsSaved(t *testing.T) {
	o := options{
		model: "testdata/classifier.onnx", out: filepath.Join(t.TempDir(), "out.onnx"),
		device: "cpu", layers: `^fc\.`, steps: 60, batch: 8, side: 64, rate: 0.05,
	}
	var out strings.Builder
	require.NoError(t, run(t.Context(), o, noise(), noise(), &out))
	assert.Contains(t, out.String(), "100.0% right")
	assert.Equal(t, weight(t, o.model, "conv.weight"), weight(t, o.out, "conv.weight"))

	// With no more training, the saved model is as good.
	out.Reset()
	o.model, o.steps, o.rate = o.out, 1, 0
	require.NoError(t, run(t.Context(), o, noise(), noise(), &out))
	assert.Contains(t, out.String(), "100.0% right")

	o.layers = "head"
	assert.ErrorContains(t, run(t.Context(), o, noise(), noise(), &out), `"fc.weight"`)
}
