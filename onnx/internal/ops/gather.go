package ops

import "github.com/reprise/reprise/tensor"

func init() {
	register(Row{Name: "Gather", Since: 1, Inputs: 2, Attrs: Attrs{"axis": Int}, Run: gather})
}

func gather(c *Call) *tensor.Tensor {
	x, indices := c.In(0), c.In(1)
	axis := c.Axis(c.Int("axis", 0), x.Rank())
	if Known(indices) && indices.Rank() == 0 && !indices.DType().IsFloat() {
		return x.Select(axis, c.HostInt(1)) // a view
	}
	return x.Take(axis, fromStart(indices, x.Dim(axis)))
}

// fromStart returns indices along an axis of some size, with the negative ones counted from its end.
func fromStart(indices *tensor.Tensor, size int) *tensor.Tensor {
	return tensor.Where(indices.Less(tensor.FullLike(indices, 0)), indices.AddScalar(float64(size)), indices)
}
