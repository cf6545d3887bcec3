package ops

import (
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/tensor"
)

func init() {
	register(Row{
		Name: "MaxUnpool", Since: 9, Inputs: 3, Host: []int{2}, Check: checkPool, Run: maxUnpool,
		Attrs: Attrs{"kernel_shape": Ints, "pads": Ints, "strides": Ints},
	})
}

// maxUnpool counts the indices in output_shape, as MaxPool and onnxruntime do. ONNX's reference counts them in the
// shape that the windows cover, so they are read that way if only then each lies in its own window.
func maxUnpool(c *Call) *tensor.Tensor {
	x, indices := c.In(0), c.In(1).Reshape(c.In(0).Shape()...)
	ws, covered := statedWindows(c, x, c.Ints("kernel_shape")), ir.Shape(x.Shape())
	for i, w := range ws {
		covered[2+i] = (covered[2+i]-1)*w.stride + w.span() - w.before - w.after
	}
	shape := ir.Shape(c.HostInts(2))
	if len(shape) == 0 {
		shape = covered
	}
	if !slices.EqualFunc(shape, covered, func(size, least int) bool { return size >= least }) {
		c.Failf("output_shape is %v; it must be at least %v, which the windows cover", shape, covered)
	}
	y := tensor.Full(x.DType(), 0, shape...)
	if !shape.Equal(covered) && x.Len() > 0 {
		_, fit := ws.locate(indices, shape, shape)
		moved, fitCovered := ws.locate(indices, covered, shape)
		indices = tensor.Where(fitCovered.And(fit.Not()), moved, indices)
	}
	return y.Reshape(y.Len()).Scatter(0, indices.Reshape(x.Len()), x.Reshape(x.Len())).Reshape(shape...)
}

// locate reads an index for each window as a place in one shape. It returns the
// indices of those places in another, and whether all lie in their windows.
func (ws windowAxes) locate(indices *tensor.Tensor, from, to ir.Shape) (moved, fit *tensor.Tensor) {
	all := slices.Concat(windowAxes{{size: 1, stride: 1}, {size: 1, stride: 1}}, ws)
	moved, fit = tensor.FullLike(indices, 0), tensor.Full(tensor.Bool, 1)
	for axis, w := range all {
		at := indices.DivScalar(float64(from[axis+1:].Len()))
		indices = indices.Sub(at.MulScalar(float64(from[axis+1:].Len())))
		within := at.Sub(positionsAlong(indices.Dim(axis), axis, len(all)).MulScalar(float64(w.stride))).AddScalar(float64(w.before))
		fit = fit.And(within.Clamp(0, float64(w.size-1)).Equal(within))
		moved = moved.MulScalar(float64(to[axis])).Add(at)
	}
	return moved, fit.All()
}
