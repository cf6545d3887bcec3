package ops

import (
	"maps"
	"slices"
	"strings"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/tensor"
)

// windowAttrs returns the attributes that convolutions and pools share, and some more.
func windowAttrs(more Attrs) Attrs {
	attrs := Attrs{"auto_pad": Text, "dilations": Ints, "kernel_shape": Ints, "pads": Ints, "strides": Ints}
	maps.Copy(attrs, more)
	return attrs
}

// checkWindows is the Check of a row that has windowAttrs.
func checkWindows(n *Node) {
	n.OneOf("auto_pad", "", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
	within := func(least int, names ...string) {
		for _, name := range names {
			if slices.ContainsFunc(n.Ints(name), func(v int) bool { return v < least || v > ir.MaxElements }) {
				n.Refuse("%s %v is not supported; each must be from %d to %d", name, n.Ints(name), least, ir.MaxElements)
			}
		}
	}
	within(1, "dilations", "kernel_shape", "strides", "output_shape")
	within(0, "pads", "output_padding")
	if n.Text("auto_pad", "") == "VALID" && slices.ContainsFunc(n.Ints("pads"), func(v int) bool { return v != 0 }) {
		n.Refuse("auto_pad VALID contradicts pads %v", n.Ints("pads"))
	}
}

// windowAxis is how windows lie along one spatial axis.
type windowAxis struct {
	size, stride, dilation int
	before, after          int // the padding
}

// span returns the length of input that a window covers.
func (w windowAxis) span() int { return (w.size-1)*w.dilation + 1 }

// windowAxes has an element for each axis after the batch and the channels.
type windowAxes []windowAxis

// perAxis returns an attribute that has n numbers, or n of a default.
func perAxis(c *Call, name string, n, otherwise int) []int {
	values := c.Ints(name)
	if len(values) == 0 {
		return slices.Repeat([]int{otherwise}, n)
	}
	if len(values) != n {
		c.Failf("%s is %v; it must have %d numbers", name, values, n)
	}
	return values
}

// statedWindows returns the windows of some sizes, with the padding that pads gives.
func statedWindows(c *Call, x *tensor.Tensor, sizes []int) windowAxes {
	n := len(sizes)
	if n == 0 || x.Rank() != 2+n {
		c.Failf("the input is %v and the kernel %v; the input must have a batch, channels, and an axis for each of the kernel's", x.Shape(), sizes)
	}
	if stated := c.Ints("kernel_shape"); len(stated) > 0 && !slices.Equal(stated, sizes) {
		c.Failf("kernel_shape is %v, but the weight's is %v", stated, sizes)
	}
	strides, dilations, pads := perAxis(c, "strides", n, 1), perAxis(c, "dilations", n, 1), perAxis(c, "pads", 2*n, 0)
	ws := make(windowAxes, n)
	for i := range ws {
		ws[i] = windowAxis{sizes[i], strides[i], dilations[i], pads[i], pads[n+i]}
	}
	return ws
}

// windowsOver is statedWindows, with any padding that auto_pad asks for.
func windowsOver(c *Call, x *tensor.Tensor, sizes []int) windowAxes {
	ws := statedWindows(c, x, sizes)
	for i, w := range ws {
		if length := x.Dim(2 + i); padsToSame(c) {
			ws[i].before, ws[i].after = splitPadding(c, (length-1)/w.stride*w.stride+w.span()-length)
		}
	}
	return ws
}

func padsToSame(c *Call) bool { return strings.HasPrefix(c.Text("auto_pad", ""), "SAME") }

// splitPadding shares padding between the ends of an axis. An odd element goes first, unless auto_pad is SAME_UPPER.
func splitPadding(c *Call, total int) (before, after int) {
	if total = max(total, 0); c.Text("auto_pad", "") == "SAME_UPPER" {
		return total / 2, total - total/2
	}
	return total - total/2, total / 2
}

func (ws windowAxes) strides() []int {
	return convertEach(ws, func(w windowAxis) int { return w.stride })
}

func (ws windowAxes) dilations() []int {
	return convertEach(ws, func(w windowAxis) int { return w.dilation })
}

// pad returns x with its padding, which is fill.
func (ws windowAxes) pad(x *tensor.Tensor, fill float64) *tensor.Tensor {
	for i, w := range ws {
		if fill == 0 || w.before+w.after == 0 {
			x = x.Pad(2+i, w.before, w.after)
		} else {
			x = x.PadWith(fill, 2+i, w.before, w.after)
		}
	}
	return x
}

// unfold returns a view of x, padded with fill, as [batch, channels, windows..., sizes...].
func (ws windowAxes) unfold(x *tensor.Tensor, fill float64) *tensor.Tensor {
	x = ws.pad(x, fill)
	for i, w := range ws {
		x = w.unfold(x, 2+i)
	}
	return x
}

func (w windowAxis) unfold(padded *tensor.Tensor, axis int) *tensor.Tensor {
	return padded.Unfold(axis, w.span(), w.stride).SliceStep(-1, 0, w.span(), w.dilation)
}

// inner returns the axes that go through each window of an unfolded input.
func (ws windowAxes) inner() []int { return ir.Axes(2 + 2*len(ws))[2+len(ws):] }

// alongChannels returns a vector in the shape that broadcasts along axis 1 of x.
func alongChannels(v, x *tensor.Tensor) *tensor.Tensor {
	return alongAxis(v.Reshape(x.Dim(1)), 1, x.Rank())
}
