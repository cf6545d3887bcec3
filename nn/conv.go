package nn

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/tensor"
)

// Conv1D is a convolution along one axis. As in PyTorch, its kernel is not flipped.
type Conv1D struct {
	Weight *tensor.Variable // [out, in/groups, size]
	Bias   *tensor.Variable // [out], or nil

	// These are as the options of the same names. Zero gives the default.
	Stride, Padding, Dilation, Groups int
	PaddingMode                       PadMode
}

// NewConv1D returns a layer from in channels to out, whose weight and bias are
// uniform within ±1/√(inputs to each output).
func NewConv1D(rng *rand.Rand, in, out, size int, opts ...WindowOption) *Conv1D {
	c := begin("NewConv1D").newConvolution(rng, in, out, []int{size}, opts)
	w := c.windows[0]
	return &Conv1D{Weight: c.weight, Bias: c.bias, Stride: w.stride, Padding: w.padding, Dilation: w.dilation, Groups: c.groups, PaddingMode: c.padMode}
}

// Forward maps x [batch, in, length] to [batch, out, windows].
func (c *Conv1D) Forward(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
	o := beginLayer("Conv1D", x)
	o.shape("Weight", c.Weight, 3)
	return o.convolve(x, c.Weight.Get(s), value(s, c.Bias), windowOptions{
		stride: orOnes(c.Stride), padding: []int{c.Padding}, dilation: orOnes(c.Dilation),
		groups: cmp.Or(c.Groups, 1), padMode: c.PaddingMode,
	})
}

// Conv2D is a convolution along two axes. As in PyTorch, its kernel is not flipped.
type Conv2D struct {
	Weight *tensor.Variable // [out, in/groups, height, width]
	Bias   *tensor.Variable // [out], or nil

	// These are as the options of the same names. Zero gives the default.
	Stride, Padding, Dilation [2]int
	Groups                    int
	PaddingMode               PadMode
}

// NewConv2D returns a layer from in channels to out, with a kernel of some
// height and width. Its weight and bias are uniform within ±1/√(inputs to each
// output).
func NewConv2D(rng *rand.Rand, in, out, height, width int, opts ...WindowOption) *Conv2D {
	c := begin("NewConv2D").newConvolution(rng, in, out, []int{height, width}, opts)
	layer := &Conv2D{Weight: c.weight, Bias: c.bias, Groups: c.groups, PaddingMode: c.padMode}
	for i, w := range c.windows {
		layer.Stride[i], layer.Padding[i], layer.Dilation[i] = w.stride, w.padding, w.dilation
	}
	return layer
}

// Forward maps x [batch, in, height, width] to [batch, out, rows of windows,
// columns of windows].
func (c *Conv2D) Forward(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
	o := beginLayer("Conv2D", x)
	o.shape("Weight", c.Weight, 4)
	return o.convolve(x, c.Weight.Get(s), value(s, c.Bias), windowOptions{
		stride: orOnes(c.Stride[:]...), padding: c.Padding[:], dilation: orOnes(c.Dilation[:]...),
		groups: cmp.Or(c.Groups, 1), padMode: c.PaddingMode,
	})
}

// Conv3D is as [Conv2D], along three axes.
type Conv3D struct {
	Weight *tensor.Variable // [out, in/groups, depth, height, width]
	Bias   *tensor.Variable // [out], or nil

	// These are as the options of the same names. Zero gives the default.
	Stride, Padding, Dilation [3]int
	Groups                    int
	PaddingMode               PadMode
}

// NewConv3D is as [NewConv2D], with a kernel that has a depth too.
func NewConv3D(rng *rand.Rand, in, out, depth, height, width int, opts ...WindowOption) *Conv3D {
	c := begin("NewConv3D").newConvolution(rng, in, out, []int{depth, height, width}, opts)
	layer := &Conv3D{Weight: c.weight, Bias: c.bias, Groups: c.groups, PaddingMode: c.padMode}
	for i, w := range c.windows {
		layer.Stride[i], layer.Padding[i], layer.Dilation[i] = w.stride, w.padding, w.dilation
	}
	return layer
}

// Forward maps x [batch, in, depth, height, width] to [batch, out, the windows along each].
func (c *Conv3D) Forward(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
	o := beginLayer("Conv3D", x)
	o.shape("Weight", c.Weight, 5)
	return o.convolve(x, c.Weight.Get(s), value(s, c.Bias), windowOptions{
		stride: orOnes(c.Stride[:]...), padding: c.Padding[:], dilation: orOnes(c.Dilation[:]...),
		groups: cmp.Or(c.Groups, 1), padMode: c.PaddingMode,
	})
}

// Conv is [Conv1D], [Conv2D] or [Conv3D] as a function of tensors, along as many spatial
// axes as the weight has, up to 7. The bias may be nil.
func Conv(x, weight, bias *tensor.Tensor, opts ...WindowOption) *tensor.Tensor {
	return beginConv("Conv", x, weight).convolve(x, weight, bias, configured(windowOptions{groups: 1}, opts))
}

