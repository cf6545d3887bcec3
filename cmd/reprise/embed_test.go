package main

import (
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func embed(t *testing.T, args ...string) outcome {
	return reprise(t, append([]string{"embed", "--device", "cpu", "--model", tinyModels + "bert"}, args...)...)
}

func TestEmbedReadsFilesAsPeopleSaveThem(t *testing.T) {
	var expected struct {
		Texts      []string
		Embeddings struct{ Saved [][]float32 }
	}
	readExpected(t, "bert", &expected)
	short, long := expected.Texts[0], expected.Texts[2]
	content := "\uFEFF" + short + "\r\n \r\n" + long + strings.Repeat("and so on ", 20_000)

	withInput(t, content)
	for _, o := range []outcome{embed(t, "--json"), embed(t, "--json", fileOf(t, content))} {
		results := printed[embedded](t, o)
		require.Len(t, results, 2)
		assert.InDeltaSlice(t, expected.Embeddings.Saved[0], results[0].Embedding, 1e-5)
		assert.InDeltaSlice(t, expected.Embeddings.Saved[2], results[1].Embedding, 1e-5)
		assert.Equal(t, []any{1, false, 3, true}, []any{results[0].Line, results[0].Truncated, results[1].Line, results[1].Truncated})
		assert.Equal(t, "warning: line 3 is cut to the model's limit of 40 tokens\n", o.stderr)
	}
	assert.Len(t, strings.Fields(embed(t, fileOf(t, short)).stdout), len(expected.Embeddings.Saved[0]))
}

func TestEmbedKeepsTheOrderOfManyLines(t *testing.T) {
	results := printed[embedded](t, embed(t, "--json", fileOf(t, strings.Repeat("a\nb c d e f g h i\n", groupLines/2+1))))
	require.Len(t, results, groupLines+2)
	for i, r := range results {
		require.Equal(t, i+1, r.Line)
		require.InDeltaSlice(t, results[i%2].Embedding, r.Embedding, 1e-5)
	}
}

func TestEmbedNamesWhatIsWrong(t *testing.T) {
	for want, args := range map[string][]string{
		":2: it is not UTF-8":   {fileOf(t, "tea\ncaf\xe9\n")},
		"is a folder":           {t.TempDir()},
		`model_type is "llama"`: {fileOf(t, "a"), "--model", tinyModels + "llama"},
	} {
		o := embed(t, args...)
		assert.Equal(t, exitFailed, o.status, want)
		assert.Contains(t, o.stderr, want)
		assert.Empty(t, o.stdout, want)
	}
}

func TestDownloadsAreListedWhereThereIsNoTerminal(t *testing.T) {
	var out bytes.Buffer
	d := downloads{byteBar: byteBar{out: &out}}
	d.report("config.json", 5, 5)
	d.report("model.safetensors", 0, -1)
	d.report("model.safetensors", 9, 9)
	d.close()
	assert.Equal(t, "downloading config.json\ndownloading model.safetensors\n", out.String())
}
