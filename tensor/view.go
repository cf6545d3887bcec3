package tensor

import (
	"slices"

	"github.com/reprise/reprise/graph/ir"
)

// view returns the result of an op that may have changed nothing. It is a node
// of its own all the same, so that a gradient can tell it from its operand.
func (o op) view(n *ir.Node) *Tensor {
	if n == o.x {
		n = n.Alias()
	}
	return o.end(n)
}

// Reshape returns the same elements, in row-major order, in another shape. One
// size may be −1, for whatever fits. Like the other views, it copies nothing.
func (t *Tensor) Reshape(dims ...int) *Tensor {
	o := begin("Reshape", t)
	return o.view(o.x.Reshape(o.inferred(dims, o.x.Len())...))
}

// inferred returns the shape with count elements that dims describes.
func (o op) inferred(dims []int, count int) ir.Shape {
	shape := ir.Shape(slices.Clone(dims))
	free := slices.Index(shape, -1)
	if free >= 0 {
		shape[free] = 1
	}
	if slices.Contains(shape, -1) {
		o.Failf("only one size of %v may be -1", dims)
	}
	o.Shape(shape)
	if free >= 0 {
		if shape.Len() == 0 {
			o.Failf("the -1 in %v could be anything, since another size is 0; give the size", dims)
		}
		shape[free] = count / shape.Len()
	}
	if shape.Len() != count {
		o.Failf("%d elements do not make the shape %v; its sizes must multiply to %[1]d", count, dims)
	}
	return shape
}

// Flatten joins the axes from first to the last into one.
func (t *Tensor) Flatten(first int) *Tensor {
	o := begin("Flatten", t)
	first = o.Axis(first, max(t.Rank(), 1))
	return t.Reshape(append(t.Shape()[:first], o.x.Shape[first:].Len())...)
}

// Squeeze removes axes of size 1: those given, or else all of them.
func (t *Tensor) Squeeze(axes ...int) *Tensor {
	o := begin("Squeeze", t)
	axes = o.Axes(axes, t.Rank())
	var shape ir.Shape
	for axis, size := range o.x.Shape {
		switch named := slices.Contains(axes, axis); {
		case named && size != 1:
			o.Failf("axis %d has size %d, not 1; Select picks one position", axis, size)
		case !named && (len(axes) > 0 || size != 1):
			shape = append(shape, size)
		}
	}
	return o.view(o.x.Reshape(shape...))
}

// Unsqueeze adds an axis of size 1, which is that axis of the result.
func (t *Tensor) Unsqueeze(axis int) *Tensor {
	o := begin("Unsqueeze", t)
	return o.view(o.x.Reshape(slices.Insert(t.Shape(), o.Axis(axis, t.Rank()+1), 1)...))
}

// Transpose exchanges two axes.
func (t *Tensor) Transpose(a, b int) *Tensor {
	o := begin("Transpose", t)
	return o.view(o.x.Swap(o.axis(a), o.axis(b)))
}

// Permute reorders the axes: axis i of the result is axes[i] of t.
func (t *Tensor) Permute(axes ...int) *Tensor {
	o := begin("Permute", t)
	if len(axes) != t.Rank() {
		o.Failf("%v does not list all %d axes", axes, t.Rank())
	}
	return o.view(o.x.Permute(o.Axes(axes, t.Rank())...))
}

// BroadcastTo repeats t to fill a shape.
func (t *Tensor) BroadcastTo(dims ...int) *Tensor {
	o := begin("BroadcastTo", t)
	return o.view(o.Expand(o.x, o.shape(dims)))
}

// Repeat repeats each element n times along an axis: a, b becomes a, a, b, b.
func (t *Tensor) Repeat(axis, n int) *Tensor { return t.repeated("Repeat", axis, n, 1) }

// Tile repeats all of an axis n times: a, b becomes a, b, a, b.
func (t *Tensor) Tile(axis, n int) *Tensor { return t.repeated("Tile", axis, n, 0) }

// repeated puts n copies on a new axis, just before or after an old one, and joins the two.
func (t *Tensor) repeated(name string, axis, n, after int) *Tensor {
	o := begin(name, t)
	axis = o.axis(axis)
	if n < 0 {
		o.Failf("the number of copies is %d; it must be at least 0", n)
	}
	copies := o.shape(slices.Insert(t.Shape(), axis+after, n))
	x := o.x.Reshape(copies.With(axis+after, 1)...).Broadcast(copies)
	return o.view(x.Reshape(o.x.Shape.With(axis, o.x.Shape[axis]*n)...))
}

// Slice returns the positions from start to before end along an axis. Negative
// ones count from the end. One that is out of range is an error.
func (t *Tensor) Slice(axis, start, end int) *Tensor {
	return begin("Slice", t).slice(axis, start, end, 1)
}

// SliceStep is as Slice, but takes every step-th position.
func (t *Tensor) SliceStep(axis, start, end, step int) *Tensor {
	return begin("SliceStep", t).slice(axis, start, end, step)
}

func (o op) slice(axis, start, end, step int) *Tensor {
	axis = o.axis(axis)
	size := o.x.Shape[axis]
	from, to := fromEnd(start, size), fromEnd(end, size)
	if from < 0 || from > to || to > size {
		o.Failf("%d to %d is not a range within axis %d; both must be from %d to %d, and in order", start, end, axis, -size, size)
	}
	if step < 1 {
		o.Failf("the step is %d; it must be at least 1, and Flip reverses", step)
	}
	step = min(step, max(to-from, 1))
	return o.view(o.x.Slice(axis, from, step, (to-from+step-1)/step))
}

func fromEnd(i, size int) int {
	if i < 0 {
		return i + size
	}
	return i
}

// Select returns position i along an axis, without that axis.
func (t *Tensor) Select(axis, i int) *Tensor {
	o := begin("Select", t)
	size := o.x.Shape[o.axis(axis)]
	if i < -size || i >= size {
		o.Failf("there is no position %d along an axis of size %d; positions count from 0, or back from -1", i, size)
	}
	return o.slice(axis, fromEnd(i, size), fromEnd(i, size)+1, 1).Squeeze(axis)
}

// Flip reverses axes, or all of them if none are given.
func (t *Tensor) Flip(axes ...int) *Tensor {
	o := begin("Flip", t)
	x := o.x
	for _, axis := range o.axes(axes) {
		x = x.Slice(axis, x.Shape[axis]-1, -1, x.Shape[axis])
	}
	return o.view(x)
}

// Unfold returns the windows of a size along an axis, which start step apart.
// That axis counts the windows, and a new last axis goes through each.
func (t *Tensor) Unfold(axis, size, step int) *Tensor {
	o := begin("Unfold", t)
	axis = o.axis(axis)
	if size < 1 || size > o.x.Shape[axis] || step < 1 {
		o.Failf("the size is %d and the step %d; both must be at least 1, and the size at most %d", size, step, o.x.Shape[axis])
	}
	return o.view(o.x.Window(axis, size, min(step, o.x.Shape[axis]), 1))
}

// Diagonal returns the main diagonal of the last two axes, as one axis.
func (t *Tensor) Diagonal() *Tensor {
	o := begin("Diagonal", t)
	o.matrices()
	axis := o.axis(-2)
	rows, cols := t.Dim(-2), t.Dim(-1)
	return o.view(o.x.Reshape(append(t.Shape()[:axis], rows*cols)...).Slice(axis, 0, cols+1, min(rows, cols)))
}
