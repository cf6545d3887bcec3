package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/inspect"
	"github.com/reprise/reprise/tensor"
)

// reportOn inspects a file both ways, and checks that neither prints what a terminal would obey.
func reportOn(t *testing.T, path string) (r inspect.Report) {
	text, data := reprise(t, "inspect", path), reprise(t, "inspect", path, "--json")
	require.Zero(t, text.status+data.status, data.stderr)
	require.Len(t, jsonLines(t, data.stdout), 1)
	require.NoError(t, json.Unmarshal([]byte(data.stdout), &r))
	assert.False(t, strings.ContainsFunc(text.stdout+data.stdout, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }), text.stdout)
	assert.Equal(t, len(r.Unsupported) == 0, strings.Contains(text.stdout, "Nothing is unsupported"))
	return r
}

func TestInspectDescribesAnONNXModel(t *testing.T) {
	r := reportOn(t, namedFile(t, "no extension", doubling(onnxFloat32)))
	assert.Equal(t, []inspect.Tensor{{Name: "x", DType: "float32", Shape: []int64{-1, 2}, Axes: []string{"batch", ""}}}, r.Inputs)
	assert.Equal(t, inspect.Tensor{Name: "shape", DType: "int64"}, r.Outputs[1])
	assert.Equal(t, []any{"onnx", "17", map[string]int{"Add": 1, "Shape": 1}, []string{}}, []any{r.Format, r.Metadata["opset.ai.onnx"], r.Ops, r.Unsupported})
}

func TestInspectTakesAnONNXModelByName(t *testing.T) {
	cache, commit := t.TempDir(), strings.Repeat("c", 40)
	t.Setenv("HF_HUB_CACHE", cache)
	t.Setenv("HF_HUB_OFFLINE", "1")
	require.NoError(t, os.CopyFS(filepath.Join(cache, "models--owner--name"), fstest.MapFS{
		"refs/main": {Data: []byte(commit)},
		"snapshots/" + commit + "/onnx/model.onnx": {Data: []byte(doubling(onnxFloat32))},
	}))
	for _, name := range []string{"owner/name", "owner/name:onnx/model.onnx"} {
		assert.Equal(t, map[string]int{"Add": 1, "Shape": 1}, reportOn(t, name).Ops, name)
	}
	assert.Contains(t, reprise(t, "inspect", "owner/other").stderr, "the name of an ONNX model")
	assert.NotContains(t, reprise(t, "inspect", "folder/absent.gguf").stderr, "ONNX")
}

func TestInspectListsAllThatAnONNXModelWouldBeRefusedFor(t *testing.T) {
	const odd = "\x1b[2J\u009b\u202e\n\t"
	r := reportOn(t, namedFile(t, "m.onnx", onnxFile(
		1, proto(1, odd, 1, "w", 1, "small", 2, "a", 3, odd, 4, "New"+odd),
		1, proto(1, "a", 2, "y", 4, "Relu", 5, proto(1, "slope", 3, 1, 20, 2)),
		5, proto(1, 1<<20, 2, onnxFloat32, 8, "w", 13, proto(1, "location", 2, "absent.bin"), 14, 1),
		5, proto(2, onnxFloat32, 8, "small", 13, proto(1, "location", 2, "absent.bin"), 14, 1),
		11, onnxRows(odd, onnxFloat64), 12, onnxRows("y", onnxFloat32))))
	assert.Equal(t, odd, r.Inputs[0].Name)
	assert.Equal(t, inspect.Tensor{Name: "w", DType: "float32", Shape: []int64{1 << 20}, Node: odd}, r.Tensors[0])
	require.Len(t, r.Unsupported, 4)
	for i, want := range []string{"absent.bin", "float64", "the op is not supported", `attribute "slope"`} {
		assert.Contains(t, r.Unsupported[i], want)
	}
}

