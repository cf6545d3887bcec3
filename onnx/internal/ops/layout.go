package ops

import (
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/tensor"
)

func init() {
	register(
		Row{Name: "Squeeze", Since: 1, Inputs: 1, Attrs: Attrs{"axes": Ints}, Run: squeeze},
		Row{Name: "Squeeze", Since: 13, Inputs: 2, Host: []int{1}, Run: squeeze},
		Row{Name: "Flatten", Since: 1, Inputs: 1, Attrs: Attrs{"axis": Int}, Run: flattenToMatrix},
		Row{Name: "Transpose", Since: 1, Inputs: 1, Attrs: Attrs{"perm": Ints}, Run: transpose},
		Row{Name: "Expand", Since: 8, Inputs: 2, Host: []int{1}, Run: expandBoth},
		Row{Name: "Tile", Since: 6, Inputs: 2, Host: []int{1}, Run: tileAxes},
		Row{Name: "Size", Since: 1, Inputs: 1, ShapeOnly: true, Run: func(c *Call) *tensor.Tensor { return tensor.Scalar(int64(c.In(0).Len())) }},
		Row{Name: "SpaceToDepth", Since: 1, Inputs: 1, Attrs: Attrs{"blocksize": Int}, Check: checkBlockSize, Run: spaceToDepth},
		Row{Name: "DepthToSpace", Since: 1, Inputs: 1, Attrs: Attrs{"blocksize": Int, "mode": Text}, Check: checkBlockSize, Run: depthToSpace},
	)
}

// neededInts is HostInts for an input that cannot be left out.
func neededInts(c *Call, i int) []int {
	c.In(i)
	return c.HostInts(i)
}

func squeeze(c *Call) *tensor.Tensor { return c.In(0).Squeeze(c.IntsFrom("axes", 1)...) }

func flattenToMatrix(c *Call) *tensor.Tensor {
	shape, axis := ir.Shape(c.In(0).Shape()), c.Int("axis", 1)
	if axis != len(shape) {
		axis = c.Axis(axis, len(shape))
	}
	return c.In(0).Reshape(shape[:axis].Len(), shape[axis:].Len())
}

func transpose(c *Call) *tensor.Tensor {
	reversed := firstInts(c.In(0).Rank())
	slices.Reverse(reversed)
	return c.In(0).Permute(c.Ints("perm", reversed...)...)
}

// axisFirst moves an axis before the others.
func axisFirst(x *tensor.Tensor, axis int) *tensor.Tensor {
	return x.Permute(slices.Insert(slices.Delete(firstInts(x.Rank()), axis, axis+1), 0, axis)...)
}

// expandBoth broadcasts a tensor and a shape together: a size of 1 in either gives way to the other's.
func expandBoth(c *Call) *tensor.Tensor {
	x, shape := c.In(0), neededInts(c, 1)
	shape = append(slices.Repeat([]int{1}, max(x.Rank()-len(shape), 0)), shape...)
	for i := 1; i <= x.Rank(); i++ {
		if size := &shape[len(shape)-i]; *size == 1 {
			*size = x.Dim(-i)
		}
	}
	return x.BroadcastTo(shape...)
}

func tileAxes(c *Call) *tensor.Tensor {
	x, repeats := c.In(0), neededInts(c, 1)
	if len(repeats) != x.Rank() {
		c.Failf("the repeats are %v; there must be one for each axis of %v", repeats, x.Shape())
	}
	for axis, n := range repeats {
		if n != 1 {
			x = x.Tile(axis, n)
		}
	}
	return x
}

func checkBlockSize(n *Node) {
	n.OneOf("mode", "DCR", "CRD")
	if size := n.Int("blocksize", 0); size < 1 || size >= 1<<15 {
		n.Refuse("blocksize must be from 1 to %d", 1<<15-1)
	}
}

func spaceToDepth(c *Call) *tensor.Tensor {
	x, b := c.In(0), c.Int("blocksize", 0)
	if x.Rank() != 4 || x.Dim(2)%b != 0 || x.Dim(3)%b != 0 {
		c.Failf("the input is %v; it must have 4 axes, of which the last two are multiples of %d", x.Shape(), b)
	}
	n, channels, h, w := x.Dim(0), x.Dim(1), x.Dim(2)/b, x.Dim(3)/b
	return x.Reshape(n, channels, h, b, w, b).Permute(0, 3, 5, 1, 2, 4).Reshape(n, channels*b*b, h, w)
}

func depthToSpace(c *Call) *tensor.Tensor {
	x, b := c.In(0), c.Int("blocksize", 0)
	if x.Rank() != 4 || x.Dim(1)%(b*b) != 0 {
		c.Failf("the input is %v; it must have 4 axes, of which the second is a multiple of %d", x.Shape(), b*b)
	}
	n, channels, h, w := x.Dim(0), x.Dim(1)/(b*b), x.Dim(2), x.Dim(3)
	if c.Text("mode", "DCR") == "DCR" {
		x = x.Reshape(n, b, b, channels, h, w).Permute(0, 3, 4, 1, 5, 2)
	} else {
		x = x.Reshape(n, channels, b, b, h, w).Permute(0, 1, 4, 2, 5, 3)
	}
	return x.Reshape(n, channels, h*b, w*b)
}
