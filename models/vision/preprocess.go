package vision

import (
	"errors"
	"fmt"
	"image"
	"slices"

	"golang.org/x/image/draw"

	"github.com/reprise/reprise/tensor"
)

// preprocessor turns a picture into a model's input.
type preprocessor struct {
	resized   image.Point
	keepShape bool // the shorter side gets resized's length, and the other is in proportion
	filter    *draw.Kernel

	// The centre of the resized picture is cropped to the window, and the centre of that to the size.
	window, size image.Point

	levels [channels][256]float32 // each value of a byte, rescaled and normalised
}

// Preprocess resizes, crops and normalises pictures as the model's preprocessor_config.json
// says, to float32 [pictures, 3, height, width]. What is transparent counts as white.
func (m *Model) Preprocess(pictures ...image.Image) (*tensor.Tensor, error) {
	if err := m.checkPictures(pictures); err != nil {
		return nil, err
	}
	inputs := make([][]float32, len(pictures))
	for i, picture := range pictures {
		inputs[i] = m.preprocessor.apply(picture)
	}
	return tensor.Try(func() *tensor.Tensor { return m.preprocessor.stack(inputs) })
}

var errNotLoaded = errors.New("the model has no preprocessing, since it is not from vision.Load")

func (m *Model) checkPictures(pictures []image.Image) error {
	if m.preprocessor == nil {
		return errNotLoaded
	}
	for i, picture := range pictures {
		if picture == nil {
			return fmt.Errorf("pictures[%d] is nil", i)
		}
		if err := checkSize(picture.Bounds().Size()); err != nil {
			return fmt.Errorf("pictures[%d]: %w", i, err)
		}
	}
	return nil
}

// stack joins the results of apply into a batch.
func (p *preprocessor) stack(inputs [][]float32) *tensor.Tensor {
	return tensor.From(slices.Concat(inputs...), len(inputs), channels, p.size.Y, p.size.X)
}

// apply returns [channels, height, width] for a picture that has passed checkSize.
func (p *preprocessor) apply(picture image.Image) []float32 {
	flat, ok := picture.(*image.RGBA)
	if !ok || !flat.Opaque() {
		flat = flatten(picture, fullRange, orientation{})
	}
	resized, from := p.resized, flat.Rect.Size()
	if short := int64(min(from.X, from.Y)); p.keepShape {
		resized = image.Pt(int(int64(resized.X)*int64(from.X)/short), int(int64(resized.Y)*int64(from.Y)/short))
	}
	corner := resized.Sub(p.window).Div(2).Add(p.window.Sub(p.size).Div(2))
	cropped := resize(flat, p.filter, resized, image.Rectangle{corner, corner.Add(p.size)})

	plane := p.size.X * p.size.Y
	values := make([]float32, channels*plane)
	for channel := range channels {
		for i := range plane {
			values[channel*plane+i] = p.levels[channel][cropped.Pix[4*i+channel]]
		}
	}
	return values
}
