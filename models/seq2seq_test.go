package models_test

import (
	"context"
	"errors"
	"math"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// t5Case is written by reference/t5.py. Its positions are steps of the greedy text.
type t5Case struct {
	lmCase
	Penalised []int32 // with a repetition penalty of 1.5
}

const (
	reluT5  = "t5/relu"
	gatedT5 = "t5/gated"
)

func t5Cases(t *testing.T, name string) []t5Case {
	return readJSON[[]t5Case](t, tiny(name), "expected.json")
}

func t5Generator(t *testing.T, e *engine.Engine, model string, opts ...models.LoadOption) *models.Seq2SeqGenerator {
	t.Helper()
	m, err := models.LoadSeq2Seq(t.Context(), model, opts...)
	require.NoError(t, err)
	g := models.NewSeq2SeqGenerator(e, m)
	t.Cleanup(g.Release)
	return g
}

// forcedLogits forces a case's tokens, and returns the logits that it records.
func forcedLogits(t *testing.T, g *models.Seq2SeqGenerator, c t5Case) (kept []float32) {
	t.Helper()
	o := greedy(len(c.Greedy))
	o.EditLogits = func(generated []int32, logits []float32) error {
		if slices.Contains(c.Positions, len(generated)) {
			for _, token := range c.Tokens {
				kept = append(kept, logits[token])
			}
		}
		logits[c.Greedy[len(generated)]] = 1e9
		return nil
	}
	require.NoError(t, collect(g.Generate(t.Context(), c.Prompt, o)).Err)
	require.Len(t, kept, len(c.Positions)*len(c.Tokens))
	return kept
}

// logitError returns how far the logits are from transformers', at most.
func logitError(t *testing.T, g *models.Seq2SeqGenerator, c t5Case) (worst float64) {
	t.Helper()
	want := slices.Concat(c.Logits...)
	for i, got := range forcedLogits(t, g, c) {
		worst = max(worst, math.Abs(float64(got-want[i])))
	}
	return worst
}

func checkT5(t *testing.T, g *models.Seq2SeqGenerator, c t5Case, o models.GenerateOptions, tolerance float64) {
	t.Helper()
	worst := logitError(t, g, c)
	t.Logf("for a source of %d tokens, the logits differ by at most %.1e", len(c.IDs), worst)
	assert.Less(t, worst, tolerance)
	got := collect(g.Generate(t.Context(), c.Prompt, o))
	assert.Equal(t, output{IDs: c.Greedy, Text: c.Text, End: got.End}, got)
	o.RepetitionPenalty = 1.5
	assert.Equal(t, c.Penalised, collect(g.Generate(t.Context(), c.Prompt, o)).IDs)
}

func TestT5MatchesTransformers(t *testing.T) {
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		e := open()
		for _, name := range []string{reluT5, gatedT5} {
			t.Run(path.Base(name), func(t *testing.T) {
				g, cases := t5Generator(t, e, tiny(name)), t5Cases(t, name)
				if e.Device().Spec != "cpu" {
					cases = cases[1:2] // the long one; each shape costs its shaders
				}
				for _, c := range cases {
					checkT5(t, g, c, greedy(len(c.Greedy)), tinyTolerance)
				}
			})
		}
	})
}

func TestT5MatchesTransformersOnceItsKVCacheHasGrown(t *testing.T) {
	g, c := t5Generator(t, enginetest.Open(t, "cpu"), tiny(reluT5)), readJSON[t5Case](t, tiny(reluT5), "long.json")
	require.Greater(t, min(len(c.IDs), len(c.Greedy)), 512)
	assert.Less(t, logitError(t, g, c), tinyTolerance)
	assert.Less(t, logitError(t, g, t5Cases(t, reluT5)[0]), tinyTolerance, "a short source after it")
}

func TestRealT5MatchesTransformers(t *testing.T) {
	needRealModels(t)
	e := enginetest.Open(t, "cpu")
	for _, name := range []string{"google/flan-t5-small", "google-t5/t5-small"} {
		t.Run(path.Base(name), func(t *testing.T) {
			g, cases := t5Generator(t, e, name), readJSON[[]t5Case](t, "testdata/real", path.Base(name)+".json")
			for _, c := range cases {
				checkT5(t, g, c, models.GenerateOptions{MaxTokens: 40}, 1e-3)
			}
			quantised := t5Generator(t, e, name, models.Quantize(8))
			assert.Equal(t, output{IDs: cases[0].Greedy, Text: cases[0].Text, End: models.EndStop},
				collect(quantised.Generate(t.Context(), cases[0].Prompt, models.GenerateOptions{MaxTokens: 40})))
		})
	}
}

