package models_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/test/fixture"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/hub"
	"github.com/reprise/reprise/nn/weights"
	"github.com/reprise/reprise/tensor"
)

func TestLoadGivesAnyModelItsFilesAndWeights(t *testing.T) {
	file, err := weights.Open("testdata/one_head")
	require.NoError(t, err)
	defer file.Close()
	build := func(l *models.Loader) (map[string]*tensor.Variable, error) {
		text, err := l.File("tokenizer.json")
		assert.Contains(t, string(text), "vocab")
		_, absent := l.File("preprocessor_config.json")
		assert.ErrorIs(t, absent, hub.ErrAbsent)
		assert.True(t, l.Has("lm_head.weight"))
		assert.False(t, l.Has("lm_head"))
		l.Skip("model.embed_tokens")
		return map[string]*tensor.Variable{"lm_head.weight": l.Variable("lm_head.weight", 4, 4), "model.qkv.weight": l.Buffer("model.qkv.weight", 12, 4)}, err
	}
	for trainable, opts := range map[bool][]models.LoadOption{false: nil, true: {models.Trainable()}} {
		variables, err := models.Load(t.Context(), "testdata/one_head", build, opts...)
		require.NoError(t, err)
		assert.Equal(t, trainable, variables["lm_head.weight"].Trainable())
		assert.False(t, variables["model.qkv.weight"].Trainable(), "a buffer never is")
		for name, v := range variables {
			want, err := file.Tensor(name)
			require.NoError(t, err)
			got, err := v.Load()
			require.NoError(t, err)
			fixture.Equal(t, want, got, fixture.Tolerance{}, name)
		}
	}
}

func TestLoadRefusesAModelThatDoesNotFitItsFile(t *testing.T) {
	type hidden struct{ head *tensor.Variable }
	for want, build := range map[string]func(*models.Loader) (any, error){
		"its own error":    func(*models.Loader) (any, error) { return nil, errors.New("its own error") },
		"model.qkv.weight": func(l *models.Loader) (any, error) { return l.Variable("lm_head.weight", 4, 4), nil },         //nolint:unparam // the type is Load's
		"lm_head.bias":     func(l *models.Loader) (any, error) { return l.Linear("lm_head", 4, 4, true), nil },            //nolint:unparam // the type is Load's
		"[4 5]":            func(l *models.Loader) (any, error) { return l.Variable("lm_head.weight", 4, 5), nil },         //nolint:unparam // the type is Load's
		"export":           func(l *models.Loader) (any, error) { return hidden{l.Variable("lm_head.weight", 4, 4)}, nil }, //nolint:unparam // the type is Load's
	} {
		model, err := models.Load(t.Context(), "testdata/one_head", build)
		assert.ErrorContains(t, err, "load testdata/one_head: ")
		assert.ErrorContains(t, err, want)
		assert.Nil(t, model)
	}
}
