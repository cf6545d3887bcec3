package ops

import (
	"math"

	"github.com/reprise/reprise/tensor"
)

func init() {
	register(broadcastingRows("And", (*tensor.Tensor).And)...)
	register(broadcastingRows("Or", (*tensor.Tensor).Or)...)
	register(broadcastingRows("Xor", (*tensor.Tensor).Xor)...)
	register(broadcastingRows("Equal", (*tensor.Tensor).Equal)...)
	register(broadcastingRows("Less", (*tensor.Tensor).Less)...)
	register(broadcastingRows("Greater", (*tensor.Tensor).Greater)...)
	register(
		binaryRow("LessOrEqual", 12, (*tensor.Tensor).LessEqual),
		binaryRow("GreaterOrEqual", 12, (*tensor.Tensor).GreaterEqual),
		unaryRow("Not", 1, (*tensor.Tensor).Not),
		unaryRow("IsNaN", 9, (*tensor.Tensor).IsNaN),
		Row{Name: "IsInf", Since: 10, Inputs: 1, Attrs: Attrs{"detect_negative": Int, "detect_positive": Int}, Run: isInf},
		Row{Name: "Where", Since: 9, Inputs: 3, Run: func(c *Call) *tensor.Tensor { return tensor.Where(c.In(0), c.In(1), c.In(2)) }},

		binaryRow("BitwiseAnd", 18, (*tensor.Tensor).And),
		binaryRow("BitwiseOr", 18, (*tensor.Tensor).Or),
		binaryRow("BitwiseXor", 18, (*tensor.Tensor).Xor),
		unaryRow("BitwiseNot", 18, (*tensor.Tensor).Not),
		Row{
			Name: "BitShift", Since: 11, Inputs: 2, Attrs: Attrs{"direction": Text}, Run: bitShift,
			Check: func(n *Node) {
				n.Require("direction")
				n.OneOf("direction", "LEFT", "RIGHT")
			},
		},
	)
}

func isInf(c *Call) *tensor.Tensor {
	x := c.In(0)
	switch negative, positive := c.Flag("detect_negative", true), c.Flag("detect_positive", true); {
	case negative && positive:
		return x.IsInf()
	case negative:
		return x.Equal(tensor.FullLike(x, math.Inf(-1)))
	case positive:
		return x.Equal(tensor.FullLike(x, math.Inf(1)))
	}
	return tensor.Full(tensor.Bool, 0, x.Shape()...)
}

func bitShift(c *Call) *tensor.Tensor {
	if c.Text("direction", "") == "LEFT" {
		return c.In(0).ShiftLeft(c.In(1))
	}
	return c.In(0).ShiftRight(c.In(1))
}
