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
}

// NewConv1D returns a layer from in channels to out, whose weight and bias are
// uniform within ±1/√(inputs to each output).
func NewConv1D(rng *rand.Rand, in, out, size int, opts ...WindowOption) *Conv1D {
	c, weight, bias := begin("NewConv1D").newConvolution(rng, in, out, []int{size}, opts)
	w := c.windows[0]
	return &Conv1D{Weight: weight, Bias: bias, Stride: w.stride, Padding: w.padding, Dilation: w.dilation, Groups: c.groups}
}

// Forward maps x [batch, in, length] to [batch, out, windows].
func (c *Conv1D) Forward(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
	settings := windowOptions{stride: orOnes(c.Stride), padding: []int{c.Padding}, dilation: orOnes(c.Dilation), groups: cmp.Or(c.Groups, 1)}
	o := beginLayer("Conv1D", x)
	o.shape("Weight", c.Weight, 3)
	return o.convolve(x, c.Weight.Get(s), value(s, c.Bias), settings)
}

// Conv2D is a convolution along two axes. As in PyTorch, its kernel is not flipped.
type Conv2D struct {
	Weight *tensor.Variable // [out, in/groups, height, width]
	Bias   *tensor.Variable // [out], or nil

	// These are as the options of the same names. Zero gives the default.
	Stride, Padding, Dilation [2]int
	Groups                    int
}

// NewConv2D returns a layer from in channels to out, with a kernel of some
// height and width. Its weight and bias are uniform within ±1/√(inputs to each
// output).
func NewConv2D(rng *rand.Rand, in, out, height, width int, opts ...WindowOption) *Conv2D {
	c, weight, bias := begin("NewConv2D").newConvolution(rng, in, out, []int{height, width}, opts)
	layer := &Conv2D{Weight: weight, Bias: bias, Groups: c.groups}
	for i, w := range c.windows {
		layer.Stride[i], layer.Padding[i], layer.Dilation[i] = w.stride, w.padding, w.dilation
	}
	return layer
}

// Forward maps x [batch, in, height, width] to [batch, out, rows of windows,
// columns of windows].
func (c *Conv2D) Forward(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
	settings := windowOptions{stride: orOnes(c.Stride[:]...), padding: c.Padding[:], dilation: orOnes(c.Dilation[:]...), groups: cmp.Or(c.Groups, 1)}
	o := beginLayer("Conv2D", x)
	o.shape("Weight", c.Weight, 4)
	return o.convolve(x, c.Weight.Get(s), value(s, c.Bias), settings)
}

// Conv is [Conv1D] or [Conv2D] as a function of tensors, along as many spatial axes
// as the weight has, up to 7. The bias may be nil.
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

func (o op) newConvolution(rng *rand.Rand, in, out int, sizes []int, opts []WindowOption) (c convolution, weight, bias *tensor.Variable) {
	settings := configured(windowOptions{groups: 1}, opts)
	c = convolution{o.windows(sizes, settings), settings.groups}
	o.divides(c.groups, in, out)
	weight, bias = o.affine(rng, append([]int{out, in / c.groups}, sizes...)...)
	return c, weight, bias
}

func (o op) divides(groups, in, out int) {
	if groups < 1 || in%groups != 0 || out%groups != 0 {
		o.Failf("%d input and %d output channels do not divide into %d groups", in, out, groups)
	}
}

func (o op) convolve(x, weight, bias *tensor.Tensor, settings windowOptions) *tensor.Tensor {
	shape := weight.Shape()
	c := convolution{o.windows(shape[2:], settings), settings.groups}
	o.fit(x, c.windows)
	in := shape[1] * c.groups
	if o.divides(c.groups, in, shape[0]); x.Dim(1) != in {
		o.Failf("the layer takes %d channels, on axis 1", in)
	}
	return o.addBias(c.apply(x, weight.Cast(x.DType())), bias, 1)
}

// convolution is an implicit GEMM: a matmul of the weights and a view of the input's
// windows. So are both of its gradients, and no window is ever copied out.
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
