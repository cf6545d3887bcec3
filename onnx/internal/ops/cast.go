package ops

import (
	"github.com/reprise/reprise/onnx/internal/model"
	"github.com/reprise/reprise/tensor"
)

func init() {
	// The attributes saturate and round_mode concern only 8-bit floats.
	register(
		Row{
			Name: "Cast", Since: 6, Inputs: 1, Attrs: Attrs{"to": Int, "saturate": Int, "round_mode": Text}, Check: checkCast,
			Run: func(c *Call) *tensor.Tensor { return c.In(0).Cast(c.DType("to", 0)) },
		},
		Row{
			Name: "CastLike", Since: 15, Inputs: 2, Attrs: Attrs{"saturate": Int, "round_mode": Text},
			Run: func(c *Call) *tensor.Tensor { return c.In(0).Cast(c.In(1).DType()) },
		},
		Row{
			Name: "BitCast", Since: 26, Inputs: 1, Attrs: Attrs{"to": Int}, Check: checkBitCast,
			Run: func(c *Call) *tensor.Tensor { return c.In(0).Bitcast(c.DType("to", 0)) },
		},
	)
}

func checkCast(n *Node) {
	n.Require("to")
	n.CheckDType("to")
}

func checkBitCast(n *Node) {
	if model.Elem(n.Int("to", 0)) == model.Float64 || n.InputElem(0) == model.Float64 {
		n.Refuse("type float64 is not supported here, since float32 does not have its bits")
		return
	}
	checkCast(n)
}
