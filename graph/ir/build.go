package ir

import "slices"

// NewParam returns a value that is supplied when the graph runs.
func NewParam(dt DType, shape Shape) *Node { return New(Param, dt, shape, nil) }

// NewData returns stored elements.
func NewData(dt DType, shape Shape, data Stored) *Node {
	n := New(Data, dt, shape, nil)
	n.ref = data
	return n
}

// NewConst returns one value throughout a shape.
func NewConst(dt DType, shape Shape, v Scalar) *Node {
	n := New(Const, dt, shape, nil)
	n.Value = v
	return n
}

// Like returns v throughout n's shape, in n's type.
func (n *Node) Like(v float64) *Node { return NewConst(n.DType, n.Shape, n.DType.Scalar(v)) }

// Coordinate returns each element's Int32 position along an axis of the shape.
func Coordinate(shape Shape, axis int) *Node {
	line := slices.Repeat(Shape{1}, len(shape))
	line[axis] = shape[axis]
	return New(Iota, Int32, Shape{shape[axis]}, nil).Reshape(line...).Broadcast(shape)
}

// Apply returns an elementwise op, other than Cast and Bitcast, of operands of one shape.
func Apply(op Op, in ...*Node) *Node {
	dt := in[len(in)-1].DType
	if op.Compares() {
		dt = Bool
	}
	return New(op, dt, in[0].Shape, in)
}

// Cast converts n.
func (n *Node) Cast(dt DType) *Node {
	if n.DType == dt {
		return n
	}
	return New(Cast, dt, n.Shape, []*Node{n})
}

// Bitcast reads n's bits as another type of the same size.
func (n *Node) Bitcast(dt DType) *Node {
	if n.DType == dt {
		return n
	}
	return New(Bitcast, dt, n.Shape, []*Node{n})
}

// derive returns an op of n alone that has n's type.
func (n *Node) derive(op Op, shape Shape, ints ...int) *Node {
	return New(op, n.DType, shape, []*Node{n}, ints...)
}

// Mark returns a Stop or a Fence on n.
func (n *Node) Mark(op Op) *Node { return n.derive(op, n.Shape) }

// Check returns n, and makes the call fail unless every element is in
// [0, limit). The error names the site, which may be nil.
func (n *Node) Check(limit int, site *Site) *Node {
	m := n.derive(Check, n.Shape, limit)
	m.SetCheckSite(site)
	return m
}

// Recall returns n as an input of the recomputation with a number.
func (n *Node) Recall(recomputation int) *Node { return n.derive(Recall, n.Shape, recomputation) }

// NewCustom returns in[0], with gradients that go to the rest of in by a rule.
func NewCustom(in []*Node, rule any) *Node {
	n := New(Custom, in[0].DType, in[0].Shape, in)
	n.ref = rule
	return n
}

// NewCall returns a call of a compiled function on the first args of in. Only
// its gradient uses the rest.
func NewCall(callee Callee, in []*Node, args int, captured bool) *Node {
	n := New(Call, Float32, nil, in, Flag(captured), args)
	n.ref = callee
	return n
}

// Reshape returns n's elements in another shape.
func (n *Node) Reshape(shape ...int) *Node {
	if n.Shape.Equal(shape) {
		return n
	}
	return n.derive(Reshape, shape)
}

// Permute reorders n's axes.
func (n *Node) Permute(axes ...int) *Node {
	if slices.IsSorted(axes) {
		return n
	}
	shape := make(Shape, len(axes))
	for i, axis := range axes {
		shape[i] = n.Shape[axis]
	}
	return n.derive(Permute, shape, axes...)
}

// Swap exchanges two of n's axes.
func (n *Node) Swap(a, b int) *Node {
	axes := Axes(len(n.Shape))
	axes[a], axes[b] = b, a
	return n.Permute(axes...)
}

// Axes returns 0, 1, ..., rank−1.
func Axes(rank int) []int {
	axes := make([]int, rank)
	for i := range axes {
		axes[i] = i
	}
	return axes
}

// Broadcast repeats n to fill a shape, adding leading axes as needed.
func (n *Node) Broadcast(shape Shape) *Node {
	if extra := len(shape) - len(n.Shape); extra > 0 {
		n = n.Reshape(append(slices.Repeat(Shape{1}, extra), n.Shape...)...)
	}
	if n.Shape.Equal(shape) {
		return n
	}
	return n.derive(Broadcast, shape)
}

