package onnx_test

import (
	"context"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/onnx"
	"github.com/reprise/reprise/tensor"
)

// message encodes pairs of a field's number and its value: an int, a string or a message.
func message(pairs ...any) (data []byte) {
	for ; len(pairs) > 0; pairs = pairs[2:] {
		number := protowire.Number(pairs[0].(int))
		switch v := pairs[1].(type) {
		case int:
			data = protowire.AppendVarint(protowire.AppendTag(data, number, protowire.VarintType), uint64(v))
		case string:
			data = protowire.AppendString(protowire.AppendTag(data, number, protowire.BytesType), v)
		case []byte:
			data = protowire.AppendBytes(protowire.AppendTag(data, number, protowire.BytesType), v)
		}
	}
	return data
}

// withBias returns the file of y = op(x, bias), where x is [batch 2] and the bias is 10, 20.
func withBias(op string) []byte {
	bias, _ := binary.Append(nil, binary.LittleEndian, []float32{10, 20})
	rows := message(1, message(1, 1, 2, message(1, message(2, "batch"), 1, message(1, 2))))
	return message(1, 8, 8, message(2, 17), 7, message(
		1, message(1, "x", 1, "bias", 2, "y", 3, "only", 4, op),
		5, message(1, 2, 2, 1, 8, "bias", 9, bias),
		11, message(1, "x", 2, rows), 12, message(1, "y", 2, rows)))
}

func loadBytes(t *testing.T, data []byte) (*onnx.Model, error) {
	return onnx.LoadFS(t.Context(), fstest.MapFS{"m.onnx": {Data: data}}, "m.onnx")
}

func TestAMappedModelRunsFromManyGoroutinesAndExports(t *testing.T) {
	path := filepath.Join(t.TempDir(), "m.onnx")
	require.NoError(t, os.WriteFile(path, append(withBias("Add"), message(6, make([]byte, 2<<20))...), 0o600))
	m, err := onnx.Load(t.Context(), path)
	require.NoError(t, err)
	assert.Equal(t, "x float32[batch 2]", m.Inputs()[0].String())
	e := enginetest.Open(t, "cpu")
	session := onnx.NewSession(e, m, engine.DefaultMode(engine.Captured))
	var callers sync.WaitGroup
	for i := range 8 {
		callers.Go(func() {
			outputs, err := session.Run(t.Context(), onnx.Tensors{"x": tensor.Full(tensor.Float32, float64(i), 1, 2)})
			if assert.NoError(t, err) {
				assert.Equal(t, []float32{float32(10 + i), float32(20 + i)}, enginetest.Floats(t, outputs["y"]))
			}
		})
	}
	callers.Wait()
	assert.Equal(t, engine.Stats{Calls: 8, Compiles: 1, Captures: 1, Replays: 8}, session.Stats())

	inputs, exported := onnx.Tensors{"x": tensor.Ones(1, 2)}, filepath.Join(t.TempDir(), "m.reprise")
	require.NoError(t, engine.Export(t.Context(), exported, m, session.Entry("run", inputs)))
	archive, err := engine.LoadArchive(exported)
	require.NoError(t, err)
	imported, err := engine.Import[onnx.Tensors, onnx.Tensors](e, archive, "run")
	require.NoError(t, err)
	outputs, err := imported.Call(t.Context(), inputs)
	require.NoError(t, err)
	assert.Equal(t, []float32{11, 21}, enginetest.Floats(t, outputs["y"]))
}

func TestWrongInputsAreNamed(t *testing.T) {
	m, err := loadBytes(t, withBias("Add"))
	require.NoError(t, err)
	session := onnx.NewSession(enginetest.Open(t, "cpu"), m)
	for want, inputs := range map[string]onnx.Tensors{
		`input "x" is missing`:      {},
		`input "x" is float32[2 1]`: {"x": tensor.Ones(2, 1)},
		`input "x" is int32[1 2]`:   {"x": tensor.Full(tensor.Int32, 0, 1, 2)},
		`the inputs are ["x" "z"]`:  {"x": tensor.Ones(1, 2), "z": tensor.Ones()},
	} {
		_, err := session.Run(t.Context(), inputs)
		assert.ErrorContains(t, err, want)
	}
}

func TestAnUnknownOpOrADamagedFileFailsAtLoad(t *testing.T) {
	_, err := loadBytes(t, withBias("Nonsense"))
	require.ErrorIs(t, err, errors.ErrUnsupported)
	require.ErrorContains(t, err, `Nonsense: the op is not supported ("only")`)
	whole := withBias("Add")
	for size := range whole {
		_, err := loadBytes(t, whole[:size])
		require.ErrorContains(t, err, "not a sound ONNX file")
	}
	var nested []byte
	for range 40 {
		nested = message(1, message(5, message(6, nested)))
	}
	_, err = loadBytes(t, message(7, nested))
	assert.ErrorContains(t, err, "nest more than")
}

func TestADynamicAxisIsNamedAfterAnInput(t *testing.T) {
	m, err := loadBytes(t, withBias("Add"))
	require.NoError(t, err)
	e := enginetest.Open(t, "cpu")
	opts := []engine.FuncOption{engine.DynamicAxis("x", 0), engine.CompileLimit(1), engine.DefaultMode(engine.Captured)}
	session, whole := onnx.NewSession(e, m, opts...), engine.Compile(e, m.Forward, opts...)
	for _, run := range []func(context.Context, onnx.Tensors) (onnx.Tensors, error){session.Run, whole.Call} {
		for rows := 2; rows < 5; rows++ {
			outputs, err := run(t.Context(), onnx.Tensors{"x": tensor.Zeros(rows, 2)})
			require.NoError(t, err)
			assert.Equal(t, slices.Repeat([]float32{10, 20}, rows), enginetest.Floats(t, outputs["y"]))
		}
	}
	assert.Zero(t, e.Stats().EagerFallbacks)

	_, err = session.Run(t.Context(), onnx.Tensors{"x": tensor.Zeros(1, 2), "bias": tensor.Zeros(2)})
	assert.ErrorContains(t, err, `store a value in Weights["bias"]`)
}
