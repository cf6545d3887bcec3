package nn

import (
	"math"

	"github.com/reprise/reprise/internal/ir"
	"github.com/reprise/reprise/tensor"
)

// MaxPool1D returns the largest element of each window of x [batch, channels,
// length]. Of elements that tie, the first gets the gradient.
func MaxPool1D(x *tensor.Tensor, size int, opts ...WindowOption) *tensor.Tensor {
	return pooling("MaxPool1D", x, []int{size}, opts).largest(x)
}

// MaxPool2D is as [MaxPool1D], for x [batch, channels, height, width].
func MaxPool2D(x *tensor.Tensor, height, width int, opts ...WindowOption) *tensor.Tensor {
	return pooling("MaxPool2D", x, []int{height, width}, opts).largest(x)
}

// AvgPool1D returns the mean of each window of x [batch, channels, length].
// Padding counts as zeros.
func AvgPool1D(x *tensor.Tensor, size int, opts ...WindowOption) *tensor.Tensor {
	return pooling("AvgPool1D", x, []int{size}, opts).average(x)
}

// AvgPool2D is as [AvgPool1D], for x [batch, channels, height, width].
func AvgPool2D(x *tensor.Tensor, height, width int, opts ...WindowOption) *tensor.Tensor {
	return pooling("AvgPool2D", x, []int{height, width}, opts).average(x)
}

// pooling checks a pooling's arguments, and returns its windows.
func pooling(name string, x *tensor.Tensor, sizes []int, opts []WindowOption) windows {
	o := beginLayer(name, x)
	settings := configured(windowOptions{stride: sizes, groups: 1}, opts)
	if settings.groups != 1 {
		o.Failf("Groups is for convolutions; a pooling keeps every channel apart")
	}
	ws := o.windows(sizes, settings)
	o.fit(x, ws)
	for _, w := range ws {
		if w.padding > w.size/2 {
			o.Failf("the padding is %d; it may be at most half of the window's size, %d", w.padding, w.size)
		}
	}
	return ws
}

func (ws windows) average(x *tensor.Tensor) *tensor.Tensor {
	return ws.unfold(x, 0).Mean(ws.inner()...)
}

func (ws windows) largest(x *tensor.Tensor) *tensor.Tensor {
	inner, patches := ws.inner(), ws.unfold(x, math.Inf(-1))
	rule := func(g, top *tensor.Tensor, in []*tensor.Tensor) []*tensor.Tensor {
		patches := in[0]
		sizes := ir.Shape(patches.Shape()[inner[0]:])
		place := tensor.Arange(sizes.Len()).Reshape(sizes...)
		first := tensor.Where(patches.Less(top), tensor.Scalar(sizes.Len()), place).MinKeep(inner...)
		return []*tensor.Tensor{tensor.Where(place.Equal(first), g, tensor.FullLike(patches, 0))}
	}
	return tensor.WithGrad(patches.MaxKeep(inner...), rule, patches).Squeeze(inner...)
}