func TestInspectDescribesSafetensors(t *testing.T) {
	r := reportOn(t, safetensorsOf(t, namedTensors{"b": tensor.Scalar[int8](1), "a": tensor.Ones(2, 3)}))
	assert.Equal(t, []inspect.Tensor{{Name: "a", DType: "float32", Shape: []int64{2, 3}}, {Name: "b", DType: "int8", Shape: []int64{}}}, r.Tensors)
	r = reportOn(t, namedFile(t, "blob", float64s()))
	assert.Equal(t, []any{"safetensors", []string{`type F64 is not supported, as in "x"`}}, []any{r.Format, r.Unsupported})
}

func TestInspectDescribesGGUF(t *testing.T) {
	const path = tinyModels + "gguf/phi3.gguf"
	r := reportOn(t, path)
	assert.Equal(t, []any{"gguf", "phi3", []string{}}, []any{r.Format, r.Metadata["general.architecture"], r.Unsupported})
	assert.Contains(t, r.Metadata["tokenizer.ggml.tokens"], "a list of ")

	r = reportOn(t, namedFile(t, "blob", strings.ReplaceAll(contentOf(t, path), "phi3", "phi9")))
	assert.Contains(t, r.Unsupported[0], `general.architecture is "phi9"`)
	assert.NotEmpty(t, r.Tensors)

	changes := strings.NewReplacer("attn_qkv", "attn_new", "attention.head_count_kv", "attention.head_count_xy", "rope.freq_base", "rope.freq_next")
	r = reportOn(t, namedFile(t, "blob", changes.Replace(contentOf(t, path))))
	require.Len(t, r.Unsupported, 3)
	for i, want := range []string{"head_count_xy", "freq_next", "attn_new"} {
		assert.Contains(t, r.Unsupported[i], want)
	}
}

func TestInspectDescribesExportedFunctions(t *testing.T) {
	e, err := engine.Open(engine.Device("cpu"))
	require.NoError(t, err)
	defer e.Close()
	type batch struct{ X *tensor.Tensor }
	w, path := tensor.NewParam(tensor.Ones(2, 3)), filepath.Join(t.TempDir(), "functions")
	f := engine.Compile(e, func(s *tensor.Scope, in batch) namedTensors { return namedTensors{"y": in.X.MatMul(w.Get(s)).Tanh()} })
	require.NoError(t, engine.Export(t.Context(), path, map[string]*tensor.Variable{"w": w}, f.Entry("f", batch{tensor.Ones(1, 2)}, batch{tensor.Ones(4, 2)})))

	r, stored := reportOn(t, path), []inspect.Tensor{{Name: "w", DType: "float32", Shape: []int64{2, 3}}}
	assert.Equal(t, stored, r.Tensors)
	assert.Equal(t, inspect.Tensor{Name: "X", DType: "float32", Shape: []int64{1, 2}, Function: "f", Signature: 1}, r.Inputs[0])
	assert.Equal(t, inspect.Tensor{Name: "y", DType: "float32", Shape: []int64{4, 3}, Function: "f", Signature: 2}, r.Outputs[1])
	assert.Equal(t, 2, r.Ops["tanh"])

	content := contentOf(t, path)
	r = reportOn(t, namedFile(t, "later", strings.ReplaceAll(content, "tanh", "next")))
	assert.Equal(t, stored, r.Tensors)
	assert.Contains(t, r.Unsupported[0], `does not know the op "next"`)
	assert.Contains(t, reprise(t, "inspect", namedFile(t, "short", content[:len(content)-1])).stderr, "cut short")
}

func TestInspectRefusesWhatIsNoModel(t *testing.T) {
	for want, path := range map[string]string{
		"is not ONNX, GGUF":     fileOf(t, pangram),
		"text.txt is not ONNX":  fileOf(t, ""),
		"is not a regular file": t.TempDir(),
		"absent.onnx":           filepath.Join(t.TempDir(), "absent.onnx"),
		"Git LFS":               namedFile(t, "m.onnx", "version https://git-lfs.github.com/spec/v1\n"),
	} {
		o := reprise(t, "inspect", path, "--json")
		assert.Equal(t, outcome{exitFailed, "", o.stderr}, o)
		assert.Contains(t, o.stderr, want)
	}
}
