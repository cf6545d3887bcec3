package ops

import (
	"math"
	"slices"

	"github.com/reprise/reprise/tensor"
)

func init() {
	register(
		Row{Name: "Compress", Since: 9, Inputs: 2, Attrs: Attrs{"axis": Int}, Run: compressAxis},
		Row{Name: "Unique", Since: 11, Inputs: 1, Outputs: 4, Attrs: Attrs{"axis": Int, "sorted": Int}, Multi: uniqueSlices},
	)
}

// axisOrFlat returns the first input and the node's axis, or that input as a vector if there is none.
func axisOrFlat(c *Call) (*tensor.Tensor, int) {
	x := c.In(0)
	if !c.Has("axis") {
		return x.Reshape(x.Len()), 0
	}
	return x, c.Axis(c.Int("axis", 0), x.Rank())
}

func compressAxis(c *Call) *tensor.Tensor {
	var kept []int
	for i, set := range []byte(c.Read(c.In(1).Cast(tensor.Bool)).Data) {
		if set != 0 {
			kept = append(kept, i)
		}
	}
	x, axis := axisOrFlat(c)
	return x.Take(axis, int64Vector(kept...))
}

// orderKeys returns integers that compare as the elements do. NaNs are equal, and the largest.
func orderKeys(l Literal) []int64 {
	switch {
	case l.DType == tensor.Uint64:
		return convertEach(l.Int64s(), func(v int64) int64 { return v ^ math.MinInt64 })
	case !l.DType.IsFloat():
		return l.Int64s()
	}
	return convertEach(l.Float64s(), func(v float64) int64 {
		magnitude := int64(math.Float64bits(math.Abs(v)))
		switch {
		case math.IsNaN(v):
			return math.MaxInt64
		case v < 0:
			return -magnitude
		}
		return magnitude
	})
}

func uniqueSlices(c *Call) []Value {
	x, axis := axisOrFlat(c)
	n := x.Dim(axis)
	if x.Len() == 0 && n > MaxItems {
		c.Failf("the input has %d empty slices; the most is %d", n, MaxItems)
	}
	keys := orderKeys(c.Read(axisFirst(x, axis)))
	width := len(keys) / max(n, 1)
	compare := func(a, b int) int { return slices.Compare(keys[a*width:][:width], keys[b*width:][:width]) }
	order := firstInts(n)
	slices.SortStableFunc(order, compare)

	var groups [][]int // the positions of equal slices, rising
	for start, i := 0, 1; i <= n; i++ {
		if i == n || compare(order[start], order[i]) != 0 {
			groups, start = append(groups, order[start:i]), i
		}
	}
	if !c.Flag("sorted", true) {
		slices.SortFunc(groups, func(a, b []int) int { return a[0] - b[0] })
	}
	inverse := make([]int, n)
	for g, group := range groups {
		for _, i := range group {
			inverse[i] = g
		}
	}
	firsts := int64Vector(convertEach(groups, func(group []int) int { return group[0] })...)
	counts := int64Vector(convertEach(groups, func(group []int) int { return len(group) })...)
	return Tensors(x.Take(axis, firsts), firsts, int64Vector(inverse...), counts)
}
