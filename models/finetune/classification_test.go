package finetune

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/lora"
	"github.com/reprise/reprise/nn/weights"
)

const (
	tinyEncoders = "../testdata/encoders/"
	peftAdapters = "../lora/testdata/encoders/" // from reference/classifiers.py
)

func withoutDropout(t *testing.T, model string) string {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(model)))
	config := regexp.MustCompile(`(dropout\w*": )0\.\d+`).ReplaceAllString(contents(t, dir)["config.json"], "${1}0")
	require.NoError(t, os.WriteFile(filepath.Join(dir, "config.json"), []byte(config), 0o600))
	return dir
}

func TestAClassifiersLossFollowsThatOfTransformersAndPEFT(t *testing.T) {
	var expected struct {
		Examples map[string]string
		Cases    map[string]struct{ Losses []float64 }
	}
	text, err := os.ReadFile(peftAdapters + "expected.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &expected))
	var examples []Labelled
	for text, label := range expected.Examples {
		examples = append(examples, Labelled{Text: text, Label: label})
	}
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		e, families := open(), []string{"bert", "distilbert", "roberta", "xlm-roberta", "mpnet"}
		if e.Device().Spec != "cpu" && os.Getenv("REPRISE_TEST_LONG") != "1" {
			t.Skip("set REPRISE_TEST_LONG=1, since a software driver is slow to compile")
		}
		for _, family := range families {
			m, err := models.LoadClassifier(t.Context(), withoutDropout(t, tinyEncoders+family+"/texts"))
			require.NoError(t, err)
			r, err := OpenClassifier(t.Context(), e, m, examples, t.TempDir(), Settings{Steps: 5, Batch: 4, Rate: 0.02, Adapter: lora.Config{Rank: 2}})
			require.NoError(t, err)
			require.NoError(t, weights.Load(peftAdapters+family+"/adapter_model.safetensors", r.state.Adapter))
			var losses []float64
			require.NoError(t, r.Train(t.Context(), func(loss float64, _ int) { losses = append(losses, loss) }))
			require.NoError(t, r.Close())
			assert.InDeltaSlice(t, expected.Cases[family].Losses, losses, 1e-4, family)
		}
	})
}

// tallied returns so many different texts for each label.
func tallied(counts map[string]int) (examples []Labelled) {
	for label, count := range counts {
		for i := range count {
			examples = append(examples, Labelled{Text: fmt.Sprint(label, " ", i), Label: label})
		}
	}
	return examples
}

func classifierFor(t *testing.T, examples []Labelled) *models.Classifier {
	m, err := models.NewClassifier(t.Context(), tinyEncoders+"roberta/base", models.Head{Labels: Labels(examples)})
	require.NoError(t, err)
	return m
}

func TestAClassifiersRunResumesBitForBitAndSavesTheModelThatItMeasured(t *testing.T) {
	e, examples := enginetest.Open(t, "cpu"), tallied(map[string]int{"cat": 25, "goat": 15})
	// run trains to the end, or for some steps.
	run := func(dir string, budget int64, steps int) *Run {
		s := quick
		s.Steps, s.Batch, s.MemoryBudget = 6, 3, budget
		r, err := OpenClassifier(t.Context(), e, classifierFor(t, examples), examples, dir, s)
		require.NoError(t, err)
		defer r.Close()
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		err = r.Train(ctx, func(float64, int) {
			if steps--; steps == 0 {
				cancel()
			}
		})
		require.ErrorIs(t, err, ctx.Err())
		return r
	}
	whole, resumed := t.TempDir(), t.TempDir()
	r := run(whole, 0, -1)
	run(resumed, 0, 2)
	_, err := models.LoadClassifier(t.Context(), resumed)
	require.NoError(t, err, "a run that is stopped has a model too")
	slices.Reverse(examples)
	recomputed := run(resumed, 1, -1)
	assert.Greater(t, recomputed.step.Plans()[0].Kernels, r.step.Plans()[0].Kernels)
	for _, name := range []string{"model.safetensors", "adapter/adapter_model.safetensors"} {
		want, err := os.ReadFile(filepath.Join(whole, name))
		require.NoError(t, err)
		got, err := os.ReadFile(filepath.Join(resumed, name))
		require.NoError(t, err)
		assert.True(t, slices.Equal(want, got), name)
	}

	saved, err := models.LoadClassifier(t.Context(), whole)
	require.NoError(t, err)
	var texts []string
	for _, row := range r.data.heldOut {
		ids, _ := row.unpackLabelled()
		texts = append(texts, saved.Encoder.Tokenizer.Decode(ids[1:len(ids)-1]))
	}
	results, err := models.NewPredictor(e, saved).Classify(t.Context(), texts)
	require.NoError(t, err)
	var loss, right float64
	for i, result := range results {
		_, label := r.data.heldOut[i].unpackLabelled()
		if loss -= math.Log(float64(result.Scores[label])); result.Label == saved.Labels[label] {
			right++
		}
	}
	require.Len(t, texts, 8)
	assert.InDelta(t, right/8, r.Status().After.Accuracy, 1e-9)
	assert.InDelta(t, loss/8, r.Status().After.HeldOut, 1e-5)

	examples[0].Text += "!"
	_, err = OpenClassifier(t.Context(), e, classifierFor(t, examples), examples, whole, r.settings)
	require.ErrorContains(t, err, "with other data")
	_, err = Open(t.Context(), e, tiny(t, "llama"), sums(9), whole, r.settings)
	require.ErrorIs(t, err, ErrDifferentRun)

	require.NoError(t, os.Remove(filepath.Join(whole, stateFile)))
	_, err = OpenClassifier(t.Context(), e, classifierFor(t, examples), examples, whole, r.settings)
	require.ErrorContains(t, err, "has a model or an adapter already")
}

