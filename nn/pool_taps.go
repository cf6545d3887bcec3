package nn

import (
	"math"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/tensor"
)

// A small window is pooled tap by tap. A tap is one place in every window, which is a strided view
// of the input. So the pooling and its gradient are elementwise, along rows of outputs and not along the few taps.

// small reports whether the windows have few enough taps, and phases of their strides, for an op each.
func (ws windows) small() bool {
	const most = 27
	taps, phases := 1, 1
	for _, w := range ws {
		if w.size > most/taps || w.stride > most/phases {
			return false
		}
		taps, phases = taps*w.size, phases*w.stride
	}
	return true
}

func (ws windows) padded() bool {
	return slices.ContainsFunc(ws, func(w window) bool { return w.padding+w.overhang > 0 })
}

// once returns x [stored] if the windows overlap. The planner would compute it again for each tap, or each use.
func (ws windows) once(x *tensor.Tensor) *tensor.Tensor {
	if slices.ContainsFunc(ws, func(w window) bool { return w.size > w.stride }) {
		return stored(x)
	}
	return x
}

// taps returns those of x, in row-major order. Each is padded with fill by itself, so that no padded copy of x is made.
func (ws windows) taps(x *tensor.Tensor, fill float64) []*tensor.Tensor {
	o := begin("Unfold", ws.once(x))
	taps := []*ir.Node{o.In[0]}
	for i, w := range ws {
		length := x.Dim(2 + i)
		count := (length+2*w.padding+w.overhang-w.span())/w.stride + 1
		var next []*ir.Node
		for _, n := range taps {
			filled := func(count int) *ir.Node { return ir.NewConst(n.DType, n.Shape.With(2+i, count), n.DType.Scalar(fill)) }
			for tap := range w.size {
				at := tap*w.dilation - w.padding
				first, end := ceilDiv(max(-at, 0), w.stride), min(ceilDiv(max(length-at, 0), w.stride), count)
				if first >= end {
					next = append(next, filled(count))
					continue
				}
				inside := n.Slice(2+i, at+first*w.stride, w.stride, end-first)
				if first > 0 {
					inside = filled(first).Concat(2+i, inside)
				}
				if end < count {
					inside = inside.Concat(2+i, filled(count-end))
				}
				next = append(next, inside)
			}
		}
		taps = next
	}
	tensors := make([]*tensor.Tensor, len(taps))
	for i, n := range taps {
		tensors[i] = o.end(n)
	}
	return tensors
}

func (ws windows) averageOfTaps(x *tensor.Tensor) *tensor.Tensor {
	taps := ws.taps(x, 0)
	sum, count, shape := taps[0], tensor.Full(x.DType(), float64(len(taps))), x.Shape()
	for _, t := range taps[1:] {
		sum = sum.Add(t)
	}
	return tensor.WithGrad(ws.once(sum.Div(count)), func(g, _ *tensor.Tensor, _ []*tensor.Tensor) []*tensor.Tensor {
		return []*tensor.Tensor{ws.fold(slices.Repeat([]*tensor.Tensor{stored(g.Div(count))}, len(taps)), shape)}
	}, x)
}

func (ws windows) largestOfTaps(x *tensor.Tensor) *tensor.Tensor {
	taps, shape := ws.taps(x, math.Inf(-1)), x.Shape()
	top := taps[0]
	for _, t := range taps[1:] {
		top = top.Maximum(t)
	}

	// The gradient needs only the place of each maximum, and not x.
	number := func(i int) *tensor.Tensor { return tensor.Full(tensor.Float32, float64(i)) }
	first := func(taps []*tensor.Tensor, is func(*tensor.Tensor) *tensor.Tensor) *tensor.Tensor {
		place := number(len(taps))
		for i, t := range slices.Backward(taps) {
			place = tensor.Where(is(t), number(i), place)
		}
		return place
	}
	place := first(taps, top.Equal)
	for i, t := range taps { // the last NaN
		place = tensor.Where(t.Equal(t), place, number(i)) //nolint:gocritic // false for NaN
	}
	if ws.padded() { // which ties with −Inf
		inside := ws.taps(tensor.Full(tensor.Bool, 1, append([]int{1, 1}, shape[2:]...)...), 0)
		place = tensor.Where(top.Equal(tensor.FullLike(top, math.Inf(-1))), first(inside, func(t *tensor.Tensor) *tensor.Tensor { return t }), place)
	}
	count := len(taps)
	return tensor.WithGrad(ws.once(top), func(g, _ *tensor.Tensor, in []*tensor.Tensor) []*tensor.Tensor {
		shares := make([]*tensor.Tensor, count)
		g = stored(g)
		for i := range shares {
			shares[i] = tensor.Where(in[1].Equal(number(i)), g, tensor.FullLike(g, 0))
		}
		return []*tensor.Tensor{ws.fold(shares, shape), nil}
	}, x, place)
}

// fold is the transpose of unfolding: it adds each tap's values to their places in an input of some shape.
// The positions that are equal modulo the stride, a phase, are the sum of some taps, each shifted by
// whole cells. The result is the phases interleaved.
func (ws windows) fold(taps []*tensor.Tensor, shape []int) *tensor.Tensor {
	o := begin("Grad", taps...)
	var strides, cells ir.Shape
	order, whole := []int{0, 1}, slices.Clone(shape)
	for i, w := range ws {
		strides, cells = append(strides, w.stride), append(cells, ceilDiv(shape[2+i], w.stride))
		order, whole[2+i] = append(order, 2+len(ws)+i, 2+i), cells[i]*w.stride
	}
	plane := slices.Concat(ir.Shape(shape[:2]), ir.Shape{1}, cells)
	phases := make([]*ir.Node, strides.Len())
	for tap, n := range o.In {
		phase := 0
		for i, w := range slices.Backward(ws) {
			at := tap%w.size*w.dilation + w.padding*(w.stride-1) // as many cells on as there is padding, so not negative
			n, tap, phase = n.Placed(2+i, at/w.stride-w.padding, cells[i]), tap/w.size, phase+at%w.stride*strides.Strides()[i]
		}
		if n = n.Reshape(plane...); phases[phase] != nil {
			n = ir.Apply(ir.Add, phases[phase], n)
		}
		phases[phase] = n
	}
	for i, n := range phases {
		if n == nil {
			phases[i] = ir.NewConst(o.In[0].DType, plane, 0)
		}
	}
	y := ir.Join(2, phases).Reshape(slices.Concat(shape[:2], strides, cells)...).Permute(order...).Reshape(whole...).Mark(ir.Fence)
	for i := range ws {
		y = y.Slice(2+i, 0, 1, shape[2+i])
	}
	return o.end(y)
}
