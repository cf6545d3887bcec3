package vision_test

import (
	"cmp"
	"context"
	"fmt"
	"image"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/fixture"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/vision"
	"github.com/reprise/reprise/tensor"
)

// checkScores holds predictions to the best five that transformers' pipeline gave for one of the drawn pictures.
func checkScores(t *testing.T, model string, picture int, got []models.Prediction) {
	t.Helper()
	var want []models.Prediction
	scores := enginetest.Floats(t, fixture.Load(t, "testdata/results.json.gz").Tensor(t, model+"/scores").Select(0, picture))
	for i, label := range []string{"ant", "bee", "cat", "dog", "eel", "fox", "gnu"} {
		want = append(want, models.Prediction{Label: label, Score: scores[i]})
	}
	slices.SortFunc(want, func(a, b models.Prediction) int { return cmp.Compare(b.Score, a.Score) })
	require.Len(t, got, 5)
	for i := range got {
		assert.Equal(t, want[i].Label, got[i].Label)
		assert.InDelta(t, want[i].Score, got[i].Score, 2e-4)
	}
}

func TestScoresMatchTransformersPipeline(t *testing.T) {
	e, pictures := enginetest.Open(t, "cpu"), drawn(t)
	for _, name := range tinyModels {
		t.Run(name, func(t *testing.T) {
			got, err := vision.NewClassifier(e, load(t, name)).Classify(t.Context(), pictures...)
			require.NoError(t, err)
			require.Len(t, got, len(pictures))
			for i := range got {
				checkScores(t, name, i, got[i])
			}
		})
	}
}

func TestGoroutinesShareTwoPlansForAnyNumberOfPictures(t *testing.T) {
	c, pictures := vision.NewClassifier(enginetest.Open(t, "cpu"), load(t, "vit")), drawn(t)
	alone, err := c.Classify(t.Context(), pictures...)
	require.NoError(t, err)
	var wg sync.WaitGroup
	for _, count := range []int{0, 1, 2, 7, 8, 13, 18} {
		wg.Go(func() {
			got, err := c.Classify(t.Context(), slices.Repeat(pictures, 6)[:count]...)
			assert.NoError(t, err)
			assert.Len(t, got, count)
			for i := range got {
				assert.InDelta(t, alone[i%3][0].Score, got[i][0].Score, 1e-6)
			}
		})
	}
	wg.Wait()
	assert.Len(t, c.Plans(), 2)
}

func TestABadFileLosesNoOtherResult(t *testing.T) {
	files, folder := drawnFiles(t), t.TempDir()
	var paths []string
	for i := range 19 {
		paths = append(paths, filepath.Join(folder, fmt.Sprint(i, ".jpg"))) // which they are not
		require.NoError(t, os.WriteFile(paths[i], files[i%3], 0o600))
	}
	require.NoError(t, os.Truncate(paths[0], 100))
	require.NoError(t, os.Remove(paths[4]))

	c, count := vision.NewClassifier(enginetest.Open(t, "cpu"), load(t, "vit")), 0
	for r, err := range c.ClassifyFiles(t.Context(), paths...) {
		require.NoError(t, err)
		assert.Equal(t, paths[count], r.File)
		if count == 0 || count == 4 {
			assert.ErrorContains(t, r.Err, r.File)
			assert.Nil(t, r.Predictions)
		} else {
			require.NoError(t, r.Err)
			checkScores(t, "vit", count%3, r.Predictions)
		}
		count++
	}
	assert.Equal(t, len(paths), count)

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var errs []error
	for _, err := range c.ClassifyFiles(ctx, paths...) {
		cancel()
		errs = append(errs, err)
	}
	assert.Equal(t, append(make([]error, 8), context.Canceled), errs, "it ends after the batch in hand")
}

func TestAClassifierFollowsItsModel(t *testing.T) {
	m, picture := load(t, "basic"), image.NewGray(image.Rect(0, 0, 5, 5))
	c := vision.NewClassifier(enginetest.Open(t, "cpu"), m)
	c.Top = 1
	best := func() ([]models.Prediction, error) {
		all, err := c.Classify(t.Context(), picture)
		return slices.Concat(all...), err
	}
	before, err := best()
	require.NoError(t, err)
	require.Len(t, before, 1)

	variance := m.Backbone.(*vision.ResNet).Stem.Norm.RunningVar
	require.NoError(t, variance.Store(tensor.Full(tensor.Float32, 0.01, variance.Shape()...)))
	after, err := best()
	require.NoError(t, err)
	assert.NotEqual(t, before, after, "batch norm is not frozen into the plan")

	width := m.Head.Weight.Shape()[1]
	m.Head = &models.Projection{Weight: tensor.NewVariable(tensor.Zeros(2, width)), Bias: tensor.NewVariable(tensor.From([]float32{0, 50}))}
	_, err = best()
	assert.ErrorContains(t, err, "Head has 2 outputs, and it has 7 Labels")
	m.Labels = []string{"no", "yes"}
	after, err = best()
	require.NoError(t, err)
	assert.Equal(t, []models.Prediction{{Label: "yes", Score: 1}}, after)

	require.NoError(t, m.Head.Bias.Store(tensor.Full(tensor.Float32, math.NaN(), 2)))
	_, err = best()
	assert.ErrorContains(t, err, "scores are not numbers")
}