// maxSpatialAxes keeps the view of an input's windows, which has two axes for each, within a tensor's 16.
const maxSpatialAxes = 7

func beginConv(name string, x, weight *tensor.Tensor) op {
	o := begin(name, x, weight)
	if o.Floats(o.In[0]); weight.Rank() < 3 || weight.Rank() > 2+maxSpatialAxes {
		o.Failf("the weight must have two axes of channels, and from 1 to %d of its kernel", maxSpatialAxes)
	}
	return o
}

// convLayer is what a constructor puts in a layer's fields.
type convLayer struct {
	convolution
	padMode      PadMode
	weight, bias *tensor.Variable
}

func (o op) newConvolution(rng *rand.Rand, in, out int, sizes []int, opts []WindowOption) convLayer {
	settings := configured(windowOptions{groups: 1}, opts)
	c := convLayer{convolution: o.convolution(sizes, settings, nil), padMode: settings.padMode}
	o.divides(c.groups, in, out)
	if c.weight, c.bias = o.affine(rng, append([]int{out, in / c.groups}, sizes...)...); settings.noBias {
		c.bias = nil
	}
	return c
}

// convolution returns the checked convolution that some settings describe. The bias may be nil.
func (o op) convolution(sizes []int, settings windowOptions, bias *tensor.Tensor) convolution {
	switch {
	case settings.ceil || settings.excludePadding:
		o.Failf("CeilMode and ExcludePadding are for poolings")
	case settings.noBias && bias != nil:
		o.Failf("NoBias is for a new layer; give a nil bias instead")
	case settings.padMode < PadZeros || settings.padMode > PadWrap:
		o.Failf("the padding mode is %d; it must be PadZeros, PadReflect, PadEdge or PadWrap", settings.padMode)
	case settings.padMode != PadZeros && settings.transposed:
		o.Failf("a transposed convolution adds no padding, so it takes no PaddingMode")
	}
	return convolution{o.windows(sizes, settings), settings.groups}
}

func (o op) divides(groups, in, out int) {
	if groups < 1 || in%groups != 0 || out%groups != 0 {
		o.Failf("%d input and %d output channels do not divide into %d groups", in, out, groups)
	}
}

func (o op) convolve(x, weight, bias *tensor.Tensor, settings windowOptions) *tensor.Tensor {
	shape := weight.Shape()
	c := o.convolution(shape[2:], settings, bias)
	o.fit(x, c.windows)
	in := shape[1] * c.groups
	if o.divides(c.groups, in, shape[0]); x.Dim(1) != in {
		o.Failf("the layer takes %d channels, on axis 1", in)
	}
	if settings.padMode != PadZeros {
		for i, w := range c.windows {
			x, c.windows[i].padding = padBy[settings.padMode](x, 2+i, w.padding, w.padding), 0
		}
		x = stored(x) // a GEMM would work out the padding again for every window
	}
	return o.addBias(c.apply(x, weight.Cast(x.DType())), bias, 1)
}

var padBy = [...]func(x *tensor.Tensor, axis, before, after int) *tensor.Tensor{
	PadReflect: (*tensor.Tensor).PadReflect, PadEdge: (*tensor.Tensor).PadEdge, PadWrap: (*tensor.Tensor).PadWrap,
}

// convolution is an implicit GEMM: a matmul of the weights and a view of the input's
// windows. So are both of its gradients, and no window is ever copied out.
// The planner knows these views (graph/convolve.go), and may choose a better algorithm.
type convolution struct {
	windows
	groups int
}

func (c convolution) apply(x, w *tensor.Tensor) *tensor.Tensor {
	patches := c.unfold(x, 0)
	batch, out, counts := x.Dim(0), w.Dim(0), patches.Shape()[2:x.Rank()]
	k := ir.Shape(w.Shape()[1:]).Len()
	patches = patches.Permute(slices.Concat([]int{0, 1}, c.inner(), c.outer())...)
	y := w.Reshape(c.groups, out/c.groups, k).MatMul(patches.Reshape(batch, c.groups, k, ir.Shape(counts).Len()))
	y = y.Reshape(append([]int{batch, out}, counts...)...)
	return tensor.WithGrad(y, func(g, _ *tensor.Tensor, in []*tensor.Tensor) []*tensor.Tensor {
		return []*tensor.Tensor{c.inputGrad(g, in[0], in[1]), c.weightGrad(g, in[0], in[1])}
	}, x, w)
}

func (c convolution) weightGrad(g, x, w *tensor.Tensor) *tensor.Tensor {
	out, k := w.Dim(0), ir.Shape(w.Shape()[1:]).Len()
	points := g.Len() / max(out, 1)
	patches := c.unfold(x, 0).Permute(slices.Concat([]int{1}, c.inner(), []int{0}, c.outer())...)
	g = g.Transpose(0, 1).Reshape(c.groups, out/c.groups, points)
	return g.MatMul(patches.Reshape(c.groups, k, points).Transpose(1, 2)).Reshape(w.Shape()...)
}
