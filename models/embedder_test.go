package models_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/models"
)

func quietEmbedder(t *testing.T, e *engine.Engine, model string) *models.Embedder {
	embedder := models.NewEmbedder(e, loadEncoder(t, model))
	embedder.Logger = slog.New(slog.DiscardHandler)
	return embedder
}

func checkEmbeddings(t *testing.T, embedder *models.Embedder, texts []string, want [][]float32) {
	t.Helper()
	got, err := embedder.Embed(t.Context(), texts)
	require.NoError(t, err)
	require.Len(t, got, len(want))
	for i := range want {
		require.InDeltaSlice(t, want[i], got[i].Vector, tinyTolerance, "text %d", i)
	}
}

func TestEmbeddingsMatchSentenceTransformers(t *testing.T) {
	c := readJSON[encoderCases](t, tiny("bert"), "expected.json")
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		checkEmbeddings(t, quietEmbedder(t, open(), tiny("bert")), c.Texts, c.Embeddings["saved"])
	})
}

func TestEveryPoolingAndWayOfSavingMatches(t *testing.T) {
	const pooling = "1_Pooling/config.json"
	unnormalised := writing("modules.json", `[
		{"path": "", "type": "sentence_transformers.models.Transformer"},
		{"path": "1_Pooling", "type": "sentence_transformers.models.Pooling"}]`)
	type variant struct {
		want  string
		edits []edit
	}
	variants := map[string]variant{
		"no modules": {"mean", []edit{removing("modules.json")}},
		"several modes": {"joined", []edit{unnormalised,
			setting(pooling, `"pooling_mode_cls_token": true, "pooling_mode_mean_sqrt_len_tokens": true`)}},
		"a list of modes": {"joined", []edit{unnormalised, writing(pooling, `{"pooling_mode": ["cls", "mean", "mean_sqrt_len_tokens"]}`)}},
		"sentence-transformers 6": {"saved", []edit{
			rewriting("modules.json", strings.NewReplacer(".models.", ".base.modules.").Replace),
			setting("sentence_bert_config.json", `"transformer_task": "feature-extraction",
				"modality_config": {"text": {"method": "forward", "method_output_name": "last_hidden_state"}}`)}},
		"a default prompt": {"prompted", []edit{
			setting("config_sentence_transformers.json", `"prompts": {"q": "query: "}, "default_prompt_name": "q"`)}},
		"the tokenizer's limit": {"saved", []edit{removing("sentence_bert_config.json"),
			setting("tokenizer_config.json", `"model_max_length": 40`)}},
		"as the first BERTs were": {"saved", []edit{
			renaming("embeddings.word", "bert.embeddings.word", "embeddings.pos", "bert.embeddings.pos", "embeddings.tok", "bert.embeddings.tok",
				"embeddings.Layer", "bert.embeddings.Layer", "encoder.", "bert.encoder.", "pooler.", "bert.pooler."),
			renaming("LayerNorm.weight", "LayerNorm.gamma", "LayerNorm.bias", "LayerNorm.beta"),
			adding("cls.predictions.bias", 3), adding("bert.embeddings.position_ids", 1, 48),
			configuring(`"architectures": ["BertForMaskedLM"]`)}},
	}
	for mode, flag := range map[string]string{
		"cls": "cls_token", "max": "max_tokens", "mean": "mean_tokens", "weightedmean": "weightedmean_tokens", "lasttoken": "lasttoken",
	} {
		variants[mode] = variant{mode, []edit{unnormalised, writing(pooling, fmt.Sprintf(`{"pooling_mode": %q}`, mode))}}
		variants[mode+" by its flag"] = variant{mode, []edit{unnormalised,
			setting(pooling, fmt.Sprintf(`"pooling_mode_mean_tokens": false, "pooling_mode_%s": true`, flag))}}
	}

	e, c := enginetest.Open(t, "cpu"), readJSON[encoderCases](t, tiny("bert"), "expected.json")
	for name, v := range variants {
		t.Run(name, func(t *testing.T) {
			checkEmbeddings(t, quietEmbedder(t, e, edited(t, "bert", v.edits...)), c.Texts, c.Embeddings[v.want])
		})
	}
}

func TestTextsAreBatchedInFewShapes(t *testing.T) {
	c := readJSON[encoderCases](t, tiny("bert"), "expected.json")
	embedder := quietEmbedder(t, enginetest.Open(t, "cpu"), tiny("bert"))
	checkEmbeddings(t, embedder, slices.Repeat(c.Texts, 150), slices.Repeat(c.Embeddings["saved"], 150))
	assert.LessOrEqual(t, embedder.Stats().Compiles, int64(10))
	assert.LessOrEqual(t, embedder.Stats().Calls, int64(30))
	checkEmbeddings(t, embedder, nil, nil)
}

func TestALongTextIsCutWithAWarning(t *testing.T) {
	var log bytes.Buffer
	embedder := models.NewEmbedder(enginetest.Open(t, "cpu"), loadEncoder(t, tiny("bert")))
	embedder.Logger = slog.New(slog.NewTextHandler(&log, nil))
	got, err := embedder.Embed(t.Context(), []string{strings.Repeat("a ", 38), strings.Repeat("a ", 39)})
	require.NoError(t, err)
	assert.Equal(t, []models.Embedding{{Vector: got[0].Vector}, {Vector: got[0].Vector, Truncated: true}}, got)
	assert.Contains(t, log.String(), "texts=1 limit=40")
}

func TestEmbeddingCanBeCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := quietEmbedder(t, enginetest.Open(t, "cpu"), tiny("bert")).Embed(ctx, []string{"a"})
	assert.ErrorIs(t, err, context.Canceled)
}
