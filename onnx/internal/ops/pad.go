package ops

import (
	"math"
	"strings"

	"github.com/reprise/reprise/tensor"
)

func init() {
	checkMode := func(n *Node) { n.OneOf("mode", "constant", "edge", "reflect", "wrap") }
	register(
		Row{Name: "Pad", Since: 2, Inputs: 1, Attrs: Attrs{"mode": Text, "pads": Ints, "value": Float}, Run: padOp,
			Check: func(n *Node) { checkMode(n); n.Require("pads") }},
		Row{Name: "Pad", Since: 11, Inputs: 4, Host: []int{1, 3}, Attrs: Attrs{"mode": Text}, Check: checkMode, Run: padOp},
		Row{Name: "CenterCropPad", Since: 18, Inputs: 2, Host: []int{1}, Attrs: Attrs{"axes": Ints}, Run: centerCropPad},
	)
}

var paddingByMode = map[string]func(x *tensor.Tensor, axis, before, after int) *tensor.Tensor{
	"constant": (*tensor.Tensor).Pad,
	"edge":     (*tensor.Tensor).PadEdge,
	"reflect":  (*tensor.Tensor).PadReflect,
	"wrap":     (*tensor.Tensor).PadWrap,
}

func padOp(c *Call) *tensor.Tensor {
	x, pads, mode := c.In(0), c.IntsFrom("pads", 1), c.Text("mode", "constant")
	axes := c.givenOrEveryAxis(c.HostInts(3), x.Rank())
	if len(pads) != 2*len(axes) {
		c.Failf("the pads are %v; there must be two for each of %d axes", pads, len(axes))
	}
	padded := func(t *tensor.Tensor) *tensor.Tensor {
		for i, axis := range axes {
			t = c.cropOrPad(t, mode, axis, pads[i], pads[len(axes)+i])
		}
		return t
	}
	value := c.Optional(2)
	if c.Has("value") {
		value = tensor.Full(x.DType(), c.Float("value", 0))
	}
	// Padding by zeros is a view, which a convolution reads through.
	if mode != "constant" || value == nil || Known(value) && strings.Trim(c.Read(value).Data, "\x00") == "" {
		return padded(x)
	}
	return tensor.Where(padded(tensor.Full(tensor.Bool, 1, x.Shape()...)), padded(x), value.Reshape())
}

func centerCropPad(c *Call) *tensor.Tensor {
	x, sizes := c.In(0), c.HostInts(1)
	axes := c.givenOrEveryAxis(c.Ints("axes"), x.Rank())
	if len(sizes) != len(axes) {
		c.Failf("the shape is %v; it must have a size for each of %d axes", sizes, len(axes))
	}
	for i, axis := range axes {
		extra := sizes[i] - x.Dim(axis)
		x = c.cropOrPad(x, "constant", axis, extra/2, extra-extra/2)
	}
	return x
}

// cropOrPad pads an axis, having removed elements where an amount is negative.
func (c *Call) cropOrPad(x *tensor.Tensor, mode string, axis, before, after int) *tensor.Tensor {
	if before == 0 && after == 0 {
		return x
	}
	size := x.Dim(axis)
	if min(before, after) < -math.MaxInt32 || max(before, after) > math.MaxInt32 || size+before+after < 0 {
		c.Failf("axis %d has %d elements, and cannot be padded by %d and %d", axis, size, before, after)
	}
	start, end := max(-before, 0), size-max(-after, 0)
	if start > end { // one end's crop reaches into the other's padding
		return paddingByMode[mode](x.Slice(axis, 0, 0), axis, 0, size+before+after)
	}
	return paddingByMode[mode](x.Slice(axis, start, end), axis, max(before, 0), max(after, 0))
}

// givenOrEveryAxis returns some axes counted from the start, or all of them if the list is nil.
func (c *Call) givenOrEveryAxis(axes []int, rank int) []int {
	if axes == nil {
		for axis := range rank {
			axes = append(axes, axis)
		}
	}
	return c.Axes(axes, rank)
}
