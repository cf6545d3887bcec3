package ops

import "github.com/reprise/reprise/tensor"

func init() {
	register(Row{
		Name: "Cast", Since: 6, Inputs: 1,
		Attrs: Attrs{"to": Int, "saturate": Int, "round_mode": Text}, // the last two concern only 8-bit floats
		Check: func(n *Node) {
			n.Require("to")
			n.CheckDType("to")
		},
		Run: func(c *Call) *tensor.Tensor { return c.In(0).Cast(c.DType("to", 0)) },
	})
}
