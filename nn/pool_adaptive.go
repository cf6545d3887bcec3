package nn

import (
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/resample"
	"github.com/reprise/reprise/tensor"
)

// AdaptiveAvgPool gives new sizes to the spatial axes of x [batch, channels, ...]. Where
// n elements become m, result i is the mean of those from ⌊i·n/m⌋ up to ⌈(i+1)·n/m⌉. It is
// also PyTorch's "area" interpolation.
func AdaptiveAvgPool(x *tensor.Tensor, sizes ...int) *tensor.Tensor {
	spaced, ws, repeats := beginLayer("AdaptiveAvgPool", x).adaptive(x, sizes)
	spaced = spaced.Cast(tensor.Float32)
	if slices.Max(sizes) == 1 {
		return spaced.MeanKeep(ws.outer()...).Cast(x.DType())
	}
	along := func(i int, v *tensor.Tensor) *tensor.Tensor {
		return v.Reshape(slices.Repeat(ir.Shape{1}, len(ws)-i).With(0, v.Len())...)
	}
	for i, repeat := range repeats {
		if repeat != nil {
			spaced = spaced.MaskedFill(along(i, repeat), 0)
		}
	}
	y := ws.average(spaced)
	for i, repeat := range repeats {
		if repeat != nil {
			y = y.Div(along(i, repeat.Not().Cast(tensor.Float32).Mean(1)))
		}
	}
	return y.Cast(x.DType())
}

// AdaptiveMaxPool is as [AdaptiveAvgPool], with the largest element of each window.
// Ties and NaNs are as in [MaxPool1D].
func AdaptiveMaxPool(x *tensor.Tensor, sizes ...int) *tensor.Tensor {
	spaced, ws, _ := beginLayer("AdaptiveMaxPool", x).adaptive(x, sizes)
	return ws.largest(spaced)
}

// adaptive turns an adaptive pooling into a plain one. Along an axis that does not divide
// evenly it lays the windows end to end, each filled to one size by repeating its last
// element, and marks those repeats, [windows, size]. For the other axes they are nil.
func (o op) adaptive(x *tensor.Tensor, sizes []int) (spaced *tensor.Tensor, ws windows, repeats []*tensor.Tensor) {
	o.spatialSizes(sizes)
	ws, repeats = make(windows, len(sizes)), make([]*tensor.Tensor, len(sizes))
	if x.Rank() != 2+len(sizes) {
		o.Failf("for the sizes %v, the input must be [batch, channels, %s]", sizes, ws.axisNames())
	}
	for axis, m := range sizes {
		n := x.Dim(2 + axis)
		if n == 0 || m < 1 || m > resample.MaxTaps {
			o.Failf("axis %d cannot be pooled from %d to %d; it must not be empty, and its new size must be from 1 to %d", 2+axis, n, m, resample.MaxTaps)
		}
		size := ceilDiv(m-gcd(n, m)+n, m) // the window that starts furthest into an element
		if ws[axis] = (window{size: size, stride: size, dilation: 1}); n%m == 0 {
			continue
		}
		// In 64 bits, since i·n may not fit in 32.
		i, count := tensor.Arange(m).Cast(tensor.Int64).Unsqueeze(1), tensor.Full(tensor.Int64, float64(m))
		first := i.Scale(float64(n)).FloorDiv(count).Cast(tensor.Int32)
		last := i.AddScalar(1).Scale(float64(n)).AddScalar(-1).FloorDiv(count).Cast(tensor.Int32)
		places := first.Add(tensor.Arange(size))
		x, repeats[axis] = x.Take(2+axis, places.Minimum(last).Reshape(-1)), places.Greater(last)
	}
	return x, ws, repeats
}
