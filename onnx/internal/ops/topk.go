package ops

import (
	"math"

	"github.com/reprise/reprise/tensor"
)

func init() {
	register(
		extremePositionRow("ArgMax", (*tensor.Tensor).ArgMax),
		extremePositionRow("ArgMin", (*tensor.Tensor).ArgMin),
		Row{
			Name: "TopK", Since: 1, Inputs: 1, Outputs: 2, Attrs: Attrs{"axis": Int, "k": Int},
			Check: func(n *Node) { n.Require("k") },
			Multi: func(c *Call) []Value { return topK(c, c.Int("k", 0)) },
		},
		Row{
			Name: "TopK", Since: 10, Inputs: 2, Outputs: 2, Host: []int{1},
			Attrs: Attrs{"axis": Int, "largest": Int, "sorted": Int}, // if they need not be sorted, any order will do
			Multi: func(c *Call) []Value { return topK(c, c.HostInt(1)) },
		},
	)
}

// extremePositionRow returns the row of ArgMax or ArgMin.
func extremePositionRow(name string, first func(x *tensor.Tensor, axis int) *tensor.Tensor) Row {
	run := func(c *Call) *tensor.Tensor {
		x := c.In(0)
		axis := c.Axis(c.Int("axis", 0), x.Rank())
		var position *tensor.Tensor
		if c.Flag("select_last_index", false) {
			position = first(x.Flip(axis), axis).Neg().AddScalar(float64(x.Dim(axis) - 1))
		} else {
			position = first(x, axis)
		}
		if c.Flag("keepdims", true) {
			position = position.Unsqueeze(axis)
		}
		return position.Cast(tensor.Int64)
	}
	return Row{Name: name, Since: 1, Inputs: 1, Attrs: Attrs{"axis": Int, "keepdims": Int, "select_last_index": Int}, Run: run}
}

func topK(c *Call, k int) []Value {
	x, axis := c.In(0), c.Int("axis", -1)
	if c.Flag("largest", true) {
		values, positions := x.TopK(k, axis)
		return Tensors(values, positions.Cast(tensor.Int64))
	}
	_, positions := inOppositeOrder(x).TopK(k, axis)
	return Tensors(x.Gather(axis, positions), positions.Cast(tensor.Int64))
}

// inOppositeOrder returns numbers that are the greater as x's are the less. NaN counts as x's greatest.
func inOppositeOrder(x *tensor.Tensor) *tensor.Tensor {
	if x.DType().IsFloat() {
		return x.Neg().MaskedFill(x.IsNaN(), math.Inf(-1))
	}
	return x.Not() // unlike Neg, it is right for unsigned integers and for the least signed one
}
