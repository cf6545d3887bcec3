package tensor

import (
	"slices"

	"github.com/reprise/reprise/graph/ir"
)

// Concat joins tensors along an axis. Their other sizes must be the same.
func Concat(axis int, parts ...*Tensor) *Tensor {
	o := begin("Concat", parts...)
	if len(parts) == 0 {
		o.Failf("there is nothing to join; give at least one tensor")
	}
	o.SameType(o.In...)
	axis = o.axis(axis)
	for i, n := range o.In {
		if len(n.Shape) != len(o.x.Shape) || !n.Shape.With(axis, 0).Equal(o.x.Shape.With(axis, 0)) {
			o.Failf("part %d is %v and part 0 is %v; they may differ only along axis %d", i, n.Shape, o.x.Shape, axis)
		}
	}
	return o.view(o.joined(axis, o.In))
}

// joined concatenates parts, if a tensor can be that large.
func (o op) joined(axis int, parts []*ir.Node) *ir.Node {
	size := 0
	for _, n := range parts {
		size += n.Shape[axis]
		o.Shape(n.Shape.With(axis, size))
	}
	return ir.Join(axis, parts)
}

// Stack joins tensors of one shape along a new axis.
func Stack(axis int, parts ...*Tensor) *Tensor {
	o := begin("Stack", parts...)
	if len(parts) == 0 {
		o.Failf("there is nothing to join; give at least one tensor")
	}
	o.SameType(o.In...)
	axis = o.Axis(axis, len(o.x.Shape)+1)
	layers := make([]*ir.Node, len(parts))
	for i, n := range o.In {
		if !n.Shape.Equal(o.x.Shape) {
			o.Failf("part %d is %v and part 0 is %v; they must be the same", i, n.Shape, o.x.Shape)
		}
		layers[i] = n.Reshape(slices.Insert(slices.Clone(n.Shape), axis, 1)...)
	}
	return o.end(o.joined(axis, layers))
}

// Split cuts an axis into parts of the given sizes, which must add up to its own.
func (t *Tensor) Split(axis int, sizes ...int) []*Tensor {
	o := begin("Split", t)
	rest := o.x.Shape[o.axis(axis)]
	parts := make([]*Tensor, len(sizes))
	for i, size := range sizes {
		if size < 0 || size > rest {
			break
		}
		start := t.Dim(axis) - rest
		parts[i], rest = o.slice(axis, start, start+size, 1), rest-size
	}
	if rest != 0 || len(parts) > 0 && parts[len(parts)-1] == nil {
		o.Failf("the sizes %v do not add up to the axis's, %d", sizes, t.Dim(axis))
	}
	return parts
}

// maxEmptyParts bounds Chunk on an empty axis, which any number divides.
const maxEmptyParts = 1 << 16

// Chunk cuts an axis into n equal parts.
func (t *Tensor) Chunk(axis, n int) []*Tensor {
	o := begin("Chunk", t)
	size := o.x.Shape[o.axis(axis)]
	if n < 1 || n > max(size, maxEmptyParts) || size%n != 0 {
		o.Failf("a size of %d does not divide into %d equal parts; Split takes unequal ones", size, n)
	}
	return t.Split(axis, slices.Repeat([]int{size / n}, n)...)
}

// Unbind returns every position along an axis, without that axis. It undoes [Stack].
func (t *Tensor) Unbind(axis int) []*Tensor {
	o := begin("Unbind", t)
	parts := make([]*Tensor, o.x.Shape[o.axis(axis)])
	for i := range parts {
		parts[i] = t.Select(axis, i)
	}
	return parts
}

// Pad adds zeros before and after the elements along an axis.
func (t *Tensor) Pad(axis, before, after int) *Tensor {
	o := begin("Pad", t)
	return o.view(o.padded(o.x, axis, before, after))
}

// PadWith is as Pad, with v in place of zero.
func (t *Tensor) PadWith(v float64, axis, before, after int) *Tensor {
	o := begin("PadWith", t)
	x, inside := o.padded(o.x, axis, before, after), o.padded(ir.NewConst(ir.Bool, o.x.Shape, 1), axis, before, after)
	return o.end(ir.Apply(ir.Where, inside, x, o.constant(x.DType, x.Shape, v)))
}

func (o op) padded(x *ir.Node, axis, before, after int) *ir.Node {
	if min(before, after) < 0 || max(before, after) > ir.MaxElements {
		o.Failf("the padding is %d and %d; each must be from 0 to %d, and Slice removes elements", before, after, ir.MaxElements)
	}
	return x.Pad(o.axis(axis), before, after)
}

// Roll moves the elements along an axis by shift, and wraps them around.
func (t *Tensor) Roll(axis, shift int) *Tensor {
	o := begin("Roll", t)
	size := o.x.Shape[o.axis(axis)]
	period := max(size, 1)
	cut := size - (shift%period+period)%period
	return Concat(axis, t.Slice(axis, cut, size), t.Slice(axis, 0, cut))
}
