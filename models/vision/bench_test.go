package vision_test

import (
	"bytes"
	"image"
	"image/jpeg"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/models/vision"
)

// BenchmarkPhotograph times the work on the host for a JPEG of 12 million pixels.
func BenchmarkPhotograph(b *testing.B) {
	m, err := vision.Load(b.Context(), "testdata/basic")
	require.NoError(b, err)
	var file bytes.Buffer
	require.NoError(b, jpeg.Encode(&file, image.NewYCbCr(image.Rect(0, 0, 3000, 4000), image.YCbCrSubsampleRatio420), nil))
	var picture image.Image
	b.Run("decode", func(b *testing.B) {
		for b.Loop() {
			picture, err = vision.Decode(bytes.NewReader(file.Bytes()))
			require.NoError(b, err)
		}
	})
	b.Run("preprocess", func(b *testing.B) {
		for b.Loop() {
			_, err := m.Preprocess(picture)
			require.NoError(b, err)
		}
	})
}
