package nn

import (
	"math"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/resample"
	"github.com/reprise/reprise/tensor"
)

// MaxPool1D returns the largest element of each window of x [batch, channels,
// length]. Of elements that tie, the first gets the gradient. A NaN counts as
// the largest, and of several the last gets it.
func MaxPool1D(x *tensor.Tensor, size int, opts ...WindowOption) *tensor.Tensor {
	return maxPool("MaxPool1D", x, []int{size}, opts)
}

// MaxPool2D is as [MaxPool1D], for x [batch, channels, height, width].
func MaxPool2D(x *tensor.Tensor, height, width int, opts ...WindowOption) *tensor.Tensor {
	return maxPool("MaxPool2D", x, []int{height, width}, opts)
}

// MaxPool is as [MaxPool1D], with a window's size for each of up to 7 spatial axes.
func MaxPool(x *tensor.Tensor, sizes []int, opts ...WindowOption) *tensor.Tensor {
	return maxPool("MaxPool", x, sizes, opts)
}

// AvgPool1D returns the mean of each window of x [batch, channels, length].
// Padding counts as zeros, unless [ExcludePadding] is given.
func AvgPool1D(x *tensor.Tensor, size int, opts ...WindowOption) *tensor.Tensor {
	return avgPool("AvgPool1D", x, []int{size}, opts)
}

// AvgPool2D is as [AvgPool1D], for x [batch, channels, height, width].
func AvgPool2D(x *tensor.Tensor, height, width int, opts ...WindowOption) *tensor.Tensor {
	return avgPool("AvgPool2D", x, []int{height, width}, opts)
}

// AvgPool is as [AvgPool1D], with a window's size for each of up to 7 spatial axes.
func AvgPool(x *tensor.Tensor, sizes []int, opts ...WindowOption) *tensor.Tensor {
	return avgPool("AvgPool", x, sizes, opts)
}

func maxPool(name string, x *tensor.Tensor, sizes []int, opts []WindowOption) *tensor.Tensor {
	o := beginLayer(name, x)
	ws, settings := o.pooling(x, sizes, opts)
	if settings.excludePadding {
		o.Failf("ExcludePadding is for an average; a maximum never chooses padding")
	}
	return ws.largest(x)
}

func avgPool(name string, x *tensor.Tensor, sizes []int, opts []WindowOption) *tensor.Tensor {
	ws, settings := beginLayer(name, x).pooling(x, sizes, opts)
	y := ws.average(x.Cast(tensor.Float32))
	for i, w := range ws {
		y = w.general().Recount(y, 2+i, x.Dim(2+i), w.overhang, !settings.excludePadding)
	}
	return y.Cast(x.DType())
}

// pooling checks a pooling's arguments, and returns its windows.
func (o op) pooling(x *tensor.Tensor, sizes []int, opts []WindowOption) (windows, windowOptions) {
	settings := configured(windowOptions{stride: sizes, groups: 1}, opts)
	switch o.spatialSizes(sizes); {
	case settings.groups != 1:
		o.Failf("Groups is for convolutions; a pooling keeps every channel apart")
	case settings.noBias || settings.padMode != PadZeros:
		o.Failf("NoBias and PaddingMode are for convolutions")
	}
	ws := o.windows(sizes, settings)
	for i, w := range ws {
		if w.padding > w.size/2 {
			o.Failf("the padding is %d; it may be at most half of the window's size, %d", w.padding, w.size)
		}
		if settings.ceil && 2+i < x.Rank() {
			ws[i].overhang = max(w.general().Overhang(x.Dim(2+i)), 0)
		}
	}
	o.fit(x, ws)
	return ws, settings
}

func (o op) spatialSizes(sizes []int) {
	if len(sizes) == 0 || len(sizes) > maxSpatialAxes {
		o.Failf("there are %d sizes; give one for each of 1 to %d spatial axes", len(sizes), maxSpatialAxes)
	}
}

func (w window) general() resample.Window {
	return resample.Window{Size: w.size, Stride: w.stride, Dilation: w.dilation, Before: w.padding, After: w.padding}
}

func (ws windows) average(x *tensor.Tensor) *tensor.Tensor {
	if ws.small() {
		return ws.averageOfTaps(x)
	}
	return ws.unfold(withStoredGrad(x), 0).Mean(ws.inner()...)
}

func (ws windows) largest(x *tensor.Tensor) *tensor.Tensor {
	if ws.small() {
		return ws.largestOfTaps(x)
	}
	inner, patches := ws.inner(), ws.unfold(withStoredGrad(x), math.Inf(-1))
	sizes := ir.Shape(patches.Shape()[inner[0]:])
	places := func() *tensor.Tensor { return tensor.Arange(sizes.Len()).Reshape(sizes...) }
	top := patches.MaxKeep(inner...)
	// The gradient needs only the place of each maximum, and not x.
	chosen := patches.Equal(top)
	if ws.padded() { // which ties with −Inf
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
