package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const tinyBERT = tinyModels + "encoders/bert/"

func predicted(t *testing.T, command, model string, args ...string) outcome {
	return reprise(t, append([]string{command, "--device", "cpu", "--model", model}, args...)...)
}

// asSaved returns a file as Windows saves it, with the texts on lines 1, 3, 5 and so on.
func asSaved(t *testing.T, texts ...string) string {
	return fileOf(t, "\uFEFF"+strings.Join(texts, "\r\n \r\n")+"\r\n")
}

func TestClassifyGivesEachLineItsBestLabel(t *testing.T) {
	var expected struct {
		Texts struct {
			Texts []string
			Best  []classified
		}
	}
	readExpected(t, "encoders/bert", &expected)
	c := expected.Texts
	file := asSaved(t, c.Texts[2:]...)
	o := predicted(t, "classify", tinyBERT+"texts", "--json", file)
	results := printed[classified](t, o)
	require.Len(t, results, len(c.Texts)-2)
	for i, want := range c.Best[2:] {
		assert.InDelta(t, want.Score, results[i].Score, 1e-5)
		assert.Equal(t, classified{Line: 2*i + 1, Label: want.Label, Score: results[i].Score, Truncated: i == 0}, results[i])
	}
	assert.Equal(t, "warning: line 1 is cut to the model's limit of 48 tokens\n", o.stderr)
	assert.Regexp(t, `^1\t`+c.Best[2].Label+`\t0\.\d{4}\n3\t`, predicted(t, "classify", tinyBERT+"texts", file).stdout)
}

func TestClassifyGivesEveryScoreWhereLabelsDoNotExcludeEachOther(t *testing.T) {
	var expected struct {
		Texts struct {
			Texts  []string
			Logits [][]float32
		}
	}
	readExpected(t, "encoders/bert", &expected)
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(tinyBERT+"texts")))
	config, err := os.ReadFile(filepath.Join(dir, "config.json"))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "config.json"), slices.Concat([]byte(`{"problem_type": "regression",`), config[1:]), 0o600))

	file, logits := fileOf(t, expected.Texts.Texts[0]), expected.Texts.Logits[0]
	results := printed[classified](t, predicted(t, "classify", dir, "--json", file))
	require.Len(t, results, 1)
	assert.InDeltaMapValues(t, map[string]float32{"red": logits[0], "green": logits[1], "blue": logits[2]}, results[0].Scores, 1e-5)
	assert.Len(t, strings.Fields(predicted(t, "classify", dir, file).stdout), 7)
}

func TestRerankSortsAllLinesAndKeepsTheirNumbers(t *testing.T) {
	var expected struct {
		Pairs      [][2]string
		PairLogits [][1]float32
	}
	readExpected(t, "encoders/bert/rerank", &expected)
	var texts []string
	for i := range groupLines + 1 {
		texts = append(texts, expected.Pairs[i%len(expected.Pairs)][1])
	}
	o := predicted(t, "rerank", tinyBERT+"rerank", "--json", "--query", expected.Pairs[0][0], asSaved(t, texts...))
	results := printed[ranked](t, o)
	require.Len(t, results, len(texts))
	for i, r := range results {
		require.Equal(t, texts[r.Line/2], r.Text)
		require.InDelta(t, expected.PairLogits[r.Line/2%len(expected.Pairs)][0], r.Score, 1e-5)
		require.LessOrEqual(t, r.Score, results[max(i-1, 0)].Score)
	}
	assert.Contains(t, o.stderr, "the query and line 3 together are cut")
}

func TestTagGivesOffsetsIntoEachLine(t *testing.T) {
	var expected struct {
		Tokens struct {
			Texts    []string
			Entities [][]entity
		}
	}
	readExpected(t, "encoders/bert", &expected)
	c := expected.Tokens
	o := predicted(t, "tag", tinyBERT+"tokens", "--json", asSaved(t, c.Texts[0], "\u200B", c.Texts[2]))
	results := printed[tagged](t, o)
	require.Len(t, results, 3)
	for i, want := range c.Entities {
		assert.Equal(t, 2*i+1, results[i].Line)
		require.Len(t, results[i].Entities, len(want))
		for j, got := range results[i].Entities {
			got.Score = want[j].Score
			assert.Equal(t, want[j], got)
		}
	}
	assert.Contains(t, o.stdout, `{"line":3,"entities":[]}`)
	assert.Empty(t, o.stderr)
}

func TestAModelOfTheWrongKindIsNamedBeforeAnyLine(t *testing.T) {
	empty := fileOf(t, "")
	for want, o := range map[string]outcome{
		"needs fine-tuning first": predicted(t, "classify", tinyBERT+"base", empty),
		"tag with it":             predicted(t, "classify", tinyBERT+"tokens", empty),
		"reads one file":          predicted(t, "classify", tinyBERT+"texts", empty, empty),
		"classify with it":        predicted(t, "tag", tinyBERT+"texts", empty),
		"rerank or classify":      predicted(t, "tag", tinyBERT+"rerank", empty),
		"use a cross-encoder":     predicted(t, "rerank", tinyBERT+"texts", "--query", "q", empty),
		"the query is empty":      predicted(t, "rerank", tinyBERT+"rerank", "--query", " ", empty),
		"the query is not UTF-8":  predicted(t, "rerank", tinyBERT+"rerank", "--query", "\xff", empty),
	} {
		assert.Equal(t, exitFailed, o.status, want)
		assert.Contains(t, o.stderr, want)
	}
}
