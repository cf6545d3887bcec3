package tensor

import (
	"slices"

	"github.com/reprise/reprise/graph/ir"
)

// Take picks positions along an axis. The axes of indices, which are integers,
// replace that axis in the result: table.Take(0, ids) is an embedding.
//
// Here and in the other ops that take indices, one that is negative or too
// large is an error, and the call that finds it writes no variable.
func (t *Tensor) Take(axis int, indices *Tensor) *Tensor {
	o := begin("Take", t, indices)
	axis = o.axis(axis)
	shape, ids := o.x.Shape, o.In[1]
	picked := o.shape(shape.With(axis, ids.Len()))
	line := slices.Repeat(ir.Shape{1}, len(shape)).With(axis, ids.Len())
	index := o.Index(ids, "index", shape[axis]).Reshape(line...).Broadcast(picked)
	return o.end(o.x.Gather(axis, index).Reshape(slices.Concat(shape[:axis], ids.Shape, shape[axis+1:])...))
}

// Put returns t with u in the place that Take would take it from. The indices are a
// list with no repeats: one is an error, as an index out of range is. When the result
// is Set in the variable that t came from, as a paged KV cache is, only u is written.
func (t *Tensor) Put(axis int, indices, u *Tensor) *Tensor {
	o := begin("Put", t, indices, u)
	o.SameType(o.x, o.In[2])
	axis = o.axis(axis)
	size, n, part := o.x.Shape[axis], indices.Len(), o.In[2].Shape
	if indices.Rank() != 1 || n > size || !part.Equal(o.x.Shape.With(axis, n)) {
		o.Failf("the indices must be a list of at most %d, and the update have the tensor's shape but for a position for each along axis %d", size, axis)
	}
	index := o.Index(o.In[1], "index", size)
	if n > 1 {
		sorted := o.end(index.Gather(0, index.ArgSort(0, false)))
		repeats := sorted.Slice(0, 1, n).Equal(sorted.Slice(0, 0, n-1)).Cast(Int32).Sum()
		// The index depends on this check, so that it is kept.
		index = ir.Apply(ir.Add, index, o.Index(repeats.node(), "count of repeated indices", 1).Broadcast(index.Shape))
	}
	line := slices.Repeat(ir.Shape{1}, len(part)).With(axis, n)
	return o.end(o.x.UpdateSlice(axis, index.Reshape(line...).Broadcast(part), o.In[2]))
}

// Gather picks, for each element of indices, the element of t at that position
// along an axis and at the same place along the others. Along those, indices
// has t's sizes or 1.
func (t *Tensor) Gather(axis int, indices *Tensor) *Tensor {
	o := begin("Gather", t, indices)
	axis = o.axis(axis)
	return o.end(o.x.Gather(axis, o.alongside(axis)))
}

// Scatter returns t with each element of u in the place that Gather would take
// it from. Where an index is repeated, the last one wins.
func (t *Tensor) Scatter(axis int, indices, u *Tensor) *Tensor {
	o := begin("Scatter", t, indices, u)
	o.SameType(o.x, o.In[2])
	axis = o.axis(axis)
	index := o.alongside(axis)
	updates := o.Expand(o.In[2], index.Shape)
	if index.Len() == 0 {
		return o.view(o.x)
	}
	return o.end(o.x.Overwritten(axis, index.LastPositions(axis, o.x.Shape[axis]), updates))
}

// ScatterAdd returns t with each element of u added at the place that Gather
// would take it from. Repeated indices add up, in the same order every time.
func (t *Tensor) ScatterAdd(axis int, indices, u *Tensor) *Tensor {
	o := begin("ScatterAdd", t, indices, u)
	o.SameType(o.x, o.In[2])
	o.Accepts(ir.ScatterAdd, o.x)
	axis = o.axis(axis)
	index := o.alongside(axis)
	return o.end(o.x.ScatterAdd(axis, index, o.Expand(o.In[2], index.Shape)))
}

// alongside returns the second operand as an index that has the first's shape,
// but for one axis.
func (o op) alongside(axis int) *ir.Node {
	index := o.In[1]
	if len(index.Shape) != len(o.x.Shape) {
		o.Failf("the indices must have as many axes as the tensor; Take picks whole slices")
	}
	return o.Expand(o.Index(index, "index", o.x.Shape[axis]), o.x.Shape.With(axis, index.Shape[axis]))
}

// SliceAt returns n positions along an axis, from a start that is an integer
// tensor of one element. So one plan serves every start.
func (t *Tensor) SliceAt(axis int, start *Tensor, n int) *Tensor {
	o := begin("SliceAt", t, start)
	axis = o.axis(axis)
	return o.end(o.x.SliceAt(axis, o.start(axis, n), n))
}

// UpdateSlice returns t with u in the place that SliceAt would take it from.
// When the result is Set in the variable that t came from, as a KV cache is, only
// u is written.
func (t *Tensor) UpdateSlice(axis int, start, u *Tensor) *Tensor {
	o := begin("UpdateSlice", t, start, u)
	o.SameType(o.x, o.In[2])
	axis = o.axis(axis)
	if u.Rank() != t.Rank() || !o.In[2].Shape.With(axis, 0).Equal(o.x.Shape.With(axis, 0)) {
		o.Failf("the update may differ from the tensor only along axis %d", axis)
	}
	return o.end(o.x.UpdateSlice(axis, o.start(axis, u.Dim(axis)), o.In[2]))
}

// start returns the second operand as the start of n positions along an axis.
func (o op) start(axis, n int) *ir.Node {
	size := o.x.Shape[axis]
	if n < 0 || n > size {
		o.Failf("%d positions do not fit along an axis of size %d", n, size)
	}
	if o.In[1].Len() != 1 {
		o.Failf("the start must be one integer")
	}
	return o.Index(o.In[1].Reshape(), "start", size-n+1)
}
