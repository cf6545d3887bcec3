package vision

import (
	"image"
	"image/draw"
)

// flatten returns a picture of any kind in 8-bit colour, on white, and turned upright.
// The matrix is for one in luma and chroma.
func flatten(src image.Image, m colourMatrix, o orientation) *image.RGBA {
	from := src.Bounds()
	size := from.Size()
	if o.transpose {
		size = image.Pt(size.Y, size.X)
	}
	dst := image.NewRGBA(image.Rectangle{Max: size})

	// Where the source's first pixel goes in dst.Pix, and the steps to its right and below it.
	first, right, below := 0, 4, dst.Stride
	if o.flipX {
		first, right = first+(size.X-1)*right, -right
	}
	if o.flipY {
		first, below = first+(size.Y-1)*below, -below
	}
	if o.transpose {
		right, below = below, right
	}

	rowOf, row := rowsOf(src, m), image.NewRGBA(image.Rect(0, 0, from.Dx(), 1))
	op := draw.Over
	if src, ok := src.(interface{ Opaque() bool }); ok && src.Opaque() {
		op = draw.Src // which gives the same, sooner
	}
	for y := range from.Dy() {
		draw.Draw(row, row.Rect, image.White, image.Point{}, draw.Src)
		draw.Draw(row, row.Rect, rowOf(from.Min.Y+y), from.Min.Add(image.Pt(0, y)), op)
		for x := range from.Dx() {
			*(*[4]byte)(dst.Pix[first+y*below+x*right:]) = [4]byte(row.Pix[4*x:])
		}
	}
	return dst
}
