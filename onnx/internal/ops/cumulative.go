package ops

import "github.com/reprise/reprise/tensor"

func init() {
	register(
		cumulativeRow("CumSum", 11, (*tensor.Tensor).CumSum, 0),
		cumulativeRow("CumProd", 26, (*tensor.Tensor).CumProd, 1),
	)
}

// cumulativeRow returns the row of a running sum or product, which starts from an identity.
func cumulativeRow(name string, since int, op func(x *tensor.Tensor, axis int) *tensor.Tensor, identity float64) Row {
	run := func(c *Call) *tensor.Tensor {
		x := c.In(0)
		axis := c.Axis(c.HostInt(1), x.Rank())
		inOrder := func(x *tensor.Tensor) *tensor.Tensor {
			if c.Flag("reverse", false) {
				return x.Flip(axis)
			}
			return x
		}
		x = inOrder(x)
		if size := x.Dim(axis); c.Flag("exclusive", false) && size > 0 {
			x = x.Slice(axis, 0, size-1).PadWith(identity, axis, 1, 0)
		}
		return inOrder(ofType(op(x, axis), x.DType()))
	}
	return Row{Name: name, Since: since, Inputs: 2, Host: []int{1}, Attrs: Attrs{"exclusive": Int, "reverse": Int}, Run: run}
}
