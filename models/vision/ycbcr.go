package vision

import "image"

// Package image repeats each sample of halved chroma, and takes every picture to have JPEG's
// range, which washes out a WebP. The models learnt from libjpeg's pixels and are sensitive to
// the difference, so this file interpolates and converts as libjpeg and libwebp do.

// colourMatrix converts luma and chroma to red, green and blue, with 16 bits of fraction.
type colourMatrix struct{ black, luma, crRed, cbGreen, crGreen, cbBlue int32 }

var (
	fullRange   = bt601(0, 255, 255)  // JPEG's
	studioRange = bt601(16, 219, 224) // lossy WebP's
)

// bt601 returns the matrix of ITU-R BT.601, for luma from black and chroma about 128 over some numbers of levels.
func bt601(black int32, lumaSpan, chromaSpan float64) colourMatrix {
	const red, green, blue = 0.299, 0.587, 0.114 // their shares of luma
	fixed := func(factor, span float64) int32 { return int32(factor*255/span*(1<<16) + 0.5) }
	return colourMatrix{
		black: black, luma: fixed(1, lumaSpan),
		crRed: fixed(2*(1-red), chromaSpan), cbGreen: fixed(2*(1-blue)*blue/green, chromaSpan),
		crGreen: fixed(2*(1-red)*red/green, chromaSpan), cbBlue: fixed(2*(1-blue), chromaSpan),
	}
}

func (m colourMatrix) convert(y, cb, cr int32) (r, g, b uint8) {
	level := func(v int32) uint8 { return uint8(min(max((v+1<<15)>>16, 0), 255)) }
	y, cb, cr = (y-m.black)*m.luma, cb-128, cr-128
	return level(y + m.crRed*cr), level(y - m.cbGreen*cb - m.crGreen*cr), level(y + m.cbBlue*cb)
}

// halvings has 1 for each axis along which chroma has half the resolution.
var halvings = map[image.YCbCrSubsampleRatio]image.Point{
	image.YCbCrSubsampleRatio420: {1, 1},
	image.YCbCrSubsampleRatio422: {1, 0},
	image.YCbCrSubsampleRatio440: {0, 1},
}

// rowsOf returns a function that gives a picture with at least one row of src, until its next call.
func rowsOf(src image.Image, m colourMatrix) func(y int) image.Image {
	switch src := src.(type) {
	case *image.YCbCr:
		return convertedRows(&image.NYCbCrA{YCbCr: *src}, m)
	case *image.NYCbCrA:
		return convertedRows(src, m)
	}
	return func(int) image.Image { return src }
}

// convertedRows is rowsOf for luma and chroma. Without a plane of alpha the picture is opaque.
func convertedRows(src *image.NYCbCrA, m colourMatrix) func(y int) image.Image {
	halved, r := halvings[src.SubsampleRatio], src.Rect

	// A pixel has 3/4 of its own sample of chroma, and 1/4 of that of its neighbour on the other side.
	neighbour := func(at, halved, start, end int) int { return min(max(at+halved*(at&1*2-1), start), end-1) }
	column := func(x int) int { return src.COffset(x, r.Min.Y) - src.COffset(r.Min.X, r.Min.Y) }
	columns := make([][2]int, r.Dx())
	for i := range columns {
		columns[i] = [2]int{column(r.Min.X + i), column(neighbour(r.Min.X+i, halved.X, r.Min.X, r.Max.X))}
	}

	row := image.NewNRGBA(image.Rect(0, 0, r.Dx(), 1))
	return func(y int) image.Image {
		row.Rect = image.Rect(r.Min.X, y, r.Max.X, y+1)
		near, far := src.COffset(r.Min.X, y), src.COffset(r.Min.X, neighbour(y, halved.Y, r.Min.Y, r.Max.Y))
		luma, alpha := src.YOffset(r.Min.X, y), src.AOffset(r.Min.X, y)
		for i, at := range columns {
			chroma := func(p []uint8) int32 { // halves round up and down in turn
				return (9*int32(p[near+at[0]]) + 3*int32(p[near+at[1]]) + 3*int32(p[far+at[0]]) + int32(p[far+at[1]]) + 8 - int32(i&1)) >> 4
			}
			pixel := row.Pix[4*i:][:4]
			pixel[0], pixel[1], pixel[2] = m.convert(int32(src.Y[luma+i]), chroma(src.Cb), chroma(src.Cr))
			if pixel[3] = 255; src.A != nil {
				pixel[3] = src.A[alpha+i]
			}
		}
		if src.A == nil {
			return (*image.RGBA)(row) // the same if opaque, and quicker to draw
		}
		return row
	}
}
