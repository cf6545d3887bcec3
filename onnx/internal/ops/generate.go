package ops

import (
	"math"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/tensor"
)

func init() {
	register(
		Row{Name: "Range", Since: 11, Inputs: 3, Host: []int{0, 1, 2}, Run: rangeOf},
		Row{
			Name: "ConstantOfShape", Since: 9, Inputs: 1, Attrs: Attrs{"value": Tensor}, Host: []int{0}, Run: constantOfShape,
			Check: func(n *Node) {
				if n.Has("value") && n.Attrs["value"].Tensor.Len() != 1 {
					n.Refuse("the value must have one element")
				}
			},
		},
		Row{
			Name: "EyeLike", Since: 9, Inputs: 1, Attrs: Attrs{"dtype": Int, "k": Int}, ShapeOnly: true,
			Check: func(n *Node) { n.CheckDType("dtype") }, Run: eyeLike,
		},
		Row{Name: "OneHot", Since: 9, Inputs: 3, Attrs: Attrs{"axis": Int}, Host: []int{1}, Run: oneHotOf},
		Row{Name: "Trilu", Since: 14, Inputs: 2, Attrs: Attrs{"upper": Int}, Run: trilu},
	)
}

// positionsAlong returns the int64s 0 to n−1, along one axis of a tensor of some rank.
func positionsAlong(n, axis, rank int) *tensor.Tensor {
	return alongAxis(tensor.Arange(n).Cast(tensor.Int64), axis, rank)
}

func rangeOf(c *Call) *tensor.Tensor {
	start, delta, dt := c.In(0), c.In(2), c.In(0).DType()
	if c.HostFloat(2) == 0 {
		c.Failf("the step is 0")
	}
	count := math.Ceil((c.HostFloat(1) - c.HostFloat(0)) / c.HostFloat(2))
	if !dt.IsFloat() {
		count = float64(integersInRange(c.Read(start).Int64s()[0], c.Read(c.In(1)).Int64s()[0], c.Read(delta).Int64s()[0]))
	}
	if !(count <= ir.MaxElements) {
		c.Failf("the range has %v elements; the most is %d", count, ir.MaxElements)
	}
	return tensor.Arange(int(max(count, 0))).Cast(dt).Mul(delta.Reshape()).Add(start.Reshape())
}

// integersInRange counts exactly, however far apart the ends are.
func integersInRange(start, limit, delta int64) uint64 {
	if delta < 0 {
		start, limit, delta = limit, start, -delta
	}
	if limit <= start {
		return 0
	}
	return (uint64(limit-start)-1)/uint64(delta) + 1
}

func constantOfShape(c *Call) *tensor.Tensor {
	if !c.Has("value") {
		return tensor.Zeros(neededInts(c, 0)...)
	}
	value := c.Tensor("value")
	if v := c.Read(value).Float64s()[0]; value.DType().IsFloat() || math.Abs(v) < 1<<53 {
		return tensor.Full(value.DType(), v, neededInts(c, 0)...)
	}
	return value.Reshape().BroadcastTo(neededInts(c, 0)...)
}

// diagonalsOf returns a matrix that says which diagonal each element is on: its column less its row.
func diagonalsOf(x *tensor.Tensor) *tensor.Tensor {
	return tensor.Arange(x.Dim(-1)).Sub(tensor.Arange(x.Dim(-2)).Unsqueeze(1))
}

func eyeLike(c *Call) *tensor.Tensor {
	x := c.In(0)
	if x.Rank() != 2 {
		c.Failf("the input is %v; it must be a matrix", x.Shape())
	}
	k := min(max(c.Int("k", 0), -x.Dim(0)), x.Dim(1))
	return diagonalsOf(x).Equal(tensor.Full(tensor.Int32, float64(k))).Cast(c.DType("dtype", x.DType()))
}

func trilu(c *Call) *tensor.Tensor {
	x, k := c.In(0), tensor.Full(tensor.Int32, 0)
	if c.Optional(1) != nil {
		k = c.In(1).Reshape().Clamp(-ir.MaxElements, ir.MaxElements).Cast(tensor.Int32)
	}
	if c.Flag("upper", true) {
		return x.MaskedFill(diagonalsOf(x).Less(k), 0)
	}
	return x.MaskedFill(diagonalsOf(x).Greater(k), 0)
}

func oneHotOf(c *Call) *tensor.Tensor {
	indices, depth, values := c.In(0).Cast(tensor.Int64), c.HostInt(1), c.In(2).Reshape(2)
	if c.Opset >= 11 {
		indices = fromStart(indices, depth)
	}
	axis := c.Axis(c.Int("axis", -1), indices.Rank()+1)
	hot := indices.Unsqueeze(axis).Equal(positionsAlong(depth, axis, indices.Rank()+1))
	return tensor.Where(hot, values.Select(0, 1), values.Select(0, 0))
}
