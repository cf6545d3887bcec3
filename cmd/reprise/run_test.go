package main

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/reprise/reprise/nn/weights"
	"github.com/reprise/reprise/tensor"
)

// proto encodes a message from its fields' numbers and values.
func proto(pairs ...any) string {
	var data []byte
	for ; len(pairs) > 0; pairs = pairs[2:] {
		switch number := protowire.Number(pairs[0].(int)); v := pairs[1].(type) {
		case int:
			data = protowire.AppendVarint(protowire.AppendTag(data, number, protowire.VarintType), uint64(v))
		case string:
			data = protowire.AppendString(protowire.AppendTag(data, number, protowire.BytesType), v)
		}
	}
	return string(data)
}

// ONNX's numbers for types.
const onnxFloat32, onnxInt64, onnxFloat64 = 1, 7, 11

// onnxRows declares a value of shape [batch 2].
func onnxRows(name string, elem int) string {
	return proto(1, name, 2, proto(1, proto(1, elem, 2, proto(1, proto(2, "batch"), 1, proto(1, 2)))))
}

func onnxFile(graph ...any) string { return proto(1, 8, 8, proto(2, 17), 7, proto(graph...)) }

// doubling is a model that gives twice its input, and that input's shape.
func doubling(elem int) string {
	return onnxFile(1, proto(1, "x", 1, "x", 2, "/sum/y.0", 4, "Add"), 1, proto(1, "x", 2, "shape", 4, "Shape"),
		11, onnxRows("x", elem), 12, onnxRows("/sum/y.0", elem), 12, proto(1, "shape", 2, proto(1, proto(1, onnxInt64))))
}

func namedFile(t *testing.T, name, content string) string {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

type namedTensors = map[string]*tensor.Tensor

func safetensorsOf(t *testing.T, tensors namedTensors) string {
	path, variables := filepath.Join(t.TempDir(), "in.safetensors"), make(map[string]*tensor.Variable)
	for name, v := range tensors {
		variables[name] = tensor.NewVariable(v)
	}
	require.NoError(t, weights.Save(path, variables))
	return path
}

// float64s is a safetensors file in which x is [[1.5 −2]].
func float64s() string {
	header := `{"x":{"dtype":"F64","shape":[1,2],"data_offsets":[0,16]}}`
	data, _ := binary.Append(append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...), binary.LittleEndian, []float64{1.5, -2})
	return string(data)
}

func storedValues[T tensor.Element](t *testing.T, path, name string) []T {
	file, err := weights.Open(path)
	require.NoError(t, err)
	defer file.Close()
	stored, err := file.Tensor(name)
	require.NoError(t, err)
	values, err := tensor.Values[T](stored)
	require.NoError(t, err)
	return values
}

func TestRunWritesTheOutputsByName(t *testing.T) {
	model, out := namedFile(t, "m.onnx", doubling(onnxFloat32)), filepath.Join(t.TempDir(), "out.safetensors")
	o := reprise(t, "run", "--model", model, "--input", safetensorsOf(t, namedTensors{"x": tensor.From([]float32{1, 2, 3, 4}, 2, 2)}),
		"--output", out, "--device=cpu", "--json")
	require.Zero(t, o.status, o.stderr)
	assert.Equal(t, []float32{2, 4, 6, 8}, storedValues[float32](t, out, "/sum/y.0"))
	assert.Equal(t, []int64{2, 2}, storedValues[int64](t, out, "shape"))
	r := jsonLines(t, o.stdout)[0]
	assert.Equal(t, []any{"cpu", out}, []any{r["device"], r["output"]})
	assert.Equal(t, map[string]any{"name": "shape", "dtype": "int64", "shape": []any{2.0}}, r["outputs"].([]any)[1])

	o = reprise(t, "run", "--model", model, "--input", safetensorsOf(t, namedTensors{"x": tensor.Zeros(0, 2)}), "--output", out, "--device=cpu")
	assert.Contains(t, o.stdout, `"/sum/y.0" float32[0 2]`, o.stderr)
}

func TestRunTakesFloat64OnlyWhenAsked(t *testing.T) {
	out := filepath.Join(t.TempDir(), "out.safetensors")
	line := []string{"run", "--model", namedFile(t, "m.onnx", doubling(onnxFloat64)), "--output", out, "--device=cpu"}
	assert.Contains(t, reprise(t, line...).stderr, "--float32")
	line = append(line, "--input", namedFile(t, "in.safetensors", float64s()))
	assert.Contains(t, reprise(t, line...).stderr, "--float32")
	o := reprise(t, append(line, "--float32")...)
	require.Zero(t, o.status, o.stderr)
	assert.Equal(t, []float32{3, -4}, storedValues[float32](t, out, "/sum/y.0"))
}

func TestARunThatFailsSaysWhyAndKeepsTheOldOutput(t *testing.T) {
	model, out, x := namedFile(t, "m.onnx", doubling(onnxFloat32)), namedFile(t, "out.safetensors", "old"), tensor.Ones(1, 2)
	good := safetensorsOf(t, namedTensors{"x": x})
	broken := onnxFile(1, proto(1, "x", 1, "x", 2, "y", 3, "a\x1b[2Jb", 4, "MatMul"), 11, onnxRows("x", onnxFloat32), 12, onnxRows("y", onnxFloat32))
	for want, flags := range map[string][]string{
		`input "x" is missing`:                                    {"--input", safetensorsOf(t, namedTensors{"y": x})},
		`the inputs are ["x" "y"]`:                                {"--input", safetensorsOf(t, namedTensors{"x": x, "y": x})},
		`is float32[2], but the model takes "x float32[batch 2]"`: {"--input", safetensorsOf(t, namedTensors{"x": tensor.Ones(2)})},
		`is int32[1 2], but the model takes "x float32[batch 2]"`: {"--input", safetensorsOf(t, namedTensors{"x": x.Cast(tensor.Int32)})},
		"with --input":           {},
		"not a safetensors file": {"--input", model},
		"would replace " + model: {"--input", good, "--output", model},
		"would replace " + good:  {"--input", good, "--output", good},
		"nowhere":                {"--input", good, "--output", filepath.Join(t.TempDir(), "nowhere", "out")},
		"[2Jb":                   {"--input", good, "--model", namedFile(t, "broken.onnx", broken)},
	} {
		o := reprise(t, append([]string{"run", "--model", model, "--output", out, "--device=cpu", "--json"}, flags...)...)
		assert.Equal(t, outcome{exitFailed, "", o.stderr}, o)
		assert.Contains(t, o.stderr, want)
		assert.NotContains(t, o.stderr, "\x1b")
	}
	kept, err := os.ReadFile(out)
	require.NoError(t, err)
	assert.Equal(t, "old", string(kept))
}
