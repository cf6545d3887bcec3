package models_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"math"
	"path"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/tensor"
)

// textCases is what transformers makes of texts and pairs with a classifier.
type textCases struct {
	Texts              []string
	Pairs              [][2]string
	Logits, PairLogits [][]float32
	Best               []models.Prediction
}

// tokenCases is the entities that it finds in texts.
type tokenCases struct {
	Texts    []string
	Entities [][]models.Entity
}

func quietPredictor(t *testing.T, e *engine.Engine, model string) *models.Predictor {
	p := models.NewPredictor(e, loadClassifier(t, model))
	p.Logger = slog.New(slog.DiscardHandler)
	return p
}

func checkTexts(t *testing.T, e *engine.Engine, model string, c textCases, tolerance float64) {
	t.Helper()
	p := quietPredictor(t, e, model)
	texts, err := p.Classify(t.Context(), c.Texts)
	require.NoError(t, err)
	pairs, err := p.ClassifyPairs(t.Context(), c.Pairs)
	require.NoError(t, err)
	got, want := slices.Concat(texts, pairs), slices.Concat(c.Logits, c.PairLogits)
	require.Len(t, got, len(want))
	for i := range want {
		assert.InDeltaSlice(t, want[i], got[i].Logits, tolerance, "input %d", i)
	}
	for i, best := range c.Best {
		assert.Equal(t, best.Label, texts[i].Label)
		assert.InDelta(t, best.Score, texts[i].Score, tolerance)
	}
}

func checkTags(t *testing.T, e *engine.Engine, model string, c tokenCases) {
	t.Helper()
	got, err := quietPredictor(t, e, model).Tag(t.Context(), c.Texts)
	require.NoError(t, err)
	require.Len(t, got, len(c.Entities))
	require.NotEmpty(t, slices.Concat(c.Entities...))
	for i, entities := range c.Entities {
		require.Len(t, got[i], len(entities), "text %d", i)
		for j, want := range entities {
			assert.InDelta(t, want.Score, got[i][j].Score, 1e-4)
			want.Score = got[i][j].Score
			assert.Equal(t, want, got[i][j])
		}
	}
}

func TestALeadingControlCharacterDoesNotShiftEntities(t *testing.T) {
	saved := readJSON[struct{ Normalizer json.RawMessage }](t, "tokenizer/testdata/xlmr", "tokenizer.json")
	model := edited(t, "encoders/xlm-roberta/tokens", setting("tokenizer.json", `"normalizer": `+string(saved.Normalizer)))
	const text = "the keeper wrote the weather in a book"
	got, err := quietPredictor(t, enginetest.Open(t, "cpu"), model).Tag(t.Context(), []string{text, "\x1b" + text})
	require.NoError(t, err)
	require.NotEmpty(t, got[0])
	require.Len(t, got[1], len(got[0]))
	for i, e := range got[1] {
		assert.Equal(t, got[0][i], models.Entity{Label: e.Label, Text: e.Text, Start: e.Start - 1, End: e.End - 1, Score: got[0][i].Score})
	}
}

func TestTheProblemTypeDecidesTheScores(t *testing.T) {
	e, c := enginetest.Open(t, "cpu"), casesOfFamily(t, "bert").Texts
	for problem, score := range map[string]func(float64) float64{
		"regression":                 func(x float64) float64 { return x },
		"multi_label_classification": func(x float64) float64 { return 0.5 + math.Tanh(x/2)/2 },
	} {
		got, err := quietPredictor(t, e, edited(t, "encoders/bert/texts", configuring(fmt.Sprintf(`"problem_type": %q`, problem)))).Classify(t.Context(), c.Texts[:1])
		require.NoError(t, err)
		for i, logit := range c.Logits[0] {
			assert.InDelta(t, score(float64(logit)), got[0].Scores[i], tinyTolerance, problem)
		}
		assert.Equal(t, models.Prediction{Label: c.Best[0].Label, Score: slices.Max(got[0].Scores)}, got[0].Prediction)
	}
}

func TestAPairHasNoTypeIDsIfTheTokenizerIsSetToGiveNone(t *testing.T) {
	e, logits := enginetest.Open(t, "cpu"), make(map[string][]float32)
	for _, names := range []string{`"input_ids"`, `"input_ids", "token_type_ids"`} {
		p := quietPredictor(t, e, edited(t, "encoders/bert/texts", setting("tokenizer_config.json", `"model_input_names": [`+names+`]`)))
		pair, err := p.ClassifyPairs(t.Context(), [][2]string{{"the cat", "it sat"}})
		require.NoError(t, err)
		joined, err := p.Classify(t.Context(), []string{"the cat [SEP] it sat"})
		require.NoError(t, err)
		logits[names], logits["joined"] = pair[0].Logits, joined[0].Logits
	}
	assert.Equal(t, logits["joined"], logits[`"input_ids"`])
	assert.InDeltaSlice(t, casesOfFamily(t, "bert").Texts.PairLogits[0], logits[`"input_ids", "token_type_ids"`], tinyTolerance)
	assert.NotEqual(t, logits["joined"], logits[`"input_ids", "token_type_ids"`])
}

func TestALongTextTakesNoMoreMemoryToClassifyThanToEncode(t *testing.T) {
	m, texts := loadClassifier(t, tinyEncoder("bert", "texts")), []string{strings.Repeat("lighthouse ", 20000)}
	p := quietPredictor(t, enginetest.Open(t, "cpu"), tinyEncoder("bert", "texts"))
	allocated := func(run func()) uint64 {
		var before, after runtime.MemStats
		run() // which compiles
		runtime.ReadMemStats(&before)
		run()
		runtime.ReadMemStats(&after)
		return after.TotalAlloc - before.TotalAlloc
	}
	assert.Less(t, allocated(func() {
		_, err := p.Classify(t.Context(), texts)
		require.NoError(t, err)
	}), 2*allocated(func() { m.Encoder.Tokenizer.Encode(texts[0]) }))
}

