package ops

import "github.com/reprise/reprise/tensor"

func init() {
	register(softmaxRows("Softmax", (*tensor.Tensor).Softmax)...)
	register(softmaxRows("LogSoftmax", (*tensor.Tensor).LogSoftmax)...)
	register(softmaxRows("Hardmax", hardmax)...)
}

// softmaxRows returns the rows of an op along an axis. Before opset 13, that axis and all after it counted as one.
func softmaxRows(name string, op func(x *tensor.Tensor, axis int) *tensor.Tensor) []Row {
	joined := func(c *Call) *tensor.Tensor {
		x := c.In(0)
		axis := c.Axis(c.Int("axis", 1), x.Rank())
		if axis == x.Rank()-1 {
			return op(x, axis)
		}
		return op(x.Flatten(axis), axis).Reshape(x.Shape()...)
	}
	single := func(c *Call) *tensor.Tensor { return op(c.In(0), c.Axis(c.Int("axis", -1), c.In(0).Rank())) }
	return []Row{
		{Name: name, Since: 1, Inputs: 1, Attrs: Attrs{"axis": Int}, Run: joined},
		{Name: name, Since: 13, Inputs: 1, Attrs: Attrs{"axis": Int}, Run: single},
	}
}

// hardmax returns 1 at the first largest element along an axis, and 0 elsewhere.
func hardmax(x *tensor.Tensor, axis int) *tensor.Tensor {
	if x.Len() == 0 {
		return x
	}
	positions := startingAtAxis(tensor.Arange(x.Dim(axis)), axis, x.Rank())
	return positions.Equal(x.ArgMax(axis).Unsqueeze(axis)).Cast(x.DType())
}
