package ops

import (
	"slices"

	"github.com/reprise/reprise/tensor"
)

func init() {
	register(
		Row{
			Name: "Slice", Since: 1, Inputs: 1, Attrs: Attrs{"starts": Ints, "ends": Ints, "axes": Ints},
			Check: func(n *Node) { n.Require("starts", "ends") }, Run: sliceAxes,
		},
		Row{Name: "Slice", Since: 10, Inputs: 5, Host: []int{1, 2, 3, 4}, View: true, Run: sliceAxes},
		Row{Name: "Split", Since: 2, Inputs: 1, Outputs: Many, Attrs: Attrs{"axis": Int, "split": Ints}, Multi: splitAxis},
		Row{Name: "Split", Since: 13, Inputs: 2, Outputs: Many, Attrs: Attrs{"axis": Int}, Host: []int{1}, Multi: splitAxis},
		Row{
			Name: "Split", Since: 18, Inputs: 2, Outputs: Many, Attrs: Attrs{"axis": Int, "num_outputs": Int}, Host: []int{1},
			Check: func(n *Node) {
				if n.Has("num_outputs") && (n.HasInput(1) || n.Int("num_outputs", 0) != len(n.Outputs)) {
					n.Refuse("num_outputs must be the number of outputs, and cannot be given with the sizes")
				}
			},
			Multi: splitAxis,
		},
	)
}

// firstInts returns 0, 1, ..., n−1.
func firstInts(n int) []int {
	list := make([]int, n)
	for i := range list {
		list[i] = i
	}
	return list
}

func sliceAxes(c *Call) *tensor.Tensor {
	x := c.In(0)
	starts, ends, axes, steps := c.IntsFrom("starts", 1), c.IntsFrom("ends", 2), c.IntsFrom("axes", 3), c.HostInts(4)
	if axes == nil {
		axes = firstInts(len(starts))
	}
	if steps == nil {
		steps = slices.Repeat([]int{1}, len(starts))
	}
	if n := len(starts); starts == nil || len(ends) != n || len(axes) != n || len(steps) != n {
		c.Failf("the starts %v, ends %v, axes %v and steps %v must be of one length", starts, ends, axes, steps)
	}
	if slices.Contains(steps, 0) {
		c.Failf("the steps are %v; none may be 0", steps)
	}
	for i, axis := range c.Axes(axes, x.Rank()) {
		x = clampedSlice(x, axis, starts[i], ends[i], steps[i])
	}
	return x
}

// clampedSlice slices one axis, between bounds that may be far outside it, in either direction.
func clampedSlice(x *tensor.Tensor, axis, start, end, step int) *tensor.Tensor {
	size := x.Dim(axis)
	bound := func(i, lo, hi int) int {
		if i < 0 {
			i += size
		}
		return min(max(i, lo), hi)
	}
	if size == 0 {
		return x
	}
	if step > 0 {
		start, end = bound(start, 0, size), bound(end, 0, size)
	} else {
		last := size - 1
		x, start, end, step = x.Flip(axis), last-bound(start, 0, last), last-bound(end, -1, last), -max(step, -size)
	}
	return x.SliceStep(axis, start, max(start, end), step)
}

func splitAxis(c *Call) []Value {
	x, sizes, n := c.In(0), c.IntsFrom("split", 1), len(c.Outputs)
	axis := c.Axis(c.Int("axis", 0), x.Rank())
	if size := x.Dim(axis); len(sizes) == 0 {
		if size%n != 0 && c.Opset < 18 {
			c.Failf("an axis of size %d does not make %d equal parts", size, n)
		}
		part := (size + n - 1) / n
		for i := range n {
			sizes = append(sizes, min(max(size-i*part, 0), part))
		}
	}
	if len(sizes) != n {
		c.Failf("there are %d sizes for %d outputs", len(sizes), n)
	}
	return Tensors(x.Split(axis, sizes...)...)
}
