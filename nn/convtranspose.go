package nn

import (
	"cmp"
	"math"
	"math/rand/v2"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/tensor"
)

// ConvTranspose2D is the transpose of a [Conv2D] with the same settings: each
// input adds its kernel to a window of the result, so a stride enlarges.
type ConvTranspose2D struct {
	Weight *tensor.Variable // [in, out/groups, height, width]
	Bias   *tensor.Variable // [out], or nil

	// These are as the options of the same names. Zero gives the default.
	Stride, Padding, OutputPadding, Dilation [2]int
	Groups                                   int
}

// NewConvTranspose2D returns a layer from in channels to out. Its weight and
// bias are uniform within ±1/√(outputs of each input).
func NewConvTranspose2D(rng *rand.Rand, in, out, height, width int, opts ...WindowOption) *ConvTranspose2D {
	c := begin("NewConvTranspose2D").newTransposed(rng, in, out, []int{height, width}, opts)
	layer := &ConvTranspose2D{Weight: c.weight, Bias: c.bias, Groups: c.groups}
	for i, w := range c.windows {
		layer.Stride[i], layer.Padding[i], layer.OutputPadding[i], layer.Dilation[i] = w.stride, w.padding, w.outputPadding, w.dilation
	}
	return layer
}

// Forward maps x [batch, in, height, width] to [batch, out, rows, columns].
// Along each axis, a size of n becomes
//
//	(n−1)·stride − 2·padding + (kernel−1)·dilation + output padding + 1
func (c *ConvTranspose2D) Forward(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
	o := beginLayer("ConvTranspose2D", x)
	o.shape("Weight", c.Weight, 4)
	return o.convolveTransposed(x, c.Weight.Get(s), value(s, c.Bias), windowOptions{
		stride: orOnes(c.Stride[:]...), padding: c.Padding[:], dilation: orOnes(c.Dilation[:]...),
		outputPadding: c.OutputPadding[:], groups: cmp.Or(c.Groups, 1), transposed: true,
	})
}

// ConvTranspose1D is as [ConvTranspose2D], along one axis.
type ConvTranspose1D struct {
	Weight *tensor.Variable // [in, out/groups, size]
	Bias   *tensor.Variable // [out], or nil

	// These are as the options of the same names. Zero gives the default.
	Stride, Padding, OutputPadding, Dilation, Groups int
}

// NewConvTranspose1D is as [NewConvTranspose2D], with a kernel of one axis.
func NewConvTranspose1D(rng *rand.Rand, in, out, size int, opts ...WindowOption) *ConvTranspose1D {
	c := begin("NewConvTranspose1D").newTransposed(rng, in, out, []int{size}, opts)
	w := c.windows[0]
	return &ConvTranspose1D{
		Weight: c.weight, Bias: c.bias,
		Stride: w.stride, Padding: w.padding, OutputPadding: w.outputPadding, Dilation: w.dilation, Groups: c.groups,
	}
}

// Forward maps x [batch, in, length] to [batch, out, the length that [ConvTranspose2D.Forward] gives].
func (c *ConvTranspose1D) Forward(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
	o := beginLayer("ConvTranspose1D", x)
	o.shape("Weight", c.Weight, 3)
	return o.convolveTransposed(x, c.Weight.Get(s), value(s, c.Bias), windowOptions{
		stride: orOnes(c.Stride), padding: []int{c.Padding}, dilation: orOnes(c.Dilation),
		outputPadding: []int{c.OutputPadding}, groups: cmp.Or(c.Groups, 1), transposed: true,
	})
}

// ConvTranspose is [ConvTranspose2D] as a function of tensors, along as many spatial
// axes as the weight has, up to 7. The bias may be nil.
func ConvTranspose(x, weight, bias *tensor.Tensor, opts ...WindowOption) *tensor.Tensor {
	settings := configured(windowOptions{groups: 1, transposed: true}, opts)
	return beginConv("ConvTranspose", x, weight).convolveTransposed(x, weight, bias, settings)
}

func (o op) newTransposed(rng *rand.Rand, in, out int, sizes []int, opts []WindowOption) convLayer {
	settings := configured(windowOptions{groups: 1, transposed: true}, opts)
	c := convLayer{convolution: o.convolution(sizes, settings, nil)}
	o.divides(c.groups, in, out)
	shape := append(ir.Shape{in, out / c.groups}, sizes...)
	bound := 1 / math.Sqrt(float64(shape[1:].Len()))
	if c.weight = o.uniform(rng, bound, shape...); !settings.noBias {
		c.bias = o.uniform(rng, bound, out)
	}
	return c
}

func (o op) convolveTransposed(x, weight, bias *tensor.Tensor, settings windowOptions) *tensor.Tensor {
	kernel := weight.Shape()
	conv := o.convolution(kernel[2:], settings, bias)
	out := kernel[1] * conv.groups
	if o.divides(conv.groups, kernel[0], out); x.Rank() != len(kernel) || x.Dim(1) != kernel[0] {
		o.Failf("the input must be [batch, %d, %s]", kernel[0], conv.axisNames())
	}
	shape := []int{x.Dim(0), out}
	for i, w := range conv.windows {
		size := (x.Dim(2+i)-1)*w.stride - 2*w.padding + w.span() + w.outputPadding
		if x.Dim(2+i) == 0 || size < 1 {
			o.Failf("nothing is left along axis %d; give a larger input, or less padding", 2+i)
		}
		shape = append(shape, size)
	}
	o.Shape(shape)

	weight = weight.Cast(x.DType())
	y := tensor.WithGrad(conv.inputGrad(x, tensor.Full(x.DType(), 0, shape...), weight), func(g, _ *tensor.Tensor, in []*tensor.Tensor) []*tensor.Tensor {
		return []*tensor.Tensor{conv.apply(g, in[1]), conv.weightGrad(in[0], g, in[1])}
	}, x, weight)
	return o.addBias(y, bias, 1)
}
