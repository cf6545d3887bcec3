package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/fixture"
	"github.com/reprise/reprise/tensor"
)

const tinyVision = "../../models/vision/testdata/"

var animals = []string{"ant", "bee", "cat", "dog", "eel", "fox", "gnu"}

// drawnPicture returns the path of a picture, and the scores that transformers' pipeline gives it with a model.
func drawnPicture(t *testing.T, model string, i int) (string, []float32) {
	file, err := tensor.Values[uint8](fixture.Load(t, tinyVision+"preprocessing.json.gz").Tensor(t, fmt.Sprint("picture/", i)))
	require.NoError(t, err)
	return fileOf(t, string(file)), enginetest.Floats(t, fixture.Load(t, tinyVision+"results.json.gz").Tensor(t, model+"/scores").Select(0, i))
}

func TestClassifyNamesABadPictureAndLabelsTheRest(t *testing.T) {
	first, firstScores := drawnPicture(t, "basic", 0)
	last, lastScores := drawnPicture(t, "basic", 2)
	bad := fileOf(t, "no picture")
	o := predicted(t, "classify", tinyVision+"basic", "--json", first, bad, last)
	assert.Equal(t, exitFailed, o.status)
	assert.Equal(t, bad+" is not JPEG, PNG or WebP; convert it to one of those\nreprise: error: 1 of 3 files could not be read as pictures\n", o.stderr)
	lines := jsonLines(t, o.stdout)
	require.Len(t, lines, 2)
	for i, scores := range [][]float32{firstScores, lastScores} {
		best := slices.Max(scores)
		assert.InDelta(t, best, lines[i]["score"], 2e-4)
		assert.Equal(t, map[string]any{"file": []string{first, last}[i], "label": animals[slices.Index(scores, best)], "score": lines[i]["score"]}, lines[i])
	}

	o = predicted(t, "classify", tinyVision+"basic", first)
	assert.Equal(t, outcome{stdout: fmt.Sprintf("%s\t%s\t%.4f\n", first, lines[0]["label"], lines[0]["score"])}, o)
}

func TestClassifyGivesAPictureEveryScoreWhereLabelsDoNotExcludeEachOther(t *testing.T) {
	picture, scores := drawnPicture(t, "vit-variant", 0)
	results := printed[classified](t, predicted(t, "classify", tinyVision+"vit-variant", "--json", picture))
	require.Len(t, results, 1)
	for i, label := range animals {
		assert.InDelta(t, scores[i], results[0].Scores[label], 2e-4, label)
	}
}

func TestClassifyExplainsMistakesWithPictures(t *testing.T) {
	picture, _ := drawnPicture(t, "basic", 0)
	swin := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(swin, "config.json"), []byte(`{"model_type": "swin", "architectures": ["SwinForImageClassification"]}`), 0o600))
	for want, args := range map[string][]string{
		"give it one or more JPEG, PNG or WebP files": {tinyVision + "basic"},
		"must be resnet or vit":                       {swin, picture, picture},
		"config.json":                                 {t.TempDir(), picture, picture},
	} {
		o := predicted(t, "classify", args[0], args[1:]...)
		assert.Equal(t, exitFailed, o.status)
		assert.Contains(t, o.stderr, want)
	}
}
