package ops

import (
	"slices"

	"github.com/reprise/reprise/tensor"
)

func init() {
	register(
		Row{Name: "Shape", Since: 1, Inputs: 1, Attrs: Attrs{"start": Int, "end": Int}, ShapeOnly: true, Run: shapeOf},
		Row{Name: "Reshape", Since: 5, Inputs: 2, Attrs: Attrs{"allowzero": Int}, Host: []int{1}, Run: reshape},
		Row{Name: "Unsqueeze", Since: 1, Inputs: 1, Attrs: Attrs{"axes": Ints}, Check: func(n *Node) { n.Require("axes") }, Run: unsqueeze},
		Row{Name: "Unsqueeze", Since: 13, Inputs: 2, Host: []int{1}, Run: unsqueeze},
		Row{
			Name: "Concat", Since: 4, Inputs: Many, Attrs: Attrs{"axis": Int},
			Check: func(n *Node) { n.Require("axis") },
			Run:   func(c *Call) *tensor.Tensor { return tensor.Concat(c.Int("axis", 0), c.All()...) },
		},
	)
}

func shapeOf(c *Call) *tensor.Tensor {
	shape := c.In(0).Shape()
	bound := func(axis int) int {
		if axis < 0 {
			axis += len(shape)
		}
		return min(max(axis, 0), len(shape))
	}
	start, end := bound(c.Int("start", 0)), bound(c.Int("end", len(shape)))
	return int64Vector(shape[start:max(start, end)]...)
}

func reshape(c *Call) *tensor.Tensor {
	x, shape := c.In(0), c.HostInts(1)
	if shape == nil {
		c.Failf("the shape is missing")
	}
	for axis, size := range shape {
		if size == 0 && !c.Flag("allowzero", false) {
			shape[axis] = x.Dim(axis)
		}
	}
	return x.Reshape(shape...)
}

func unsqueeze(c *Call) *tensor.Tensor {
	x, axes := c.In(0), c.IntsFrom("axes", 1)
	if axes == nil {
		c.Failf("the axes are missing")
	}
	shape := x.Shape()
	for _, axis := range slices.Sorted(slices.Values(c.Axes(axes, x.Rank()+len(axes)))) {
		shape = slices.Insert(shape, axis, 1)
	}
	return x.Reshape(shape...)
}
