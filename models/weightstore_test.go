package models

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// partlyQuantized is a weightStore that has one of another's matrices quantised.
type partlyQuantized struct {
	weightStore
	name   string
	matrix *nn.Quantized
}

func (s partlyQuantized) Quantized(name string) (*nn.Quantized, error) {
	if name != s.name {
		return nil, nil
	}
	return s.matrix, nil
}

func TestALayerTakesAMatrixThatIsStoredQuantized(t *testing.T) {
	files, err := openFiles(t.Context(), "testdata/one_head", nil)
	require.NoError(t, err)
	matrix, err := nn.Quantize(tensor.NewVariable(tensor.Ones(12, 32)), 4)
	require.NoError(t, err)
	load := func(in int) (p *Projection, _ error) {
		l := files.newLoader(t.Context(), "model.")
		l.open = func() (weightStore, error) {
			store, err := files.openWeights(t.Context())
			return partlyQuantized{store, "model.qkv.weight", matrix}, err
		}
		err := l.run(func() error {
			l.Vocabulary("embed_tokens", 4, 4, false)
			p = l.Linear("qkv", in, 12, false)
			return nil
		})
		return p, err
	}
	got, err := load(32)
	require.NoError(t, err)
	assert.Equal(t, &Projection{Name: "model.qkv", Quantized: matrix}, got)
	_, err = load(64)
	assert.EqualError(t, err, "model.qkv.weight is [12 32] in the file and [12 64] in the model")
}