func TestHeldOutTextsAreInProportionAndHaveNoCopyInTraining(t *testing.T) {
	examples := tallied(map[string]int{"cat": 70, "goat": 25, "rare": 1})
	for _, e := range examples[:96] {
		examples = append(examples, e, Labelled{Text: " " + strings.ToUpper(strings.Replace(e.Text, " ", "\n ", 1)), Label: e.Label})
	}
	for i := range 4 {
		examples = append(examples, Labelled{Text: fmt.Sprint("either ", i), Label: "cat"}, Labelled{Text: fmt.Sprint("either ", i), Label: "goat", Origin: "here"})
	}
	m := classifierFor(t, examples)
	for seed := range uint64(8) {
		d, err := newLabelledData(t.Context(), m, examples, Settings{Length: 40, Seed: seed})
		require.NoError(t, err)
		words := func(row packedRow) []string {
			ids, _ := row.unpackLabelled()
			return strings.Fields(strings.ToLower(m.Encoder.Tokenizer.Decode(ids[1 : len(ids)-1])))
		}
		held := make(map[string]int)
		for _, row := range d.heldOut {
			text := words(row)
			held[text[0]]++
			assert.False(t, slices.ContainsFunc(d.training, func(other packedRow) bool { return slices.Equal(text, words(other)) }), text)
		}
		assert.Len(t, held, 2, "neither a label's only text, nor one with two labels")
		assert.InDelta(t, 14, held["cat"], 1)
		assert.InDelta(t, 5, held["goat"], 1)
		assert.Len(t, d.training, len(examples)-3*len(d.heldOut))
		assert.Equal(t, LabelSummary{
			Texts:    map[string]int{"cat": 74 - held["cat"], "goat": 29 - held["goat"], "rare": 1},
			Majority: "cat", MajorityShare: float64(held["cat"]) / float64(len(d.heldOut)),
			Repeats: 192, Conflicts: slices.Repeat([]string{"here"}, 4),
		}, d.summary)
	}
}

func TestTextsThatAreAlikeAsFarAsTheModelSeesAreCopies(t *testing.T) {
	// "he" is one token and "HE" two, so in small letters the ends of these would be seen.
	examples := []Labelled{{Text: "HEHE1", Label: "a"}, {Text: "HEHE2", Label: "a"}, {Text: "hehe2", Label: "a"}, {Text: "x", Label: "b"}}
	d, err := newLabelledData(t.Context(), classifierFor(t, examples), examples, Settings{Length: 6})
	require.NoError(t, err)
	assert.Equal(t, 2, d.summary.Repeats)
	assert.Equal(t, []string{"example 0", "example 1"}, d.cut)
}

func TestLabelsThatAreNumbersGoByTheirValues(t *testing.T) {
	assert.Equal(t, []string{"-1", "2", "10", "a", "b"}, Labels(tallied(map[string]int{"b": 2, "10": 1, "a": 1, "2": 3, "-1": 1})))
}
