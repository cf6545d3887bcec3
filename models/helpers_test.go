package models_test

import (
	"encoding/json"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/nn/weights"
	"github.com/reprise/reprise/tensor"
)

// These folders in testdata are written by reference/models.py.
var tinyLMs = []string{"gpt2", "llama", "qwen2", "qwen3"}

func tiny(name string) string { return filepath.Join("testdata", name) }

// lmCase is what transformers makes of a prompt.
type lmCase struct {
	Prompt string
	Chat   bool
	IDs    []int32

	Positions, Tokens []int
	Logits            [][]float32 // at those positions, of those tokens

	Greedy []int32
	Text   string
}

// encoderCases is what sentence-transformers makes of texts, with each of some settings.
type encoderCases struct {
	Texts      []string
	Embeddings map[string][][]float32
}

func readJSON[T any](t testing.TB, path ...string) (value T) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &value))
	require.NotEmpty(t, value)
	return value
}

func casesOf(t testing.TB, name string) []lmCase {
	return readJSON[[]lmCase](t, tiny(name), "expected.json")
}

func loadLM(t testing.TB, model string, opts ...models.LoadOption) *models.LM {
	t.Helper()
	m, err := models.LoadLM(t.Context(), model, opts...)
	require.NoError(t, err)
	return m
}

func loadEncoder(t testing.TB, model string) *models.Encoder {
	t.Helper()
	m, err := models.LoadEncoder(t.Context(), model)
	require.NoError(t, err)
	return m
}

// greedy takes n tokens, and does not stop before.
func greedy(n int) models.GenerateOptions {
	return models.GenerateOptions{MaxTokens: n, Stop: []int32{}}
}

// output is all that a generation yielded.
type output struct {
	IDs  []int32
	Text string
	End  models.End
	Err  error
}

func collect(tokens iter.Seq2[models.Token, error]) (o output) {
	for token, err := range tokens {
		if o.Err = err; err == nil {
			o.IDs, o.Text, o.End = append(o.IDs, token.ID), o.Text+token.Text, token.End
		}
	}
	return o
}

// An edit changes a copy of a model's folder.
type edit func(t testing.TB, dir string)

func edited(t testing.TB, name string, edits ...edit) string {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(tiny(name))))
	for _, e := range edits {
		e(t, dir)
	}
	return dir
}

func writing(file, content string) edit {
	return func(t testing.TB, dir string) {
		require.NoError(t, os.WriteFile(filepath.Join(dir, file), []byte(content), 0o600))
	}
}

func removing(file string) edit {
	return func(t testing.TB, dir string) { require.NoError(t, os.Remove(filepath.Join(dir, file))) }
}

func rewriting(file string, change func(string) string) edit {
	return func(t testing.TB, dir string) {
		text, err := os.ReadFile(filepath.Join(dir, file))
		require.NoError(t, err)
		writing(file, change(string(text)))(t, dir)
	}
}

// setting adds the members of a JSON object, given without its braces, to the one in a file.
func setting(file, members string) edit {
	return func(t testing.TB, dir string) {
		all := readJSON[map[string]json.RawMessage](t, dir, file)
		var more map[string]json.RawMessage
		require.NoError(t, json.Unmarshal([]byte("{"+members+"}"), &more))
		maps.Copy(all, more)
		text, err := json.Marshal(all)
		require.NoError(t, err)
		writing(file, string(text))(t, dir)
	}
}

// appending is as setting, for members that encoding/json would refuse.
func appending(file, members string) edit {
	return rewriting(file, func(text string) string {
		return strings.TrimSuffix(strings.TrimSpace(text), "}") + ", " + members + "}"
	})
}

func configuring(members string) edit { return setting("config.json", members) }

type tensors = map[string]*tensor.Variable

// resaving saves the weights again, as one file, which is preferred to any shards.
func resaving(change func(tensors)) edit {
	return func(t testing.TB, dir string) {
		file, err := weights.Open(dir)
		require.NoError(t, err)
		all := tensors{}
		for _, name := range file.Names() {
			value, err := file.Tensor(name)
			require.NoError(t, err)
			all[name] = tensor.NewVariable(value)
		}
		file.Close()
		change(all)
		require.NoError(t, weights.Save(filepath.Join(dir, "model.safetensors"), all))
	}
}

func renaming(oldNew ...string) edit {
	return resaving(func(all tensors) {
		old := maps.Clone(all)
		clear(all)
		for name, v := range old {
			all[strings.NewReplacer(oldNew...).Replace(name)] = v
		}
	})
}

func adding(name string, dims ...int) edit {
	return resaving(func(all tensors) { all[name] = tensor.NewVariable(tensor.Ones(dims...)) })
}