func TestRerankPutsTheBestFirstAndReportsCuts(t *testing.T) {
	c := readJSON[textCases](t, tinyEncoder("bert", "rerank"), "expected.json")
	var texts []string
	for _, pair := range c.Pairs {
		texts = append(texts, pair[1])
	}
	var log bytes.Buffer
	p := models.NewPredictor(enginetest.Open(t, "cpu"), loadClassifier(t, tinyEncoder("bert", "rerank")))
	p.Logger = slog.New(slog.NewTextHandler(&log, nil))
	got, err := p.Rerank(t.Context(), c.Pairs[0][0], texts)
	require.NoError(t, err)
	require.Len(t, got, len(texts))
	for i, r := range got {
		assert.InDelta(t, c.PairLogits[r.Index][0], r.Score, tinyTolerance)
		assert.Equal(t, len(texts[r.Index]) > 100, r.Truncated)
		if i > 0 {
			assert.Less(t, r.Score, got[i-1].Score)
		}
	}
	assert.Contains(t, log.String(), "texts=1 limit=48")
}

func TestATextsResultDoesNotDependOnItsCompanions(t *testing.T) {
	c, m := casesOfFamily(t, "mpnet").Base, loadEncoder(t, tinyEncoder("mpnet", "base"))
	table, err := m.Tokens.Weight.Load()
	require.NoError(t, err)
	z := tensor.From(m.Tokenizer.Encode("z")[1:2])
	require.NoError(t, m.Tokens.Weight.Store(table.Put(0, z, tensor.Full(tensor.Float32, math.NaN(), 1, table.Dim(1)))))
	embedder := models.NewEmbedder(enginetest.Open(t, "cpu"), m)
	for _, copies := range []int{0, 1, 30} {
		for _, words := range []int{1, 14, 100} {
			companions := slices.Repeat([]string{strings.Repeat("z ", words)}, copies)
			got, err := embedder.Embed(t.Context(), slices.Concat(companions, c.Texts[5:], companions))
			require.NoError(t, err)
			assert.InDeltaSlice(t, c.Embeddings["saved"][5], got[copies].Vector, tinyTolerance, "%d texts of %d words", copies, words)
			assert.True(t, copies == 0 || math.IsNaN(float64(got[0].Vector[0])))
		}
	}
}

func TestAPredictorRefusesWhatItsModelCannotDo(t *testing.T) {
	e, ctx, one := enginetest.Open(t, "cpu"), t.Context(), []string{"a"}
	texts, tokens := quietPredictor(t, e, tinyEncoder("bert", "texts")), quietPredictor(t, e, tinyEncoder("bert", "tokens"))
	damaged := quietPredictor(t, e, edited(t, "encoders/bert/texts", resaving(func(all tensors) {
		all["classifier.bias"] = tensor.NewVariable(tensor.Full(tensor.Float32, math.NaN(), 3))
	})))
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	failure := func(_ any, err error) error { return err }
	for want, err := range map[string]error{
		"tag with it":              failure(tokens.Classify(ctx, one)),
		"labels tokens":            failure(tokens.Rerank(ctx, "q", one)),
		"classify with it":         failure(texts.Tag(ctx, one)),
		"the model has 3 labels":   failure(texts.Rerank(ctx, "q", one)),
		"texts[1] is not UTF-8":    failure(tokens.Tag(ctx, []string{"a", "caf\xe9"})),
		"second text of pairs[0] ": failure(texts.ClassifyPairs(ctx, [][2]string{{"a", "\xff"}})),
		"NaN or infinite":          failure(damaged.Classify(ctx, one)),
		"context canceled":         failure(texts.Classify(cancelled, one)),
	} {
		assert.ErrorContains(t, err, want)
	}
}

func TestRealEncodersMatchTransformers(t *testing.T) {
	needRealModels(t)
	recorded := func(model string) string { return "testdata/real/" + path.Base(model) + ".json" }
	each := func(check func(*testing.T, *engine.Engine, string), names ...string) {
		for _, model := range names {
			t.Run(path.Base(model), func(t *testing.T) { check(t, enginetest.Open(t, "cpu"), model) })
		}
	}
	each(func(t *testing.T, e *engine.Engine, model string) {
		c := readJSON[encoderCases](t, recorded(model))
		got, err := quietEmbedder(t, e, model).Embed(t.Context(), c.Texts)
		require.NoError(t, err)
		require.Len(t, c.Embeddings["first"], len(got))
		for i, want := range c.Embeddings["first"] {
			t.Logf("text %d differs by at most %.1e", i, distance(want, got[i].Vector))
			assert.InDeltaSlice(t, want, got[i].Vector[:len(want)], 2e-5)
		}
	}, "sentence-transformers/all-mpnet-base-v2", "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", "FacebookAI/xlm-roberta-base")
	each(func(t *testing.T, e *engine.Engine, model string) {
		checkTexts(t, e, model, readJSON[textCases](t, recorded(model)), 1e-4)
	}, "cross-encoder/ms-marco-MiniLM-L6-v2", "distilbert/distilbert-base-uncased-finetuned-sst-2-english")
	each(func(t *testing.T, e *engine.Engine, model string) {
		checkTags(t, e, model, readJSON[tokenCases](t, recorded(model)))
	}, "dslim/bert-base-NER")
}
