package main

import (
	"bytes"
	"image"
	"image/png"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/examples/internal/fashionmnist"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/tensor"
)

// halves returns a picture of each class, all white above and black below.
func halves() fashionmnist.Set {
	var set fashionmnist.Set
	for label := range classes {
		set.Labels = append(set.Labels, uint8(label))
		set.Images = append(set.Images, bytes.Repeat([]byte{255}, fashionmnist.Pixels/2)...)
		set.Images = append(set.Images, make([]byte, fashionmnist.Pixels/2)...)
	}
	return set
}

func meanLevel(sheet *image.Gray, top, bottom int) float64 {
	rows := sheet.Pix[top*sheet.Stride : bottom*sheet.Stride]
	sum := 0.0
	for _, level := range rows {
		sum += float64(level)
	}
	return sum / float64(len(rows))
}

func TestItLearnsPastItsCompileLimit(t *testing.T) {
	t.Setenv("REPRISE_MODE", "")
	s := settings{steps: 8 * len(sides), batch: 4, rows: 1, out: filepath.Join(t.TempDir(), "sheet.png")}
	var out bytes.Buffer
	require.NoError(t, run(t.Context(), enginetest.Open(t, "cpu"), halves(), s, &out))

	// Of 64 steps of 4 blocks, a quarter are at the two resolutions that come too late.
	assert.Contains(t, out.String(), "Blocks applied: 256, of which 64 eagerly")
	assert.Contains(t, out.String(), "Plans compiled: 3;")
	assert.Contains(t, out.String(), "Blocks recomputed: 192 by their plans, and 64 eagerly")

	file, err := os.Open(s.out)
	require.NoError(t, err)
	defer file.Close()
	sheet, err := png.Decode(file)
	require.NoError(t, err)
	require.Equal(t, image.Rect(0, 0, 600, 60), sheet.Bounds())
	assert.Greater(t, meanLevel(sheet.(*image.Gray), 2, 30), 180.0)
	assert.Less(t, meanLevel(sheet.(*image.Gray), 30, 58), 50.0)
}

func TestMistakesAreFoundBeforeTraining(t *testing.T) {
	eng := enginetest.Open(t, "cpu")
	for want, s := range map[string]settings{
		"at least 1":         {steps: 0, out: "sheet.png"},
		"folder that exists": {steps: 1, out: filepath.Join(t.TempDir(), "absent", "sheet.png")},
		"is a folder":        {steps: 1, out: t.TempDir()},
	} {
		assert.ErrorContains(t, run(t.Context(), eng, halves(), s, io.Discard), want)
	}
}

func TestShrinkAveragesAreas(t *testing.T) {
	// The edge at 14 of 28 halves the middle one of three rows.
	levels := tensor.From(halves().Images[:fashionmnist.Pixels], 1, fashionmnist.Side, fashionmnist.Side)
	assert.InDeltaSlice(t, []float32{1, 1, 1, 0, 0, 0, -1, -1, -1}, enginetest.Floats(t, shrink(levels, 3)), 1e-5)
}
