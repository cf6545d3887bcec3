package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/nn/weights"
	"github.com/reprise/reprise/tensor"
)

const (
	version1  = "testdata/version1/"
	stateFile = "training_state.safetensors"
)

func copyOf(t *testing.T, dir string) string {
	t.Helper()
	copied := t.TempDir()
	require.NoError(t, os.CopyFS(copied, os.DirFS(dir)))
	return copied
}

func contentOf(t *testing.T, path ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(content)
}

// asVersion1 gives the command that began the runs in that folder.
func asVersion1(t *testing.T, out, data string, more ...string) outcome {
	return reprise(t, append([]string{
		"finetune", "--model", tinyModels + "llama", "--data", data, "--out", out,
		"--steps=10", "--batch=2", "--rank=2", "--rate=0.02", "--dropout=0.1", "--device=cpu", "--json",
	}, more...)...)
}

func resultOf(t *testing.T, o outcome) map[string]any {
	t.Helper()
	require.Zero(t, o.status, o.stderr)
	return jsonLines(t, o.stdout)[0]
}

func tensorsOf(t *testing.T, path string) map[string]*tensor.Tensor {
	t.Helper()
	f, err := weights.Open(path)
	require.NoError(t, err)
	defer f.Close()
	tensors := make(map[string]*tensor.Tensor)
	for _, name := range f.Names() {
		tensors[name], err = f.Tensor(name)
		require.NoError(t, err)
	}
	return tensors
}

func TestARunOfVersion1EndsWhereThatReleaseEndedIt(t *testing.T) {
	out := copyOf(t, version1+"chats")
	for _, at := range []float64{5, 10} {
		o := asVersion1(t, out, version1+"chats.jsonl")
		r := resultOf(t, o)
		assert.NotContains(t, o.stderr, "warning")
		assert.Equal(t, []any{at, 6.779618198807175, 6.350799560546875}, []any{r["resumed_at"], r["first_loss"], r["first_held_out_loss"]})
		assert.InDelta(t, 4.468828, r["last_loss"], 1e-4)
		assert.InDelta(t, 4.569538, r["last_held_out_loss"], 1e-4)
	}
	got, want := tensorsOf(t, filepath.Join(out, "adapter_model.safetensors")), tensorsOf(t, version1+"chats.finished.safetensors")
	require.Len(t, got, len(want))
	for name := range want {
		assert.InDeltaSlice(t, enginetest.Floats(t, want[name]), enginetest.Floats(t, got[name]), 1e-4, name)
	}

	out = copyOf(t, version1+"sums")
	assert.Contains(t, asVersion1(t, out, version1+"sums.csv").stderr, "as plain text, give --format text")
	assert.InDelta(t, 4.892564, resultOf(t, asVersion1(t, out, version1+"sums.csv", "--format=text"))["last_loss"], 1e-4)
}

func TestAnAdapterOfVersion1GeneratesAsInThatRelease(t *testing.T) {
	r := resultOf(t, reprise(t, "generate", "--model", tinyModels+"llama", "--adapter", version1+"chats",
		"--prompt", "It is", "--max-tokens=8", "--temperature=0", "--device=cpu", "--json"))
	assert.Equal(t, []any{131.0, 55.0, 211.0, 211.0, 114.0, 211.0, 211.0, 87.0}, r["ids"]) // without it, they begin with 156
}

func TestARunOfVersion1GoesOnWithTheRightRows(t *testing.T) {
	dated := copyOf(t, tinyModels+"llama")
	require.NoError(t, os.WriteFile(filepath.Join(dated, "chat_template.jinja"), []byte(contentOf(t, version1, "dated.jinja")), 0o600))
	for folder, c := range map[string]struct{ data, model string }{
		"keys":  {version1 + "keys.jsonl", tinyModels + "llama"},
		"dated": {version1 + "chats.jsonl", dated},
	} {
		out := copyOf(t, version1+folder)
		copied := time.Date(2026, time.December, 9, 12, 0, 0, 0, time.Local) // some days after the run
		require.NoError(t, os.Chtimes(filepath.Join(out, stateFile), copied, copied))

		other := fileOf(t, strings.Replace(contentOf(t, c.data), "It is 11", "It is 12", 1))
		assert.Contains(t, asVersion1(t, out, other, "--model", c.model).stderr, "with other data", folder)

		o := asVersion1(t, out, c.data, "--model", c.model)
		r := resultOf(t, o)
		assert.Contains(t, o.stderr, "an earlier release began this run", folder)
		assert.Equal(t, []any{5.0, 10.0}, []any{r["resumed_at"], r["steps"]}, folder)
		assert.Less(t, r["last_loss"], r["first_loss"], folder)

		r["resumed_at"] = 10.0
		assert.Equal(t, r, resultOf(t, asVersion1(t, out, c.data, "--model", c.model)), folder)
		if folder == "keys" { // a new run has the same rows, unless they have its date
			assert.Equal(t, resultOf(t, asVersion1(t, t.TempDir(), c.data))["first_loss"], r["first_loss"])
		} else {
			assert.Contains(t, contentOf(t, out, stateFile), "2026-12-01")
		}
	}
}

func TestARunOfVersion1IsStillRefusedToAnother(t *testing.T) {
	// Version 1's digest leaves out these weights.
	retouched := copyOf(t, tinyModels+"llama")
	shards, err := filepath.Glob(filepath.Join(retouched, "*.safetensors"))
	require.NoError(t, err)
	for _, shard := range shards {
		variables := make(map[string]*tensor.Variable)
		for name, value := range tensorsOf(t, shard) {
			if strings.HasSuffix(name, "v_proj.weight") {
				value = tensor.Full(value.DType(), 0, value.Shape()...)
			}
			variables[name] = tensor.NewVariable(value)
		}
		require.NoError(t, weights.Save(shard, variables))
	}

	relaid := copyOf(t, tinyModels+"llama")
	require.NoError(t, os.WriteFile(filepath.Join(relaid, "chat_template.jinja"), []byte("Chat:"+contentOf(t, relaid, "chat_template.jinja")), 0o600))

	out, data := copyOf(t, version1+"chats"), version1+"chats.jsonl"
	for _, c := range []struct {
		outcome
		want string
	}{
		{asVersion1(t, out, data, "--rate=0.01"), "with rate 0.02, not 0.01"},
		{asVersion1(t, out, fileOf(t, contentOf(t, data)+chatRecord)), "with other data"},
		{asVersion1(t, out, data, "--model", relaid), "laid out its chats differently"},
		{asVersion1(t, out, data, "--model", retouched), "with another model"},
	} {
		assert.Equal(t, exitFailed, c.status)
		assert.Contains(t, c.stderr, c.want)
	}
	assert.True(t, contentOf(t, version1, "chats", stateFile) == contentOf(t, out, stateFile))
}
