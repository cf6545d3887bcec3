package nn

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/tensor"
)

// WindowOption is a setting of a convolution or a pooling. Those that take
// several numbers take one for all spatial axes, or one for each.
type WindowOption func(*windowOptions)

type windowOptions struct {
	stride, padding, outputPadding, dilation []int
	groups                                   int
	padMode                                  PadMode
	noBias, ceil, excludePadding             bool
	transposed                               bool // they are a transposed convolution's
}

// Stride sets how far apart the windows start. The default is 1 for a
// convolution, and the window's size for a pooling.
func Stride(n ...int) WindowOption { return func(o *windowOptions) { o.stride = n } }

// Padding adds elements at both ends of the input: zeros, or for max pooling
// ones that are never chosen. A [ConvTranspose2D] takes them off its result
// instead. The default is 0.
func Padding(n ...int) WindowOption { return func(o *windowOptions) { o.padding = n } }

// OutputPadding lengthens the result of a [ConvTranspose2D] at its end, by less
// than the stride or the dilation, whichever is greater. The default is 0.
func OutputPadding(n ...int) WindowOption { return func(o *windowOptions) { o.outputPadding = n } }

// Dilation sets how far apart a window's elements are. The default is 1.
func Dilation(n ...int) WindowOption { return func(o *windowOptions) { o.dilation = n } }

// Groups splits a convolution's channels into n groups, each with its own
// share of the outputs. The default is 1.
func Groups(n int) WindowOption { return func(o *windowOptions) { o.groups = n } }

// NoBias leaves the bias out of a new [Linear] or convolution. It is both a
// [LinearOption] and a [WindowOption].
func NoBias() func(*windowOptions) { return func(o *windowOptions) { o.noBias = true } }

// PadMode is what a convolution's padding holds.
type PadMode int

// The modes of padding.
const (
	PadZeros   PadMode = iota
	PadReflect         // a mirror image, as [tensor.Tensor.PadReflect] gives
	PadEdge            // copies of the ends: PyTorch's "replicate"
	PadWrap            // the other end: PyTorch's "circular"
)

// PaddingMode sets what a convolution's [Padding] holds. The default is [PadZeros].
func PaddingMode(mode PadMode) WindowOption { return func(o *windowOptions) { o.padMode = mode } }

// CeilMode gives a pooling a last window that hangs over the end, where elements would
// otherwise be left out. What hangs over does not count towards a mean.
func CeilMode() WindowOption { return func(o *windowOptions) { o.ceil = true } }

// ExcludePadding makes an average pooling divide by the number of the input's own
// elements in each window, as PyTorch's count_include_pad=False does.
func ExcludePadding() WindowOption { return func(o *windowOptions) { o.excludePadding = true } }

// window is how windows lie along one spatial axis.
type window struct {
	size, stride, padding, outputPadding, dilation int
	overhang                                       int // the further padding at the end that CeilMode needs
}

// span returns the length of input that a window covers.
func (w window) span() int { return (w.size-1)*w.dilation + 1 }

// windows has a window for each axis after the batch and the channels.
type windows []window

// windows returns the checked windows that some settings describe.
func (o op) windows(sizes []int, settings windowOptions) windows {
	setting := func(name string, values []int, axis, least int) int {
		if len(values) > 1 && len(values) != len(sizes) {
			o.Failf("the %s %v is for %d axes, not %d", name, values, len(values), len(sizes))
		}
		if len(values) == 0 {
			return least
		}
		v := values[min(axis, len(values)-1)]
		if v < least || v > ir.MaxElements {
			o.Failf("the %s is %d; it must be from %d to %d", name, v, least, ir.MaxElements)
		}
		return v
	}
	ws := make(windows, len(sizes))
	for i := range ws {
		ws[i] = window{
			size:     setting("size", sizes, i, 1),
			stride:   setting("stride", settings.stride, i, 1),
			padding:  setting("padding", settings.padding, i, 0),
			dilation: setting("dilation", settings.dilation, i, 1),

			outputPadding: setting("output padding", settings.outputPadding, i, 0),
		}
		switch w := ws[i]; {
		case w.outputPadding > 0 && !settings.transposed:
			o.Failf("OutputPadding is for a transposed convolution")
		case w.outputPadding >= max(w.stride, w.dilation):
			o.Failf("the output padding is %d; it must be less than the stride, %d, or the dilation, %d", w.outputPadding, w.stride, w.dilation)
		}
	}
	return ws
}

func (ws windows) axisNames() string {
	if len(ws) > 2 {
		return fmt.Sprintf("%d spatial axes", len(ws))
	}
	return [...]string{1: "length", 2: "height, width"}[len(ws)]
}

// fit checks that x has a spatial axis for each window, with room for it.
func (o op) fit(x *tensor.Tensor, ws windows) {
	if x.Rank() != 2+len(ws) {
		o.Failf("the input must be [batch, channels, %s]", ws.axisNames())
	}
	for i, w := range ws {
		if padded := x.Dim(2+i) + 2*w.padding + w.overhang; padded < w.span() {
			o.Failf("a window spans %d along axis %d, which has only %d with its padding", w.span(), 2+i, padded)
		}
	}
}

// unfold returns x, padded with fill, as [batch, channels, windows..., sizes...].
// It is a view: a kernel reads the overlapping windows from x itself.
func (ws windows) unfold(x *tensor.Tensor, fill float64) *tensor.Tensor {
	for i, w := range ws {
		if after := w.padding + w.overhang; fill == 0 || after == 0 {
			x = x.Pad(2+i, w.padding, after)
		} else {
			x = x.PadWith(fill, 2+i, w.padding, after)
		}
		if w.outputPadding >= w.stride { // it would hold windows that no input made
			x = x.Slice(2+i, 0, x.Dim(2+i)-w.outputPadding)
		}
	}
	o := begin("Unfold", x)
	n := o.In[0]
	for i, w := range ws {
		n = n.Window(2+i, w.size, min(w.stride, n.Shape[2+i]), w.dilation)
	}
	return o.end(n)
}

// outer returns the spatial axes of an input, which count the windows once it is unfolded.
func (ws windows) outer() []int { return ir.Axes(2 + len(ws))[2:] }

// inner returns the axes that go through each window of an unfolded input.
func (ws windows) inner() []int { return ir.Axes(2 + 2*len(ws))[2+len(ws):] }

// orOnes returns a layer's setting, with 1 in place of 0.
func orOnes(values ...int) []int {
	values = slices.Clone(values)
	for i, v := range values {
		values[i] = cmp.Or(v, 1)
	}
	return values
}
