package vision_test

import (
	"image"
	"image/color"
	"image/draw"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/fixture"
	"github.com/reprise/reprise/models/vision"
)

func TestPreprocessingGivesTransformersPixels(t *testing.T) {
	f, pictures := fixture.Load(t, "testdata/preprocessing.json.gz"), drawn(t)
	for _, c := range []struct {
		name  string
		level float32 // what a step of one in a byte becomes
	}{
		{"convnext", 1 / (255 * 0.224)}, {"convnext-bilinear", 2.0 / 255}, {"convnext-warped", 2.0 / 255},
		{"vit", 2.0 / 255}, {"vit-oblong", 2.0 / 255}, {"vit-cropped", 1.0 / 255}, {"vit-unscaled", 1.0 / 64},
	} {
		t.Run(c.name, func(t *testing.T) {
			folder := copyOf(t, "basic") // which takes any size
			require.NoError(t, os.WriteFile(filepath.Join(folder, preprocessorFile), bytesOf(t, f, c.name+"/config"), 0o600))
			m, err := vision.Load(t.Context(), folder)
			require.NoError(t, err)
			got, err := m.Preprocess(pictures...)
			require.NoError(t, err)
			if strings.HasSuffix(c.name, "warped") {
				require.Equal(t, []int{3, 3, 384, 384}, got.Shape())
				got = got.SliceStep(2, 0, 384, 13).SliceStep(3, 0, 384, 13)
			}
			f.Check(t, c.name, got, fixture.Tolerance{Abs: 1.001 * float64(c.level)})
			mean := enginetest.Floats(t, got.Sub(f.Tensor(t, c.name)).Abs().Mean())[0] / c.level
			t.Logf("they differ by %.4f of a level on average", mean)
			assert.Less(t, mean, float32(0.03), "only an exact half, as simple ratios of sizes give, may round the other way")
		})
	}
}

func TestPreprocessingTakesAnyKindOfPictureWithAnyBounds(t *testing.T) {
	m, rng := load(t, "vit"), rand.New(rand.NewPCG(1, 2))
	pixels := func(picture image.Image) []float32 {
		x, err := m.Preprocess(picture)
		require.NoError(t, err)
		return enginetest.Floats(t, x)
	}
	whole, part := image.Rect(-5, -3, 30, 20), image.Rect(-3, 1, 18, 16)
	planes := image.NewYCbCr(whole, image.YCbCrSubsampleRatio420)
	for i := range planes.Y {
		planes.Y[i] = uint8(rng.Uint32())
	}
	for i := range planes.Cb {
		planes.Cb[i], planes.Cr[i] = 128, 128 // grey, which every way of converting leaves the same
	}
	copied := func(dst draw.Image) image.Image {
		draw.Draw(dst, dst.Bounds(), planes, part.Min, draw.Src)
		return dst
	}
	plain := copied(image.NewRGBA(part.Sub(part.Min)))
	for _, same := range []image.Image{planes.SubImage(part), copied(image.NewRGBA(part)), copied(image.NewNRGBA(part))} {
		assert.Equal(t, pixels(plain), pixels(same), "%T", same)
	}

	white := image.NewPaletted(part, color.Palette{color.White})
	assert.Equal(t, pixels(white), pixels(image.NewRGBA(part)), "what is transparent is white")
}

func TestPreprocessingRefusesWhatItCannotResize(t *testing.T) {
	m, good := load(t, "basic"), image.NewGray(image.Rect(0, 0, 256, 1))
	for want, picture := range map[string]image.Image{
		"pictures[1] is nil":       nil,
		"pictures[1]: it is 0×0":   new(image.RGBA),
		"pictures[1]: it is 1×257": image.NewGray(image.Rect(0, 0, 1, 257)),
		"is over the limit":        image.White,
	} {
		_, err := m.Preprocess(good, picture)
		assert.ErrorContains(t, err, want)
	}
	_, err := m.Preprocess(good)
	assert.NoError(t, err)
	_, err = new(vision.Model).Preprocess(good)
	assert.ErrorContains(t, err, "not from vision.Load")
}
