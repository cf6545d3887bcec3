package onnx_test

import (
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/onnx"
)

// FuzzLoad checks that no file crashes the loader, and that a small one which loads does so again once it is saved.
// With REPRISE_TEST_ONNX, ONNX's own cases are among the seeds, so that it reaches every op's checks.
func FuzzLoad(f *testing.F) {
	for _, seed := range [][]byte{
		withBias("Add"), sparse(1, 2), sparse(0, 1, 1, 0), external("location", "linear.data", "offset", "4", "length", "8"),
		doubling(3, "n", message(1, "x", 2, "y", 4, "Relu")), contentOf(f, "testdata/linear.onnx"),
	} {
		f.Add(seed)
	}
	if root := os.Getenv("REPRISE_TEST_ONNX"); root != "" {
		paths, err := filepath.Glob(filepath.Join(root, "node", "*", "model.onnx"))
		require.NoError(f, err)
		for _, path := range paths {
			f.Add(contentOf(f, path))
		}
	}
	data, saved := contentOf(f, "testdata/linear.data"), filepath.Join(f.TempDir(), "saved.onnx")
	f.Fuzz(func(t *testing.T, file []byte) {
		m, err := onnx.LoadFS(t.Context(), fstest.MapFS{"m.onnx": {Data: file}, "linear.data": {Data: data}}, "m.onnx", onnx.Float32())
		if err != nil || len(m.Weights) == 0 {
			return
		}
		for _, v := range m.Weights {
			elements := 1
			for _, size := range v.Shape() {
				elements *= size
			}
			if elements > 1<<16 {
				return
			}
		}
		require.NoError(t, m.Save(saved))
		again, err := onnx.Load(t.Context(), saved, onnx.Float32())
		require.NoError(t, err)
		require.Equal(t, m.Inputs(), again.Inputs())
		require.Len(t, again.Weights, len(m.Weights))
	})
}
