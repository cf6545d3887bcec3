package ops

import (
	"math"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/resample"
	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/tensor"
)

// These ops address the elements of sliding patches by their positions.

func init() {
	register(
		Row{Name: "Col2Im", Since: 18, Inputs: 3, Host: []int{1, 2}, Attrs: Attrs{"strides": Ints, "pads": Ints, "dilations": Ints}, Run: col2Im},
		Row{Name: "DeformConv", Since: 19, Inputs: 5, Run: deformConv,
			Attrs: Attrs{"strides": Ints, "pads": Ints, "dilations": Ints, "kernel_shape": Ints, "group": Int, "offset_group": Int}},
	)
}

// patchAxis is how patches lie along one spatial axis.
type patchAxis struct {
	before, padded int            // the padding at the start, and the size with all of it
	positions      *tensor.Tensor // int32 [elements of a patch, patches], in the padded axis
}

// patchAxes returns the patches of a kernel in an image, and their number along each axis.
func (c *Call) patchAxes(image, kernel []int) (axes []patchAxis, counts []int) {
	n := len(image)
	setting := func(name string, values []int, length, least int) []int {
		if len(values) != length || n == 0 || slices.Min(values) < least || slices.Max(values) > math.MaxInt32 {
			c.Failf("the %s is %v; for %d spatial axes it must be %d numbers, from %d to %d", name, values, n, length, least, math.MaxInt32)
		}
		return values
	}
	attribute := func(name string, length, least int) []int {
		return setting("attribute "+name, c.Ints(name, slices.Repeat([]int{least}, length)...), length, least)
	}
	setting("image's shape", image, n, 0)
	setting("kernel's shape", kernel, n, 1)
	strides, dilations, pads := attribute("strides", n, 1), attribute("dilations", n, 1), attribute("pads", 2*n, 0)
	for i, size := range image {
		padded, span := int64(size)+int64(pads[i])+int64(pads[n+i]), int64(kernel[i]-1)*int64(dilations[i])+1
		if span > padded || padded > math.MaxInt32 {
			c.Failf("a patch spans %d along spatial axis %d, which has %d with its padding", span, i, padded)
		}
		axes, counts = append(axes, patchAxis{before: pads[i], padded: int(padded)}), append(counts, int(padded-span)/strides[i]+1)
	}
	shape := slices.Concat(kernel, counts)
	trace.Begin(c.Op).Shape(shape)
	steps := func(axis, step int) *tensor.Tensor {
		return tensor.Arange(shape[axis]).MulScalar(float64(step)).Reshape(slices.Repeat(ir.Shape{1}, 2*n).With(axis, shape[axis])...)
	}
	for i := range axes {
		axes[i].positions = steps(i, dilations[i]).Add(steps(n+i, strides[i])).BroadcastTo(shape...).Reshape(ir.Shape(kernel).Len(), -1)
	}
	return axes, counts
}

func col2Im(c *Call) *tensor.Tensor {
	x, image := c.In(0), c.HostInts(1)
	axes, _ := c.patchAxes(image, c.HostInts(2))
	elements, patches := axes[0].positions.Dim(0), axes[0].positions.Dim(1)
	if x.Rank() != 3 || x.Dim(1)%elements != 0 || x.Dim(2) != patches {
		c.Failf("the input is %v; it must be [batch, channels · %d, %d]", x.Shape(), elements, patches)
	}
	shape, index := []int{x.Dim(0), x.Dim(1) / elements}, tensor.Full(tensor.Int32, 0)
	for _, a := range axes {
		shape, index = append(shape, a.padded), index.MulScalar(float64(a.padded)).Add(a.positions)
	}
	updates := x.Reshape(shape[0], shape[1], index.Len())
	y := tensor.Full(x.DType(), 0, shape...).Flatten(2).ScatterAdd(2, index.Reshape(1, 1, -1), updates).Reshape(shape...)
	for i, a := range axes {
		y = y.Slice(2+i, a.before, a.before+image[i])
	}
	return y
}

func deformConv(c *Call) *tensor.Tensor {
	x, w, offsets := c.In(0), c.In(1), c.In(2)
	groups, offsetGroups := c.Int("group", 1), c.Int("offset_group", 1)
	if x.Rank() < 3 || w.Rank() != x.Rank() || groups < 1 || offsetGroups < 1 ||
		x.Dim(1)%groups != 0 || x.Dim(1)/groups != w.Dim(1) || w.Dim(0)%groups != 0 || x.Dim(1)%offsetGroups != 0 {
		c.Failf("the input %v and the weight %v do not fit %d groups and %d offset groups", x.Shape(), w.Shape(), groups, offsetGroups)
	}
	batch, out, image, kernel := x.Dim(0), w.Dim(0), x.Shape()[2:], w.Shape()[2:]
	if !slices.Equal(c.Ints("kernel_shape", kernel...), kernel) {
		c.Failf("kernel_shape is %v, but the weight's is %v", c.Ints("kernel_shape"), kernel)
	}
	axes, counts := c.patchAxes(image, kernel)
	elements, patches := axes[0].positions.Dim(0), axes[0].positions.Dim(1)
	// byGroup returns the offsets or the mask as [batch · offset groups, elements, each, patches].
	byGroup := func(name string, t *tensor.Tensor, each int) *tensor.Tensor {
		if want := slices.Concat([]int{batch, offsetGroups * elements * each}, counts); !slices.Equal(t.Shape(), want) {
			c.Failf("the %s is %v; it must be %v", name, t.Shape(), want)
		}
		return t.Cast(tensor.Float32).Reshape(batch*offsetGroups, elements, each, patches)
	}
	offsets = byGroup("offset", offsets, len(axes))
	positions := make([]*tensor.Tensor, len(axes))
	for i, a := range axes {
		positions[i] = offsets.Select(2, i).Add(a.positions.AddScalar(float64(-a.before)).Cast(tensor.Float32)).Flatten(1)
	}
	grouped := x.Reshape(append([]int{batch * offsetGroups, x.Dim(1) / offsetGroups}, image...)...)
	columns := resample.Points(grouped, positions, resample.Linear, resample.Zeros)
	if mask := c.Optional(4); mask != nil {
		columns = columns.Mul(byGroup("mask", mask, 1).Flatten(1).Unsqueeze(1))
	}
	terms := w.Dim(1) * elements
	y := w.Cast(tensor.Float32).Reshape(groups, out/groups, terms).MatMul(columns.Reshape(batch, groups, terms, patches)).Reshape(batch, out, patches)
	if bias := c.Optional(3); bias != nil {
		y = y.Add(bias.Cast(tensor.Float32).Reshape(out, 1))
	}
	return y.Reshape(append([]int{batch, out}, counts...)...).Cast(x.DType())
}
