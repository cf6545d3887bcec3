package vision

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	_ "image/jpeg" // registers its decoder
	_ "image/png"  // likewise
	"io"
	"os"
	"slices"

	_ "golang.org/x/image/webp" // likewise
)

// The limits on a picture.
const (
	maxBytes  = 256 << 20
	maxPixels = 250_000_000 // a phone's largest has 200 million
	maxAspect = 256         // resizing the short side up multiplies the long one
	maxScans  = 512         // of a JPEG, each of which may go over all its pixels in a few bytes; ten are usual

	maxProgressivePixels = 100_000_000 // of a progressive JPEG, whose decoder holds every coefficient; cameras write none
)

// Open reads a picture from a file, as [Decode] does. Its errors name the file.
func Open(path string) (image.Image, error) {
	e, err := readFile(path)
	if err != nil {
		return nil, err
	}
	return e.decode()
}

// Decode reads a JPEG, PNG or WebP picture. The result is an opaque [*image.RGBA],
// upright by its EXIF tag, with white where the picture was transparent. A picture
// that is too large is refused by its header.
func Decode(r io.Reader) (image.Image, error) {
	e, err := read("the picture", r)
	if err != nil {
		return nil, err
	}
	return e.decode()
}

// encoded is a picture whose header has been checked.
type encoded struct {
	name   string // for errors
	data   []byte
	format string // as package image names it
	size   image.Point
}

func readFile(path string) (*encoded, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular(): // a pipe or a device might never end
		return nil, fmt.Errorf("%s is a folder, a pipe or a device; it must be a picture's file", path)
	case info.Size() > maxBytes:
		return nil, tooManyBytes(path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return read(path, file)
}

func tooManyBytes(name string) error {
	return fmt.Errorf("%s is over the limit of %d MiB; save a smaller copy", name, maxBytes>>20)
}

func read(name string, r io.Reader) (*encoded, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxBytes+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("read %s: %w", name, err)
	case len(data) > maxBytes:
		return nil, tooManyBytes(name)
	}
	header, format, err := image.DecodeConfig(bytes.NewReader(data))
	e := &encoded{name, data, format, image.Pt(header.Width, header.Height)}
	switch _, known := metadataFormats[format]; {
	case !known: // perhaps one that the program has registered, whose orientation would go unread
		return nil, fmt.Errorf("%s is not JPEG, PNG or WebP; convert it to one of those", name)
	case err != nil:
		return nil, e.damaged(err)
	}
	if err := e.check(); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return e, nil
}

func (e *encoded) check() error {
	const extended, flags, animated = 12, 20, 0x02 // offsets in a WebP file, and a flag
	switch {
	case e.format == "webp" && string(e.data[extended:][:4]) == "VP8X" && e.data[flags]&animated != 0:
		return errors.New("it is an animation; save one of its frames")
	case e.format == "jpeg" && scans(e.data) > maxScans:
		return fmt.Errorf("it has over %d scans, which is the limit; save it again as a baseline JPEG", maxScans)
	}
	if err := checkSize(e.size); err != nil {
		return err
	}
	if e.size.X*e.size.Y > maxProgressivePixels && e.progressive() {
		return fmt.Errorf("it is %s, which is over the limit of %d pixels for a progressive JPEG; shrink it, or save it as a baseline one",
			spell(e.size), maxProgressivePixels)
	}
	return nil
}

// progressive looks for the header of a progressive frame (SOF2) of the picture's own size, which a thumbnail's is not.
func (e *encoded) progressive() bool {
	height, width := e.size.Y, e.size.X
	return e.format == "jpeg" && slices.ContainsFunc([]byte{1, 3, 4}, func(components byte) bool {
		return bytes.Contains(e.data, []byte{0xFF, 0xC2, 0, 8 + 3*components, 8, byte(height >> 8), byte(height), byte(width >> 8), byte(width)})
	})
}

// scans counts the headers of a JPEG's scans, which have from one to four components.
func scans(data []byte) (count int) {
	for components := range byte(4) {
		count += bytes.Count(data, []byte{0xFF, 0xDA, 0, 8 + 2*components})
	}
	return count
}

func checkSize(size image.Point) error {
	switch short, long := min(size.X, size.Y), max(size.X, size.Y); {
	case short < 1:
		return fmt.Errorf("it is %s, so it has no pixels", spell(size))
	case long > maxPixels/short:
		return fmt.Errorf("it is %s, which is over the limit of %d pixels; shrink it", spell(size), maxPixels)
	case long > maxAspect*short:
		return fmt.Errorf("it is %s, and the limit is one side %d times the other; crop it", spell(size), maxAspect)
	}
	return nil
}

func (e *encoded) damaged(err error) error {
	return fmt.Errorf("%s is damaged, or a rare kind of %s (%w); if another program opens it, save it again from there", e.name, e.format, err)
}

func (e *encoded) decode() (image.Image, error) {
	picture, _, err := image.Decode(bytes.NewReader(e.data))
	if err != nil {
		return nil, e.damaged(err)
	}
	matrix := fullRange
	if e.format == "webp" {
		matrix = studioRange
	}
	return flatten(picture, matrix, e.orientation()), nil
}
