package ops

import "github.com/reprise/reprise/tensor"

func init() {
	register(
		Row{
			Name: "Constant", Since: 1, Run: constant,
			Attrs: Attrs{"value": Tensor, "value_float": Float, "value_floats": Floats, "value_int": Int, "value_ints": Ints},
			Check: func(n *Node) {
				if len(n.Attrs) != 1 {
					n.Refuse("it must have one attribute")
				}
			},
		},
		Row{Name: "Identity", Since: 1, Inputs: 1, Multi: func(c *Call) []Value { return []Value{c.Arg(0)} }},
	)
}

func constant(c *Call) *tensor.Tensor {
	switch {
	case c.Has("value_float"):
		return tensor.Full(tensor.Float32, c.Float("value_float", 0))
	case c.Has("value_floats"):
		return tensor.From(c.Floats("value_floats"))
	case c.Has("value_int"):
		return tensor.Scalar(c.Attrs["value_int"].Int)
	case c.Has("value_ints"):
		return tensor.From(c.Attrs["value_ints"].IntList)
	}
	return c.Tensor("value")
}
