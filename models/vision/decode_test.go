package vision_test

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"image"
	"image/gif"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/test/fixture"
	"github.com/reprise/reprise/models/vision"
)

// eachFile runs a subtest for each kind of picture file.
func eachFile(t *testing.T, test func(t *testing.T, f *fixture.File, name string)) {
	f, count := fixture.Load(t, "testdata/decoding.json.gz"), 0
	for _, name := range f.Names() {
		if name, ok := strings.CutSuffix(name, "/file"); ok {
			t.Run(name, func(t *testing.T) { test(t, f, name) })
			count++
		}
	}
	require.Greater(t, count, 3*8)
}

func TestPicturesHavePillowsPixelsAndAreUpright(t *testing.T) {
	// Lossy formats leave the rounding of their colours, and JPEG its inverse DCT, to the decoder.
	allowed := map[string]int{"png": 0, "lossless-webp": 0, "jpeg": 3, "lossy-webp": 3}
	eachFile(t, func(t *testing.T, f *fixture.File, name string) {
		got, want := decode(t, bytesOf(t, f, name+"/file")), bytesOf(t, f, name+"/pixels")
		require.Equal(t, f.Tensor(t, name+"/pixels").Shape(), []int{got.Rect.Dy(), got.Rect.Dx(), 3})
		require.True(t, got.Opaque())
		largest, sum := 0, 0
		for i, v := range want {
			gap := int(got.Pix[i/3*4+i%3]) - int(v)
			largest, sum = max(largest, gap, -gap), sum+max(gap, -gap)
		}
		t.Logf("the levels differ by %.2f on average, and at most by %d", float64(sum)/float64(len(want)), largest)
		format, _, _ := strings.Cut(name, "/")
		limit := allowed[format]
		if strings.HasSuffix(name, "alpha") {
			limit++ // package draw rounds down as it blends
		}
		assert.LessOrEqual(t, largest, limit)
	})
}

func TestAFileThatIsCutShortIsAnError(t *testing.T) {
	eachFile(t, func(t *testing.T, f *fixture.File, name string) {
		if strings.Contains(name, "orientation") || strings.Contains(name, "exif") {
			return // metadata may come last
		}
		file := bytesOf(t, f, name+"/file")
		for length := 0; length < len(file)-16; length += 1 + length/8 {
			_, err := vision.Decode(bytes.NewReader(file[:length]))
			require.Error(t, err, "%d of %d bytes", length, len(file))
			require.Regexp(t, "damaged|is not JPEG", err.Error())
		}
	})
}

func TestDamagedMetadataCountsAsNone(t *testing.T) {
	file := bytesOf(t, fixture.Load(t, "testdata/decoding.json.gz"), "jpeg/orientation-6/file")
	_, exif, ok := bytes.Cut(file, []byte("Exif\x00\x00"))
	require.True(t, ok)
	copy(exif[4:], "\x7f\x7f\x7f\x7f") // the offset of its first directory
	assert.Equal(t, image.Pt(12, 7), decode(t, file).Rect.Size())
}

func TestBadPicturesAreRefusedByName(t *testing.T) {
	f := fixture.Load(t, "testdata/decoding.json.gz")
	png := func(width, height uint32) []byte {
		file := bytesOf(t, f, "png/rgb/file")
		binary.BigEndian.PutUint32(file[16:], width)
		binary.BigEndian.PutUint32(file[20:], height)
		binary.BigEndian.PutUint32(file[29:], crc32.ChecksumIEEE(file[12:29]))
		return file
	}
	jpeg := bytesOf(t, f, "jpeg/progressive/file")
	sized := func(heightAndWidth string) []byte {
		file := slices.Clone(jpeg)
		copy(file[bytes.Index(jpeg, []byte{0xFF, 0xC2})+5:], heightAndWidth)
		return file
	}
	end := len(jpeg) - 2
	lastScan := jpeg[bytes.LastIndex(jpeg, []byte{0xFF, 0xDA}):end]
	largeWebP := bytesOf(t, f, "lossy-webp/alpha/file")
	copy(largeWebP[24:], "\xff\x7f\x00\xff\x7f\x00")
	var other bytes.Buffer
	require.NoError(t, gif.Encode(&other, image.NewGray(image.Rect(0, 0, 2, 2)), nil))

	for _, c := range []struct {
		name string
		file []byte
		want string
	}{
		{"empty", nil, "is not JPEG, PNG or WebP"},
		{"text", []byte("<html>404</html>"), "is not JPEG, PNG or WebP"},
		{"a format that the program has registered", other.Bytes(), "is not JPEG, PNG or WebP"},
		{"animation", bytesOf(t, f, "animation"), "it is an animation"},
		{"large PNG", png(20000, 20000), "20000×20000, which is over the limit of 250000000 pixels"},
		{"large JPEG", sized("\xff\xff\xff\xff"), "65535×65535, which is over the limit"},
		{"large progressive JPEG", sized("\x27\x10\x27\x11"), "10001×10000, which is over the limit of 100000000 pixels for a progressive JPEG"},
		{"large WebP", largeWebP, "32768×32768, which is over the limit"},
		{"wide", png(257, 1), "one side 256 times the other"},
		{"tall", png(2, 100000), "one side 256 times the other"},
		{"fewer pixels than it says", png(2000, 2000), "is damaged"},
		{"many scans", slices.Concat(jpeg[:end], bytes.Repeat(lastScan, 512), jpeg[end:]), "over 512 scans"},
	} {
		t.Run(c.name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "photo.jpg")
			require.NoError(t, os.WriteFile(path, c.file, 0o600))
			_, err := vision.Open(path)
			assert.ErrorContains(t, err, c.want)
			assert.ErrorContains(t, err, path)
		})
	}
}

func TestOnlyAFileWithinTheLimitIsRead(t *testing.T) {
	folder := t.TempDir()
	path := filepath.Join(folder, "large.png")
	require.NoError(t, os.WriteFile(path, nil, 0o600))
	require.NoError(t, os.Truncate(path, 256<<20+1))
	_, err := vision.Open(path)
	assert.ErrorContains(t, err, "over the limit of 256 MiB")
	_, err = vision.Open(folder)
	assert.ErrorContains(t, err, "is a folder")
	_, err = vision.Open(filepath.Join(folder, "absent.png"))
	assert.ErrorIs(t, err, os.ErrNotExist)
}

func FuzzDecode(f *testing.F) {
	files := fixture.Load(f, "testdata/decoding.json.gz")
	for _, format := range []string{"png", "jpeg", "lossless-webp"} {
		f.Add(bytesOf(f, files, format+"/orientation-7/file"))
	}
	f.Add(bytesOf(f, files, "lossy-webp/alpha/file"))
	f.Fuzz(func(t *testing.T, file []byte) {
		if header, _, err := image.DecodeConfig(bytes.NewReader(file)); err == nil && header.Width*header.Height > 1<<16 {
			t.Skip("it would be slow")
		}
		if picture, err := vision.Decode(bytes.NewReader(file)); err == nil {
			assert.False(t, picture.Bounds().Empty())
			assert.True(t, picture.(*image.RGBA).Opaque())
		}
	})
}
