package tensor

// PadEdge is as [Tensor.Pad], with copies of the first and last elements: a, b, c
// becomes a, a, a, b, c, c, c.
func (t *Tensor) PadEdge(axis, before, after int) *Tensor {
	if !t.extends("PadEdge", axis, before, after) {
		return t.Pad(axis, 0, 0)
	}
	n := t.Dim(axis)
	return Concat(axis, t.Slice(axis, 0, 1).cycled(axis, before), t, t.Slice(axis, n-1, n).cycled(axis, after))
}

// PadReflect is as [Tensor.Pad], with a mirror on the first and last elements: a, b, c
// becomes c, b, a, b, c, b, a. Longer padding is reflected again.
func (t *Tensor) PadReflect(axis, before, after int) *Tensor {
	if !t.extends("PadReflect", axis, before, after) || t.Dim(axis) == 1 {
		return t.PadEdge(axis, before, after)
	}
	// What comes after x is x backwards from its last element but one, then forwards from its second.
	following := func(x *Tensor, count int) *Tensor {
		n := x.Dim(axis)
		period := x.Slice(axis, 0, n-1).Flip(axis)
		if count >= n {
			period = Concat(axis, period, x.Slice(axis, 1, n))
		}
		return period.cycled(axis, count)
	}
	return Concat(axis, following(t.Flip(axis), before).Flip(axis), t, following(t, after))
}

// PadWrap is as [Tensor.Pad], with the elements from the other end: a, b, c
// becomes b, c, a, b, c, a, b. Longer padding wraps around again.
func (t *Tensor) PadWrap(axis, before, after int) *Tensor {
	if !t.extends("PadWrap", axis, before, after) {
		return t.Pad(axis, 0, 0)
	}
	return Concat(axis, t.Flip(axis).cycled(axis, before).Flip(axis), t, t.cycled(axis, after))
}

// extends checks the arguments of a padding by t's own elements, and reports whether it adds any.
func (t *Tensor) extends(name string, axis, before, after int) bool {
	o := begin(name, t)
	o.Shape(o.padded(o.x, axis, before, after).Shape)
	if before+after > 0 && t.Dim(axis) == 0 {
		o.Failf("axis %d is empty, so it has no elements to pad with; Pad adds zeros", axis)
	}
	return before+after > 0
}

// cycled returns count positions along an axis, starting again whenever it ends.
func (t *Tensor) cycled(axis, count int) *Tensor {
	switch n := t.Dim(axis); {
	case count <= n:
		return t.Slice(axis, 0, count)
	case n == 1:
		shape := t.Shape()
		shape[fromEnd(axis, t.Rank())] = count
		return t.BroadcastTo(shape...)
	default:
		return t.Take(axis, Arange(count).Mod(Full(Int32, float64(n))))
	}
}
