// Package gguftest writes GGUF files for tests.
package gguftest

import (
	"bytes"
	"encoding/binary"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/models/internal/gguf"
)

// Keys are the values of a file's keys. One that is nil is left out.
type Keys = map[string]any

// Tensor is a tensor with its bytes.
type Tensor struct {
	Type  gguf.Type
	Shape []int
	Data  []byte
}

// Model is all that a file holds.
type Model struct {
	Keys    Keys
	Tensors map[string]Tensor
}

// Read returns a file's model, with some keys changed.
func Read(tb testing.TB, path string, changes Keys) Model {
	tb.Helper()
	f, err := gguf.Open(path)
	require.NoError(tb, err)
	defer f.Close()
	m := Model{f.Values, make(map[string]Tensor)}
	delete(m.Keys, "split.count")
	maps.Copy(m.Keys, changes)
	for name, t := range f.Tensors {
		stored, done := t.Open()
		data := make([]byte, t.Bytes())
		_, err := stored.ReadAt(data, 0)
		done()
		require.NoError(tb, err)
		m.Tensors[name] = Tensor{t.Type, t.Shape, data}
	}
	return m
}

// Write writes a temporary file, and returns its path.
func (m Model) Write(tb testing.TB) string {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), "model.gguf")
	require.NoError(tb, os.WriteFile(path, m.Bytes(), 0o600))
	return path
}

// Bytes returns the content of a file.
func (m Model) Bytes() []byte {
	const alignment, array = 32, 9
	var out bytes.Buffer
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(m.Keys)), func(key string) bool { return m.Keys[key] == nil })
	put(&out, []byte("GGUF"), uint32(3), uint64(len(m.Tensors)), uint64(len(keys)))
	for _, key := range keys {
		if v := reflect.ValueOf(m.Keys[key]); v.Kind() == reflect.Slice {
			put(&out, key, uint32(array), typeOf(v.Type().Elem()), uint64(v.Len()), m.Keys[key])
		} else {
			put(&out, key, typeOf(v.Type()), m.Keys[key])
		}
	}
	names, offset := slices.Sorted(maps.Keys(m.Tensors)), 0
	for _, name := range names {
		t := m.Tensors[name]
		put(&out, name, uint32(len(t.Shape)))
		for _, size := range slices.Backward(t.Shape) {
			put(&out, uint64(size))
		}
		put(&out, t.Type, uint64(offset))
		offset += (len(t.Data) + alignment - 1) / alignment * alignment
	}
	out.Grow(offset + alignment)
	for _, name := range names {
		out.Write(make([]byte, -out.Len()&(alignment-1)))
		out.Write(m.Tensors[name].Data)
	}
	return out.Bytes()
}

func typeOf(t reflect.Type) uint32 {
	return uint32(slices.Index([]reflect.Kind{
		reflect.Uint8, reflect.Int8, reflect.Uint16, reflect.Int16, reflect.Uint32, reflect.Int32, reflect.Float32,
		reflect.Bool, reflect.String, reflect.Slice, reflect.Uint64, reflect.Int64, reflect.Float64,
	}, t.Kind()))
}

func put(out *bytes.Buffer, values ...any) {
	for _, value := range values {
		switch value := value.(type) {
		case string:
			put(out, uint64(len(value)), []byte(value))
		case []string:
			for _, text := range value {
				put(out, text)
			}
		default:
			if err := binary.Write(out, binary.LittleEndian, value); err != nil {
				panic(err)
			}
		}
	}
}
