package vision

import (
	"image"
	"image/color"

	"golang.org/x/image/draw"
)

// resize returns a part of an opaque picture at another size. As in Pillow, the result of one axis
// is rounded to bytes before the other is resized, and the height goes first only if it shrinks by
// over twice as much as the width.
func resize(src *image.RGBA, filter *draw.Kernel, size image.Point, part image.Rectangle) *image.RGBA {
	if less := src.Rect.Size().Sub(size); less.Y > max(2*less.X, 0) {
		return resizeRows(resizeColumns(src, filter, size.Y, part), filter, size.X, part)
	}
	return resizeColumns(resizeRows(src, filter, size.X, part), filter, size.Y, part)
}

// resizeRows gives a picture another width, and keeps the columns of a part. It takes a row at a
// time, since the scaler would hold all that it is given in float64.
func resizeRows(src *image.RGBA, filter *draw.Kernel, width int, part image.Rectangle) *image.RGBA {
	from := src.Rect
	dst, scaler := image.NewRGBA(image.Rect(part.Min.X, from.Min.Y, part.Max.X, from.Max.Y)), filter.NewScaler(width, 1, from.Dx(), 1)
	for y := from.Min.Y; y < from.Max.Y; y++ {
		scaler.Scale(rounding{dst}, image.Rect(0, y, width, y+1), src, image.Rect(from.Min.X, y, from.Max.X, y+1), draw.Src, nil)
	}
	return dst
}

// resizeColumns is resizeRows for the other axis.
func resizeColumns(src *image.RGBA, filter *draw.Kernel, height int, part image.Rectangle) *image.RGBA {
	from := src.Rect
	dst, scaler := image.NewRGBA(image.Rect(from.Min.X, part.Min.Y, from.Max.X, part.Max.Y)), filter.NewScaler(1, height, 1, from.Dy())
	for x := from.Min.X; x < from.Max.X; x++ {
		scaler.Scale(rounding{dst}, image.Rect(x, 0, x+1, height), src, image.Rect(x, from.Min.Y, x+1, from.Max.Y), draw.Src, nil)
	}
	return dst
}

// rounding is an opaque picture that rounds what is drawn on it to the nearest byte.
// An image.RGBA drops the low bits, which would darken shadows and brighten highlights.
type rounding struct{ *image.RGBA }

func (r rounding) SetRGBA64(x, y int, c color.RGBA64) {
	nearest := func(v uint16) uint8 { return uint8((uint32(v) + 128) / 257) }
	r.SetRGBA(x, y, color.RGBA{nearest(c.R), nearest(c.G), nearest(c.B), 255})
}
