package resample

import (
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/tensor"
)

// Window is how a pooling's windows lie along one axis.
type Window struct {
	Size, Stride, Dilation int
	Before, After          int // the padding
}

func (w Window) span() int { return (w.Size-1)*w.Dilation + 1 }

// Overhang returns what ceil mode adds to the padding after an axis of some length: enough
// for a last, partial window, unless that would start beyond the input. It is negative
// if the last window ends before the padding does.
func (w Window) Overhang(length int) int {
	end := w.Before + length
	slack := end + w.After - w.span() + w.Stride - 1
	if slack < 0 { // even rounded up, there is no window
		return 0
	}
	last := slack / w.Stride * w.Stride
	if last >= end {
		last -= w.Stride
	}
	return max(last+w.span()-end, 0) - w.After
}

// Recount corrects float32 means of whole windows, in which the padding and the overhang
// were zeros, so that along one axis they count no overhang, and padding only if asked.
func (w Window) Recount(means *tensor.Tensor, axis, length, overhang int, countPadding bool) *tensor.Tensor {
	before, after := w.Before, w.After+overhang
	if countPadding {
		stated := min(after, w.After)
		length, before, after = before+length+stated, 0, after-stated
	}
	if before+after == 0 {
		return means
	}
	counted := tensor.Ones(length).Pad(0, before, after)
	share := counted.Unfold(0, w.span(), w.Stride).SliceStep(1, 0, w.span(), w.Dilation).Mean(1)
	return means.Div(share.Reshape(slices.Repeat(ir.Shape{1}, means.Rank()-axis).With(0, share.Len())...))
}
