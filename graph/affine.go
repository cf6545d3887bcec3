package graph

import (
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
)

// position maps each point of a kernel to an element of a node, by an affine
// coordinate along each axis of a shape. The shape has the node's number of
// elements, but need not be the node's own until an op that cares about axes is
// reached, so a reshape costs nothing.
type position struct {
	shape  ir.Shape
	at     []kernel.Affine
	bounds []kernel.Bound // outside these, the value is not used
}

// with returns p in another shape, with another coordinate along one axis.
func (p position) with(shape ir.Shape, axis int, at kernel.Affine) position {
	p.shape, p.at = shape, slices.Clone(p.at[:len(shape)])
	p.at[axis] = at
	return p
}

// plus returns a + scale·b.
func plus(a kernel.Affine, scale int, b kernel.Affine) kernel.Affine {
	sum := kernel.Affine{Offset: a.Offset + scale*b.Offset, Strides: slices.Clone(a.Strides)}
	for i, stride := range b.Strides {
		sum.Strides[i] += scale * stride
	}
	return sum
}

func shifted(a kernel.Affine, by int) kernel.Affine {
	a.Offset += by
	return a
}

func sameAffine(a, b kernel.Affine) bool {
	return a.Offset == b.Offset && slices.Equal(a.Strides, b.Strides)
}

// zero returns the coordinate that is 0 at every point.
func (b *builder) zero() kernel.Affine { return kernel.Affine{Strides: make([]int, len(b.Dims))} }

// linear returns the row-major index of coordinates in a shape.
func (b *builder) linear(shape ir.Shape, at []kernel.Affine) kernel.Affine {
	index, step := b.zero(), 1
	for axis := len(shape) - 1; axis >= 0; axis-- {
		index.Offset += step * at[axis].Offset
		for i, stride := range at[axis].Strides {
			index.Strides[i] += step * stride
		}
		step *= shape[axis]
	}
	return index
}

// reshaped returns p as coordinates in another shape. It fails if they are not
// affine; then b.split may say how to split a dimension so that they are.
func (b *builder) reshaped(p position, shape ir.Shape) (position, bool) {
	if p.shape.Equal(shape) {
		return p, true
	}
	q := position{shape: shape, at: slices.Repeat([]kernel.Affine{b.zero()}, len(shape)), bounds: p.bounds}
	// Take the shortest runs of axes, from the end, that hold equally many elements.
	for from, to := len(p.shape), len(shape); to > 0; {
		if shape[to-1] == 1 {
			to--
			continue
		}
		i, j, have, want := from, to-1, 1, shape[to-1]
		for have != want {
			if have < want {
				i--
				have *= p.shape[i]
			} else {
				j--
				want *= shape[j]
			}
		}
		rest := b.linear(p.shape[i:from], p.at[i:from])
		for axis := to - 1; axis > j; axis-- {
			var ok bool
			if rest, q.at[axis], ok = b.divide(rest, shape[axis]); !ok {
				return p, false
			}
		}
		q.at[j] = rest
		from, to = i, j
	}
	return q, true
}

// divide returns a/m and a%m, if they are affine.
func (b *builder) divide(a kernel.Affine, m int) (quotient, remainder kernel.Affine, ok bool) {
	quotient, remainder = b.zero(), b.zero()
	for i, stride := range a.Strides {
		size, step := b.Dims[i].Size, max(stride, -stride)
		switch {
		case stride%m == 0:
			quotient.Strides[i] = stride / m
		case step*(size-1) < m:
			remainder.Strides[i] = stride
		default:
			if m%step == 0 && size%(m/step) == 0 {
				b.split = dimSplit{dim: i, inner: m / step}
			}
			return quotient, remainder, false
		}
	}
	lo, hi := b.Range(remainder)
	quotient.Offset = floorDiv(a.Offset+lo, m)
	remainder.Offset = a.Offset - quotient.Offset*m
	return quotient, remainder, remainder.Offset+hi < m
}

func floorDiv(a, m int) int {
	if a < 0 {
		a -= m - 1
	}
	return a / m
}
