package main

import (
	"bytes"
	"image"
	"image/png"
	"os"

	"github.com/reprise/reprise/examples/internal/fashionmnist"
	"github.com/reprise/reprise/tensor"
)

// shrink returns grey levels [batch, 28, 28] as pictures [batch, side, side] from −1 to 1.
// A new pixel is the mean of the area that it covers.
func shrink(levels *tensor.Tensor, side int) *tensor.Tensor {
	const full = fashionmnist.Side
	shares := make([]float32, side*full)
	for i := range side * full { // cut the line into pieces that lie within one old pixel and one new
		shares[i/full*full+i/side] += 1.0 / full
	}
	average := tensor.From(shares, side, full)
	pictures := levels.Cast(tensor.Float32).Scale(2.0 / 255).AddScalar(-1)
	return average.MatMul(pictures).MatMul(average.Transpose(0, 1))
}

// writeSheet writes pictures [count, side, side] to a PNG file, in rows of some columns.
func writeSheet(path string, pictures *tensor.Tensor, columns int) error {
	const zoom = 2
	cells := pictures.Clamp(-1, 1).AddScalar(1).Scale(255.0/2).Round().Cast(tensor.Uint8).Pad(1, 1, 1).Pad(2, 1, 1)
	cell := cells.Dim(1)
	sheet := cells.Reshape(-1, columns, cell, cell).Transpose(1, 2).Reshape(-1, columns*cell).Repeat(0, zoom).Repeat(1, zoom)
	levels, err := tensor.Values[uint8](sheet)
	if err != nil {
		return err
	}
	grey := &image.Gray{Pix: levels, Stride: sheet.Dim(1), Rect: image.Rect(0, 0, sheet.Dim(1), sheet.Dim(0))}
	var encoded bytes.Buffer
	if err := png.Encode(&encoded, grey); err != nil {
		return err
	}
	partial := path + ".partial" // so that a failure leaves the old sheet whole
	defer os.Remove(partial)
	if err := os.WriteFile(partial, encoded.Bytes(), 0o666); err != nil {
		return err
	}
	return os.Rename(partial, path)
}
