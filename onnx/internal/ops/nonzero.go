package ops

import (
	"slices"

	"github.com/reprise/reprise/tensor"
)

func init() { register(Row{Name: "NonZero", Since: 9, Inputs: 1, Run: nonZero}) }

func nonZero(c *Call) *tensor.Tensor {
	x := c.In(0)
	var found []int
	for i, set := range []byte(c.Read(x.Cast(tensor.Bool)).Data) {
		if set != 0 {
			found = append(found, i)
		}
	}
	coordinates := make([]int, x.Rank()*len(found))
	for axis, size := range slices.Backward(x.Shape()) {
		for i, rest := range found {
			coordinates[axis*len(found)+i], found[i] = rest%size, rest/size
		}
	}
	return int64Vector(coordinates...).Reshape(x.Rank(), len(found))
}
