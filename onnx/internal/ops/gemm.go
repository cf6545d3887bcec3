package ops

import "github.com/reprise/reprise/tensor"

func init() {
	register(
		Row{
			Name: "Gemm", Since: 1, Inputs: 3, Run: gemm,
			Attrs: Attrs{"alpha": Float, "beta": Float, "transA": Int, "transB": Int, "broadcast": Int},
		},
		Row{Name: "Gemm", Since: 7, Inputs: 3, Attrs: Attrs{"alpha": Float, "beta": Float, "transA": Int, "transB": Int}, Run: gemm},
		Row{
			Name: "Einsum", Since: 12, Inputs: Many, Attrs: Attrs{"equation": Text},
			Check: func(n *Node) { n.Require("equation") },
			Run: func(c *Call) *tensor.Tensor {
				return ofType(tensor.Einsum(c.Text("equation", ""), c.All()...), c.In(0).DType())
			},
		},
	)
}

func gemm(c *Call) *tensor.Tensor {
	matrix := func(i int, transposed string) *tensor.Tensor {
		x := c.In(i)
		if x.Rank() != 2 {
			c.Failf("input %d has the shape %v; it must be a matrix", i, x.Shape())
		}
		if c.Flag(transposed, false) {
			return x.Transpose(0, 1)
		}
		return x
	}
	scaled := func(x *tensor.Tensor, factor string) *tensor.Tensor {
		if by := c.Float(factor, 1); by != 1 {
			return x.Scale(by)
		}
		return x
	}
	y := scaled(matrix(0, "transA").MatMul(matrix(1, "transB")), "alpha")
	if bias := c.Optional(2); bias != nil && c.Float("beta", 1) != 0 {
		y = y.Add(scaled(bias, "beta").BroadcastTo(y.Shape()...))
	}
	return y
}
