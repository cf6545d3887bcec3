package models_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/tensor"
)

// alter changes what the architecture "altered" makes of a one_head model.
var alter func(*models.Loader, *models.LM) error

func init() {
	models.Register("altered", models.Architecture{Prefix: "model.", Classes: []string{"Altered"}, Load: func(l *models.Loader) (*models.LM, error) {
		m, err := loadOneHead(l)
		if err != nil {
			return nil, err
		}
		return m, alter(l, m)
	}})
}

// resized is a decoder that misstates its sizes.
type resized struct {
	models.Decoder
	sizes models.DecoderSizes
}

func (r resized) Sizes() models.DecoderSizes { return r.sizes }

// hiding is a decoder with a layer that nothing can find.
type hiding struct {
	models.Decoder
	layer *models.Projection
}

// repeating is a decoder that attends more often than it says.
type repeating struct{ models.Decoder }

func (r repeating) Forward(s *tensor.Scope, ids *tensor.Tensor, p *models.Pass) *tensor.Tensor {
	return r.Decoder.Forward(s, ids, p).Add(r.Decoder.Forward(s, ids, p))
}

func TestAMistakeInLoadingAnArchitectureIsNamed(t *testing.T) {
	dir := edited(t, "one_head", configuring(`"model_type": "altered"`))
	for want, mistake := range map[string]func(*models.Loader, *models.LM){
		"missing from the file: model.gate":   func(l *models.Loader, _ *models.LM) { l.Variable("gate", 4) },
		"model.gate the shape [4 -1]":         func(l *models.Loader, _ *models.LM) { l.Variable("gate", 4, -1) },
		"as both [12 4] and [4 12]":           func(l *models.Loader, _ *models.LM) { l.Linear("qkv", 12, 4, false) },
		"head_dim is 3":                       func(l *models.Loader, _ *models.LM) { l.Rotary(3, 8) },
		"an LM with a Decoder and an Output":  func(_ *models.Loader, m *models.LM) { m.Output = nil },
		"the decoder's MaxLength is 0":        func(_ *models.Loader, m *models.LM) { m.Decoder = resized{Decoder: m.Decoder} },
		"behind a field that is not exported": func(_ *models.Loader, m *models.LM) { m.Decoder = hiding{m.Decoder, m.Output} },
	} {
		alter = func(l *models.Loader, m *models.LM) error { mistake(l, m); return nil }
		_, err := models.LoadLM(t.Context(), dir)
		assert.ErrorContains(t, err, want)
	}

	alter = func(*models.Loader, *models.LM) error { return errors.ErrUnsupported }
	_, err := models.LoadLM(t.Context(), dir)
	assert.ErrorIs(t, err, errors.ErrUnsupported)
	assert.ErrorContains(t, loadError(t, "one_head", configuring(`"model_type": "altered", "architectures": ["Other"]`)), "it must be Altered")

	var kept *models.Loader
	alter = func(l *models.Loader, _ *models.LM) error { kept = l; return nil }
	loadLM(t, dir)
	_, err = tensor.Try(func() *tensor.Variable { return kept.Variable("gate", 4) })
	assert.ErrorContains(t, err, "after its architecture's Load has returned")
}

func TestADecoderThatDoesNotFitItsKVCacheFailsWithAndWithoutOne(t *testing.T) {
	e, m := enginetest.Open(t, "cpu"), loadLM(t, tiny("one_head"))
	for want, d := range map[string]models.Decoder{
		"has 2 Layers, and it called Pass.Attend 1 times": resized{m.Decoder, models.DecoderSizes{MaxLength: 8, Layers: 2, KeyHeads: 1, HeadWidth: 4}},
		"must each be [batch 2 1 4]":                      resized{m.Decoder, models.DecoderSizes{MaxLength: 8, Layers: 1, KeyHeads: 2, HeadWidth: 4}},
		"calls Pass.Attend more often":                    repeating{m.Decoder},
	} {
		m.Decoder = d
		_, err := models.NewGenerator(e, m).NewConversation().Feed(t.Context(), []int32{1})
		assert.ErrorContains(t, err, want)
		assert.ErrorContains(t, engine.Run(t.Context(), e, func(s *tensor.Scope) error {
			m.Forward(s, tensor.From([]int32{1}, 1, 1))
			return nil
		}), want)
	}
}

func TestAnArchitectureMayHaveSettingsThatOursRefuse(t *testing.T) {
	require.NoError(t, loadError(t, "one_head", configuring(`"use_sliding_window": true, "position_embedding_type": "rotary"`)))
}

func TestRegisterRefusesATakenTypeAndNoLoad(t *testing.T) {
	assert.PanicsWithValue(t, `models.Register: the model_type "llama" is already registered`, func() {
		models.Register("llama", models.Architecture{Load: loadOneHead})
	})
	assert.Panics(t, func() { models.Register("unloadable", models.Architecture{}) })
}
