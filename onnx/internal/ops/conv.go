package ops

import (
	"slices"

	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

func init() {
	register(
		Row{
			Name: "Conv", Since: 1, Inputs: 3, Attrs: windowAttrs(Attrs{"group": Int}), Check: checkWindows,
			Run: func(c *Call) *tensor.Tensor { return convolveWith(c, c.In(0), c.In(1), c.Optional(2)) },
		},
		Row{
			Name: "ConvTranspose", Since: 1, Inputs: 3, Check: checkWindows, Run: convTranspose,
			Attrs: windowAttrs(Attrs{"group": Int, "output_padding": Ints, "output_shape": Ints}),
		},
	)
}

// convolveWith is Conv of some floats, by the attributes of a node. The bias may be nil.
func convolveWith(c *Call, x, weight, bias *tensor.Tensor) *tensor.Tensor {
	return windowsOver(c, x, kernelOf(weight)).convolve(x, weight, bias, c.Int("group", 1))
}

func (ws windowAxes) convolve(x, weight, bias *tensor.Tensor, groups int) *tensor.Tensor {
	padding := nn.Padding()
	if slices.ContainsFunc(ws, func(w windowAxis) bool { return w.before != w.after }) {
		x = ws.pad(x, 0)
	} else {
		padding = nn.Padding(convertEach(ws, func(w windowAxis) int { return w.before })...)
	}
	return nn.Conv(x, weight, bias, padding, nn.Stride(ws.strides()...), nn.Dilation(ws.dilations()...), nn.Groups(groups))
}

func kernelOf(weight *tensor.Tensor) []int { return weight.Shape()[min(2, weight.Rank()):] }

func convTranspose(c *Call) *tensor.Tensor {
	x, weight := c.In(0), c.In(1)
	ws := transposedWindows(c, x, kernelOf(weight))
	shared := convertEach(ws, func(w windowAxis) int { return max(min(w.before, w.after), 0) })
	y := nn.ConvTranspose(x, weight, nil, nn.Padding(shared...), nn.Stride(ws.strides()...), nn.Dilation(ws.dilations()...), nn.Groups(c.Int("group", 1)))
	for i, w := range ws {
		y = y.Pad(2+i, 0, max(-w.after, 0))
		y = y.Slice(2+i, w.before-shared[i], y.Dim(2+i)-max(w.after-shared[i], 0))
	}
	if bias := c.Optional(2); bias != nil {
		y = y.Add(alongChannels(bias, y))
	}
	return y
}

// transposedWindows returns windows whose padding is what to take off the full result. At the
// end of an axis it may be negative, and then adds elements that no input reaches.
func transposedWindows(c *Call, x *tensor.Tensor, sizes []int) windowAxes {
	ws, extra, shape := statedWindows(c, x, sizes), perAxis(c, "output_padding", len(sizes), 0), c.Ints("output_shape")
	if len(shape) == x.Rank() { // some files list the batch and the channels too
		shape = shape[2:]
	}
	if len(shape) != 0 && len(shape) != len(ws) {
		c.Failf("output_shape is %v; it must have %d numbers", shape, len(ws))
	}
	for i := range ws {
		w, length := &ws[i], x.Dim(2+i)
		if w.after -= extra[i]; len(shape) == 0 && !padsToSame(c) {
			continue
		}
		full := (length-1)*w.stride + w.span()
		wanted := length * w.stride
		if len(shape) != 0 {
			wanted = shape[i]
		}
		w.before, _ = splitPadding(c, full+extra[i]-wanted)
		w.after = full - w.before - wanted
	}
	return ws
}
