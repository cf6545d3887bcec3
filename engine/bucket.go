package engine

import "github.com/reprise/reprise/tensor"

// Bucket rounds a length up to one of a few sizes, so that padded inputs have
// few signatures. There are two for each doubling: 8, 12, 16, 24, 32, 48 and so
// on. Less than a third of a bucket above the first is padding.
func Bucket(length int) int {
	size := 8
	for ; size < length && size < 1<<30; size *= 2 {
		if between := size + size/2; between >= length {
			return between
		}
	}
	return max(size, length)
}

// PadToBucket pads the end of an axis with fill, to the size that Bucket gives.
// It also returns the true length as an int32 scalar, which as an input does
// not change the signature: for a mask, or as attention's key length.
func PadToBucket(t *tensor.Tensor, axis int, fill float64) (padded, length *tensor.Tensor) {
	n := t.Dim(axis)
	return t.PadWith(fill, axis, 0, Bucket(n)-n), tensor.Scalar(n)
}
