package ops

import "github.com/reprise/reprise/tensor"

func init() {
	register(
		binaryRow("Add", 7, (*tensor.Tensor).Add),
		unaryRow("Relu", 6, (*tensor.Tensor).ReLU),
	)
}

// unaryRow returns the row of an op with one input and no attribute.
func unaryRow(name string, since int, op func(x *tensor.Tensor) *tensor.Tensor) Row {
	return Row{Name: name, Since: since, Inputs: 1, Run: func(c *Call) *tensor.Tensor { return op(c.In(0)) }}
}

// binaryRow returns the row of an op with two inputs and no attribute.
func binaryRow(name string, since int, op func(x, y *tensor.Tensor) *tensor.Tensor) Row {
	return Row{Name: name, Since: since, Inputs: 2, Run: func(c *Call) *tensor.Tensor { return op(c.In(0), c.In(1)) }}
}
