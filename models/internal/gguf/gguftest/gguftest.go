// Package gguftest makes GGUF files for tests, often by changing others.
package gguftest

import (
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/test/ggufwriter"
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
	var tensors []ggufwriter.Tensor
	for _, name := range slices.Sorted(maps.Keys(m.Tensors)) {
		t := m.Tensors[name]
		tensors = append(tensors, ggufwriter.Tensor{Name: name, Type: uint32(t.Type), Shape: t.Shape, Size: len(t.Data), Data: func() []byte { return t.Data }})
	}
	var out bytes.Buffer
	_ = ggufwriter.Write(&out, m.Keys, tensors) // a Buffer does not fail
	return out.Bytes()
}