func TestT5LoadsAsEachVersionOfTransformersSavesIt(t *testing.T) {
	const shared = "shared.weight"
	copied := resaving(func(all tensors) {
		for _, name := range []string{"encoder.embed_tokens.weight", "decoder.embed_tokens.weight", "lm_head.weight"} {
			value, err := all[shared].Load()
			require.NoError(t, err)
			all[name] = tensor.NewVariable(value)
		}
	})
	const underived = `"scale_decoder_outputs": null, "dense_act_fn": null, "is_gated_act": null, `
	e := enginetest.Open(t, "cpu")
	for name, c := range map[string]struct {
		model string
		edit  edit
	}{
		"untied, and so unscaled":     {gatedT5, configuring(underived + `"tie_word_embeddings": false`)},
		"tied by default":             {reluT5, configuring(underived + `"tie_word_embeddings": null, "num_decoder_layers": null`)},
		"derived settings win":        {gatedT5, configuring(`"tie_word_embeddings": true, "feed_forward_proj": "relu"`)},
		"each name of the embedding":  {reluT5, copied},
		"only another of those names": {reluT5, renaming(shared, "decoder.embed_tokens.weight")},
		"an unused bias":              {reluT5, adding("decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight", 32, 2)},
		"no generation_config.json":   {reluT5, removing("generation_config.json")},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Less(t, logitError(t, t5Generator(t, e, edited(t, c.model, c.edit)), t5Cases(t, c.model)[0]), tinyTolerance)
		})
	}
}

func TestT5RefusesSettingsByName(t *testing.T) {
	for members, want := range map[string]string{
		`"model_type": "mt5"`:                                     `model_type is "mt5"`,
		`"architectures": ["T5EncoderModel"]`:                     "T5EncoderModel",
		`"dense_act_fn": "mish"`:                                  `dense_act_fn is "mish"`,
		`"dense_act_fn": null, "feed_forward_proj": "gated-mish"`: "feed_forward_proj",
		`"num_decoder_layers": 0`:                                 "num_decoder_layers is 0",
		`"relative_attention_num_buckets": 2`:                     "relative_attention_num_buckets is 2",
		`"relative_attention_max_distance": 16`:                   "relative_attention_max_distance, 16",
		`"pruned_heads": {"0": [1]}`:                              "pruned_heads",
		`"decoder_start_token_id": null`:                          "decoder_start_token_id",
		`"decoder_start_token_id": 9999`:                          "decoder_start_token_id",
	} {
		_, err := models.LoadSeq2Seq(t.Context(), edited(t, reluT5, removing("generation_config.json"), configuring(members)))
		assert.ErrorContains(t, err, want)
	}
	_, err := models.LoadLM(t.Context(), tiny(reluT5))
	assert.ErrorIs(t, err, models.ErrSeq2Seq)
	assert.ErrorIs(t, err, errors.ErrUnsupported)
}

func TestQuantisedT5IsT5WithItsWeightsRounded(t *testing.T) {
	e := enginetest.Open(t, "cpu")
	rounding := resaving(func(all tensors) {
		for name, v := range all {
			if shape := v.Shape(); len(shape) == 2 && shape[1]%32 == 0 {
				q, err := nn.Quantize(v, 8)
				require.NoError(t, err)
				rounded, err := engine.Compile(e, func(s *tensor.Scope, _ struct{}) *tensor.Tensor { return q.Get(s) }).Call(t.Context(), struct{}{})
				require.NoError(t, err)
				all[name] = tensor.NewVariable(tensor.From(enginetest.Floats(t, rounded), shape...))
			}
		}
	})
	for _, name := range []string{reluT5, gatedT5} {
		c := t5Cases(t, name)[0]
		quantised := t5Generator(t, e, tiny(name), models.Quantize(8), models.Float32Activations())
		assert.Greater(t, logitError(t, quantised, c), tinyTolerance)
		want := forcedLogits(t, t5Generator(t, e, edited(t, name, rounding)), c)
		assert.InDeltaSlice(t, want, forcedLogits(t, quantised, c), tinyTolerance)
	}
}

func TestT5ServesManyGoroutinesAndGoesOnAfterFailures(t *testing.T) {
	g := t5Generator(t, enginetest.Open(t, "cpu"), tiny(gatedT5))
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	var group sync.WaitGroup
	for _, c := range t5Cases(t, gatedT5) {
		group.Go(func() {
			assert.ErrorIs(t, collect(g.Generate(cancelled, c.Prompt, greedy(1))).Err, context.Canceled)
			assert.ErrorContains(t, collect(g.Generate(t.Context(), "\xff", greedy(1))).Err, "not UTF-8")
			for range g.Generate(t.Context(), c.Prompt, greedy(9)) {
				break
			}
			assert.Equal(t, c.Greedy, collect(g.Generate(t.Context(), c.Prompt, greedy(len(c.Greedy)))).IDs)
		})
	}
	group.Wait()
}

func TestT5TakesALongSourceInLinearMemoryUpToItsLimit(t *testing.T) {
	const tokens = 2048
	e := enginetest.Open(t, "cpu")
	g := t5Generator(t, e, tiny(gatedT5))
	require.NoError(t, collect(g.Generate(t.Context(), strings.Repeat(" a", tokens-1), greedy(1))).Err)
	assert.Less(t, int(e.Memory().Arena), tokens*tokens, "the bias alone would take 8 times that")

	err := collect(g.Generate(t.Context(), strings.Repeat(" a", 16384), greedy(1))).Err
	assert.ErrorIs(t, err, models.ErrTooLong)
	assert.ErrorContains(t, err, "16385 tokens, and the limit is 16384")
}
