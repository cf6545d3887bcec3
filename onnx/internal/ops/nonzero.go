package ops

import (
	"slices"
	"strings"

	"github.com/reprise/reprise/tensor"
)

func init() { register(Row{Name: "NonZero", Since: 9, Inputs: 1, Run: nonZero}) }

func nonZero(c *Call) *tensor.Tensor {
	x := c.In(0)
	marks := c.Read(x.Cast(tensor.Bool)).Data
	count := len(marks) - strings.Count(marks, "\x00")
	if count*x.Rank() > MaxRead {
		c.Failf("the result would have %d elements; the limit is %d", count*x.Rank(), MaxRead)
	}
	found := make([]int, 0, count)
	for i, set := range []byte(marks) {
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
