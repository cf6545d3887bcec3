package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/vktest"
	"github.com/reprise/reprise/tensor"
)

func TestCacheShowsAndClearsWhatAnEngineStored(t *testing.T) {
	assert.Contains(t, reprise(t, "cache").stdout, "no disk cache")
	assert.Contains(t, reprise(t, "cache", "clear").stdout, "no disk cache")

	dir := filepath.Join(t.TempDir(), "cache")
	t.Setenv("REPRISE_CACHE_DIR", dir)
	empty := []map[string]any{{"dir": dir, "entries": 0.0, "tunings": 0.0, "bytes": 0.0, "limit_bytes": float64(256 << 20)}}
	assert.Equal(t, empty, jsonLines(t, reprise(t, "cache", "--json").stdout))
	assert.Zero(t, reprise(t, "cache", "clear").status)
	assert.NoDirExists(t, dir)

	e := enginetest.Open(t, vktest.Spec(t))
	double := engine.Compile(e, func(_ *tensor.Scope, x *tensor.Tensor) *tensor.Tensor { return x.Scale(2) })
	_, err := double.Call(t.Context(), tensor.From([]float32{1, 2}))
	require.NoError(t, err)
	require.NoError(t, e.Close())
	stray := filepath.Join(dir, "notes.txt")
	require.NoError(t, os.WriteFile(stray, nil, 0o600))

	assert.Contains(t, reprise(t, "cache").stdout, "Kernels:  1\nTunings:  0\n")
	size := jsonLines(t, reprise(t, "cache", "--json").stdout)[0]["bytes"]
	assert.Positive(t, size)
	assert.Equal(t, []map[string]any{{"dir": dir, "removed_entries": 1.0, "removed_bytes": size}},
		jsonLines(t, reprise(t, "cache", "clear", "--json").stdout))
	assert.Equal(t, empty, jsonLines(t, reprise(t, "cache", "--json").stdout))
	assert.FileExists(t, stray)
}
