package nn

import (
	"math"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/tensor"
)

// MaxPool1D returns the largest element of each window of x [batch, channels,
// length]. Of elements that tie, the first gets the gradient. A NaN counts as
// the largest, and of several the last gets it.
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
	return ws.unfold(withStoredGrad(x), 0).Mean(ws.inner()...)
}

func (ws windows) largest(x *tensor.Tensor) *tensor.Tensor {
	inner, patches := ws.inner(), ws.unfold(withStoredGrad(x), math.Inf(-1))
	sizes := ir.Shape(patches.Shape()[inner[0]:])
	places := func() *tensor.Tensor { return tensor.Arange(sizes.Len()).Reshape(sizes...) }
	top := patches.MaxKeep(inner...)
	// The gradient needs only the place of each maximum, and not x.
	chosen := patches.Equal(top)
	if slices.ContainsFunc(ws, func(w window) bool { return w.padding > 0 }) { // which ties with −Inf
		chosen = chosen.And(ws.unfold(tensor.Full(tensor.Bool, 1, x.Shape()...), 0))
	}
	// The least rank is the first maximum's place or, if negative, −1 less the last NaN's.
	mirrored := func(place *tensor.Tensor) *tensor.Tensor { return place.Neg().AddScalar(-1) }
	rank := tensor.Where(chosen, places(), tensor.Where(patches.IsNaN(), mirrored(places()), tensor.Scalar(sizes.Len()))).MinKeep(inner...)
	place := rank.Maximum(mirrored(rank))
	rule := func(g, _ *tensor.Tensor, in []*tensor.Tensor) []*tensor.Tensor {
		return []*tensor.Tensor{tensor.Where(places().Equal(in[1]), g, tensor.FullLike(g, 0)), nil}
	}
	return tensor.WithGrad(top, rule, patches, place).Squeeze(inner...)
}

// withStoredGrad returns x, with a gradient that is [stored]. A pooling's goes
// window by window, and would hand such short loops on to the layers before it.
func withStoredGrad(x *tensor.Tensor) *tensor.Tensor {
	return tensor.WithGrad(x, func(g, _ *tensor.Tensor, _ []*tensor.Tensor) []*tensor.Tensor {
		return []*tensor.Tensor{stored(g)}
	}, x)
}
