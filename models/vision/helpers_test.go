package vision_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"image"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/test/fixture"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/vision"
	"github.com/reprise/reprise/tensor"
)

// The files in testdata are from reference/vision.py.

const (
	configFile       = "config.json"
	preprocessorFile = "preprocessor_config.json"
)

type settings = map[string]any

func load(t *testing.T, name string, opts ...models.LoadOption) *vision.Model {
	t.Helper()
	m, err := vision.Load(t.Context(), filepath.Join("testdata", name), opts...)
	require.NoError(t, err)
	return m
}

// copyOf returns the folder of a copy of a tiny model.
func copyOf(t *testing.T, name string) string {
	t.Helper()
	folder := t.TempDir()
	require.NoError(t, os.CopyFS(folder, os.DirFS(filepath.Join("testdata", name))))
	return folder
}

// edit changes some settings in a JSON file.
func edit(t *testing.T, path string, changes settings) {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	var all settings
	require.NoError(t, json.Unmarshal(text, &all))
	maps.Copy(all, changes)
	text, err = json.Marshal(all)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, text, 0o600))
}

func bytesOf(t testing.TB, f *fixture.File, name string) []byte {
	t.Helper()
	data, err := tensor.Values[uint8](f.Tensor(t, name))
	require.NoError(t, err)
	return data
}

func decode(t *testing.T, file []byte) *image.RGBA {
	t.Helper()
	picture, err := vision.Decode(bytes.NewReader(file))
	require.NoError(t, err)
	return picture.(*image.RGBA)
}

// drawnFiles returns three PNG files of different sizes, whose scores are recorded for each model.
func drawnFiles(t *testing.T) (files [][]byte) {
	f := fixture.Load(t, "testdata/preprocessing.json.gz")
	for i := range 3 {
		files = append(files, bytesOf(t, f, fmt.Sprint("picture/", i)))
	}
	return files
}

func drawn(t *testing.T) (pictures []image.Image) {
	for _, file := range drawnFiles(t) {
		pictures = append(pictures, decode(t, file))
	}
	return pictures
}
