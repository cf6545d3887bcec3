// Package resample interpolates tensors: along one axis at a time, as a resize does,
// and at scattered points, as grid sampling does. It is the general form of both,
// and of a pooling's partial windows, which packages nn and onnx share. Callers check
// shapes and types.
//
// A position is in elements, with the centre of element i at i.
package resample

import "math"

// Mode is a way to interpolate.
type Mode int

// The modes.
const (
	Linear Mode = iota
	Nearest
	Cubic
)

// The two usual values of the parameter of Keys's cubic convolution.
const (
	SharpCubic = -0.75 // PyTorch's and OpenCV's
	CatmullRom = -0.5  // Pillow's, and PyTorch's when it antialiases
)

// Filter says how a resize weighs the elements around a position.
type Filter struct {
	Mode           Mode
	CubicA         float64
	ExcludeOutside bool // what lies past the ends has no weight; otherwise the ends repeat
}

// radius returns the distance from which elements have no weight.
func (m Mode) radius() int {
	if m == Cubic {
		return 2
	}
	return 1
}

// weight returns that of an element at some distance.
func (f Filter) weight(distance float64) float64 {
	switch d, a := math.Abs(distance), f.CubicA; {
	case d >= float64(f.Mode.radius()):
		return 0
	case f.Mode == Linear:
		return 1 - d
	case d <= 1:
		return ((a+2)*d-(a+3))*d*d + 1
	default:
		return a * (d - 1) * (d - 2) * (d - 2)
	}
}
