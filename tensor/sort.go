package tensor

import "github.com/reprise/reprise/graph/ir"

// ArgMax returns the int32 position of the first largest element along an axis.
// NaN counts as the largest.
func (t *Tensor) ArgMax(axis int) *Tensor { return t.positionOf("ArgMax", ir.ReduceMax, axis) }

// ArgMin returns the int32 position of the first smallest element along an
// axis, or of the first NaN.
func (t *Tensor) ArgMin(axis int) *Tensor { return t.positionOf("ArgMin", ir.ReduceMin, axis) }

func (t *Tensor) positionOf(name string, extreme ir.Op, axis int) *Tensor {
	o := begin(name, t)
	axis = o.axis(axis)
	position := o.end(ir.Coordinate(o.x.Shape, axis))
	return position.MaskedFill(t.attains(t.reduce(name, extreme, []int{axis})).Not(), ir.MaxElements).Min(axis)
}

// attains reports which elements are the extreme that a reduction of t gave.
func (t *Tensor) attains(extreme *Tensor) *Tensor { return t.Equal(extreme).Or(t.IsNaN()) }

// ArgSort returns the int32 positions that put an axis in order. Equal elements
// keep their order, and NaN counts as the largest.
func (t *Tensor) ArgSort(axis int, descending bool) *Tensor {
	o := begin("ArgSort", t)
	o.Accepts(ir.ArgSort, o.x)
	return o.end(o.x.ArgSort(o.axis(axis), descending))
}

// Sort returns t in order along an axis, and the positions that ArgSort gives.
func (t *Tensor) Sort(axis int, descending bool) (values, positions *Tensor) {
	o := begin("Sort", t)
	return o.ordered(o.x.ArgSort(o.axis(axis), descending))
}

// TopK returns the k largest elements along an axis, from the largest down, and
// their int32 positions. They are the first k of a descending [Tensor.Sort], but a
// small k takes time in proportion to the axis.
func (t *Tensor) TopK(k, axis int) (values, positions *Tensor) {
	o := begin("TopK", t)
	if size := o.x.Shape[o.axis(axis)]; k < 0 || k > size {
		o.Failf("k is %d; it must be from 0 to the axis's size, %d", k, size)
	}
	return o.ordered(o.x.TopK(o.axis(axis), k))
}

// ordered returns the elements at the positions that an ArgSort or a TopK gives, and those positions.
func (o op) ordered(order *ir.Node) (values, positions *Tensor) {
	o.Accepts(order.Op, o.x)
	return o.end(o.x.Gather(order.Axis(), order)), o.end(order)
}
