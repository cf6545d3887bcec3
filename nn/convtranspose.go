package nn

import (
	"cmp"
	"math"
	"math/rand/v2"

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
	o, settings := begin("NewConvTranspose2D"), configured(windowOptions{groups: 1, transposed: true}, opts)
	layer := &ConvTranspose2D{Groups: settings.groups}
	for i, w := range o.windows([]int{height, width}, settings) {
		layer.Stride[i], layer.Padding[i], layer.OutputPadding[i], layer.Dilation[i] = w.stride, w.padding, w.outputPadding, w.dilation
	}
	o.divides(layer.Groups, in, out)
	bound := 1 / math.Sqrt(float64(out/layer.Groups*height*width))
	layer.Weight, layer.Bias = o.uniform(rng, bound, in, out/layer.Groups, height, width), o.uniform(rng, bound, out)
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

// ConvTranspose is [ConvTranspose2D] as a function of tensors, along as many spatial
// axes as the weight has, up to 7. The bias may be nil.
func ConvTranspose(x, weight, bias *tensor.Tensor, opts ...WindowOption) *tensor.Tensor {
	settings := configured(windowOptions{groups: 1, transposed: true}, opts)
	return beginConv("ConvTranspose", x, weight).convolveTransposed(x, weight, bias, settings)
}

func (o op) convolveTransposed(x, weight, bias *tensor.Tensor, settings windowOptions) *tensor.Tensor {
	kernel := weight.Shape()
	conv := convolution{o.windows(kernel[2:], settings), settings.groups}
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
