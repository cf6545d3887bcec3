package vision

import (
	"bytes"
	"fmt"
	"io"

	"github.com/bep/imagemeta"
	"golang.org/x/image/riff"
)

// orientation is what turns a stored picture upright: exchanging its axes, and then reversing them.
type orientation struct{ transpose, flipX, flipY bool }

// orientations has them by the value of EXIF's tag, whichever integer type it has. Any other leaves a picture as it is.
var orientations = map[string]orientation{
	"2": {flipX: true},
	"3": {flipX: true, flipY: true},
	"4": {flipY: true},
	"5": {transpose: true},
	"6": {transpose: true, flipX: true},
	"7": {transpose: true, flipX: true, flipY: true},
	"8": {transpose: true, flipY: true},
}

// metadataFormats has, for each format of picture, that of what [encoded.metadata] returns.
var metadataFormats = map[string]imagemeta.ImageFormat{"jpeg": imagemeta.JPEG, "png": imagemeta.PNG, "webp": imagemeta.TIFF}

// orientation reads the EXIF tag. As in a viewer, damaged metadata counts as none.
func (e *encoded) orientation() (found orientation) {
	_, _ = imagemeta.Decode(imagemeta.Options{
		R: bytes.NewReader(e.metadata()), ImageFormat: metadataFormats[e.format], Sources: imagemeta.EXIF,
		ShouldHandleTag: func(tag imagemeta.TagInfo) bool { return tag.Namespace == "IFD0" && tag.Tag == "Orientation" },
		HandleTag: func(tag imagemeta.TagInfo) error {
			found = orientations[fmt.Sprint(tag.Value)]
			return imagemeta.ErrStopWalking
		},
	})
	return found
}

// metadata returns the whole file, or a WebP's EXIF chunk. That is a TIFF header, before
// which many programs put the name that it has in a JPEG.
func (e *encoded) metadata() []byte {
	if e.format != "webp" {
		return e.data
	}
	_, chunks, err := riff.NewReader(bytes.NewReader(e.data))
	for err == nil {
		var id riff.FourCC
		var chunk io.Reader
		if id, _, chunk, err = chunks.Next(); string(id[:]) == "EXIF" && err == nil {
			data, _ := io.ReadAll(chunk)
			return bytes.TrimPrefix(data, []byte("Exif\x00\x00"))
		}
	}
	return nil
}
