package ops

import (
	"math"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/resample"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

func init() {
	register(
		Row{
			Name: "MaxPool", Since: 1, Inputs: 1, Outputs: 2, Check: checkPool, Multi: maxPool,
			Attrs: windowAttrs(Attrs{"ceil_mode": Int, "storage_order": Int}),
		},
		Row{
			Name: "AveragePool", Since: 1, Inputs: 1, Check: checkPool, Run: averagePool,
			Attrs: windowAttrs(Attrs{"ceil_mode": Int, "count_include_pad": Int}),
		},
		Row{Name: "LpPool", Since: 2, Inputs: 1, Attrs: windowAttrs(Attrs{"ceil_mode": Int, "p": Int}), Check: checkPool, Run: lpPool},
		globalPoolRow("GlobalAveragePool", (*tensor.Tensor).MeanKeep),
		globalPoolRow("GlobalMaxPool", (*tensor.Tensor).MaxKeep),
		Row{Name: "GlobalLpPool", Since: 2, Inputs: 1, Attrs: Attrs{"p": Int}, Check: checkNormOrder, Run: func(c *Call) *tensor.Tensor {
			return lpNormKeep(c.In(0), c.Int("p", 2), spatialAxes(c, c.In(0))...).Cast(c.In(0).DType())
		}},
	)
}

func checkPool(n *Node) {
	n.Require("kernel_shape")
	checkWindows(n)
	checkNormOrder(n)
}

func checkNormOrder(n *Node) {
	if p := n.Int("p", 2); p < 1 {
		n.Refuse("p %d is not supported; it must be at least 1", p)
	}
}

func globalPoolRow(name string, reduce func(*tensor.Tensor, ...int) *tensor.Tensor) Row {
	return Row{Name: name, Since: 1, Inputs: 1, Run: func(c *Call) *tensor.Tensor { return reduce(c.In(0), spatialAxes(c, c.In(0))...) }}
}

func spatialAxes(c *Call, x *tensor.Tensor) []int {
	if x.Rank() < 3 {
		c.Failf("the input is %v; it must have a batch, channels, and at least one more axis", x.Shape())
	}
	return ir.Axes(x.Rank())[2:]
}

// poolWindows returns a pool's windows. Under ceil_mode, the end has the further padding that a last,
// partial window needs, unless that window would start beyond the input.
func poolWindows(c *Call, x *tensor.Tensor) windowAxes {
	ws := windowsOver(c, x, c.Ints("kernel_shape"))
	if !c.Flag("ceil_mode", false) {
		return ws
	}
	for i, w := range ws {
		ws[i].after += w.general().Overhang(x.Dim(2 + i))
	}
	return ws
}

func (w windowAxis) general() resample.Window {
	return resample.Window{Size: w.size, Stride: w.stride, Dilation: w.dilation, Before: w.before, After: w.after}
}

// pool applies one of nn's poolings to x, padded with fill. Their own padding is alike at both ends.
func (ws windowAxes) pool(pooling func(*tensor.Tensor, []int, ...nn.WindowOption) *tensor.Tensor, x *tensor.Tensor, fill float64) *tensor.Tensor {
	sizes := convertEach(ws, func(w windowAxis) int { return w.size })
	return pooling(ws.pad(x, fill), sizes, nn.Stride(ws.strides()...), nn.Dilation(ws.dilations()...))
}

func maxPool(c *Call) []Value {
	x := c.In(0)
	ws := poolWindows(c, x)
	var y, indices *tensor.Tensor
	if x.DType().IsFloat() {
		y = ws.pool(nn.MaxPool, x, math.Inf(-1))
	} else {
		y = ws.unfold(x, belowAll(x.DType())).Max(ws.inner()...)
	}
	if c.Wants(1) {
		indices = placesOfMaxima(ws, x, c.Flag("storage_order", false))
	}
	return Tensors(y, indices)
}

// belowAll returns the least value of a type that MaxPool takes.
func belowAll(dt tensor.DType) float64 {
	switch {
	case dt.IsFloat():
		return math.Inf(-1)
	case dt == tensor.Int8:
		return math.MinInt8
	}
	return 0
}

// placesOfMaxima returns where in all of x each window's first maximum is.
func placesOfMaxima(ws windowAxes, x *tensor.Tensor, columnMajor bool) *tensor.Tensor {
	plane := ir.Shape(x.Shape()[2:])
	patches, outside := ws.unfold(x, belowAll(x.DType())), float64(plane.Len())
	chosen := patches.Equal(patches.MaxKeep(ws.inner()...)).Or(patches.NotEqual(patches))
	places := ws.unfold(tensor.Arange(plane.Len()).Reshape(append([]int{1, 1}, plane...)...), outside)
	first := tensor.Where(chosen, places, tensor.FullLike(places, outside)).Min(ws.inner()...)
	if columnMajor {
		order, reversed := ir.Axes(len(plane)), slices.Clone(plane)
		slices.Reverse(order)
		slices.Reverse(reversed)
		first = tensor.Arange(plane.Len()).Reshape(reversed...).Permute(order...).Reshape(-1).Take(0, first)
	}
	planes := tensor.Arange(x.Dim(0) * x.Dim(1)).Reshape(slices.Concat(x.Shape()[:2], slices.Repeat([]int{1}, len(plane)))...)
	return first.Add(planes.Scale(outside)).Cast(tensor.Int64)
}

func averagePool(c *Call) *tensor.Tensor {
	x := c.In(0)
	ws, stated := poolWindows(c, x), windowsOver(c, x, c.Ints("kernel_shape"))
	y := ws.pool(nn.AvgPool, x.Cast(tensor.Float32), 0)
	for i, w := range stated {
		y = w.general().Recount(y, 2+i, x.Dim(2+i), ws[i].after-w.after, c.Flag("count_include_pad", false))
	}
	return y.Cast(x.DType())
}

func lpPool(c *Call) *tensor.Tensor {
	x := c.In(0)
	ws := poolWindows(c, x)
	return lpNormKeep(ws.unfold(x, 0), c.Int("p", 2), ws.inner()...).Squeeze(ws.inner()...).Cast(x.DType())
}

// lpNormKeep returns the p-norm over some axes, which it keeps, in float32.
func lpNormKeep(x *tensor.Tensor, p int, axes ...int) *tensor.Tensor {
	switch x = x.Cast(tensor.Float32); p {
	case 1:
		return x.Abs().SumKeep(axes...)
	case 2:
		return x.NormKeep(axes...)
	}
	sum := x.Abs().PowScalar(float64(p)).SumKeep(axes...)
	zero := sum.Equal(tensor.FullLike(sum, 0)) // where the root has no derivative
	return sum.MaskedFill(zero, 1).PowScalar(1/float64(p)).MaskedFill(zero, 0)
}