// Slice takes count positions along an axis.
func (n *Node) Slice(axis, start, step, count int) *Node {
	if start == 0 && step == 1 && count == n.Shape[axis] {
		return n
	}
	return n.derive(Slice, n.Shape.With(axis, count), axis, start, step)
}

// Window takes every window that fits along an axis.
func (n *Node) Window(axis, size, step, dilation int) *Node {
	count := (n.Shape[axis]-(size-1)*dilation-1)/step + 1
	return n.derive(Window, append(n.Shape.With(axis, count), size), axis, step, dilation)
}

// Pad adds zeros along an axis.
func (n *Node) Pad(axis, before, after int) *Node {
	if before == 0 && after == 0 {
		return n
	}
	return n.derive(Pad, n.Shape.With(axis, before+n.Shape[axis]+after), axis, before)
}

// Concat joins n and m along an axis.
func (n *Node) Concat(axis int, m *Node) *Node {
	return New(Concat, n.DType, n.Shape.With(axis, n.Shape[axis]+m.Shape[axis]), []*Node{n, m}, axis)
}

// Gather picks from n along an axis.
func (n *Node) Gather(axis int, index *Node) *Node {
	return New(Gather, n.DType, index.Shape, []*Node{n, index}, axis)
}

// ScatterAdd adds u to n at places along an axis.
func (n *Node) ScatterAdd(axis int, index, u *Node) *Node {
	return New(ScatterAdd, n.DType, n.Shape, []*Node{n, index, u}, axis)
}

// SliceAt takes count positions along an axis, from a computed start.
func (n *Node) SliceAt(axis int, start *Node, count int) *Node {
	return New(SliceAt, n.DType, n.Shape.With(axis, count), []*Node{n, start}, axis)
}

// Replaced returns the part of x that is in the place of an UpdateSlice's update.
func (n *Node) Replaced(x *Node) *Node {
	if n.HasStart() {
		return x.SliceAt(n.Axis(), n.In[1], n.In[2].Shape[n.Axis()])
	}
	return x.Gather(n.Axis(), n.In[1])
}

// UpdateSlice replaces positions along an axis, from a computed start. The start may
// instead be an index for each element of u, of which no two along the axis are equal.
func (n *Node) UpdateSlice(axis int, start, u *Node) *Node {
	return New(UpdateSlice, n.DType, n.Shape, []*Node{n, start, u}, axis)
}

// Reduce combines n over axes, which are in increasing order.
func (n *Node) Reduce(op Op, axes ...int) *Node {
	if len(axes) == 0 {
		return n
	}
	shape := slices.Clone(n.Shape)
	for _, axis := range axes {
		shape[axis] = 1
	}
	return n.derive(op, shape, axes...)
}

// MatMul multiplies n and m, which have the same batch axes.
func (n *Node) MatMul(m *Node) *Node {
	last := len(n.Shape) - 1
	return New(MatMul, n.DType, n.Shape.With(last, m.Shape[last]), []*Node{n, m})
}

// MatMulLike multiplies a and b at the precision of n, which is a MatMul.
func (n *Node) MatMulLike(a, b *Node) *Node {
	m := a.MatMul(b)
	m.Ints = n.Ints
	return m
}

// CumSum returns the running sum along an axis.
func (n *Node) CumSum(axis int) *Node { return n.derive(CumSum, n.Shape, axis) }

// ArgSort returns the order of n along an axis.
func (n *Node) ArgSort(axis int, descending bool) *Node {
	return New(ArgSort, Int32, n.Shape, []*Node{n}, axis, Flag(descending))
}

// TopK returns the positions of n's k greatest elements along an axis, the greatest first.
func (n *Node) TopK(axis, k int) *Node {
	return New(TopK, Int32, n.Shape.With(axis, k), []*Node{n}, axis)
}

// Result picks one result of a node that has several.
func (n *Node) Result(i int, dt DType, shape Shape) *Node {
	return New(Result, dt, shape, []*Node{n}, i)
}

// CallResult returns the value that a node of the callee has in n, a Call.
func (n *Node) CallResult(inner *Node) *Node {
	m := n.Result(0, inner.DType, inner.Shape)
	m.ref = inner
	return m
}

// Flag returns 1 for true and 0 for false.
func Flag(b bool) int {
	if b {
		return 1
	}
	return 0
}

// Join concatenates in a balanced tree, so that fusion can split it wherever a
// kernel would have too many operands.
func Join(axis int, parts []*Node) *Node {
	if len(parts) == 1 {
		return parts[0]
	}
	half := len(parts) / 2
	return Join(axis, parts[:half]).Concat(axis, Join(axis, parts[half:]))
}
