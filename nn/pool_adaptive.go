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
	ws := beginLayer("AdaptiveAvgPool", x).adaptive(x, sizes)
	y := x.Cast(tensor.Float32)
	if slices.Max(sizes) == 1 {
		return y.MeanKeep(ws.outer()...).Cast(x.DType())
	}
	// A mean may be taken one axis at a time. The last is the slowest, and by then has least to do.
	for i, m := range sizes {
		if axis := 2 + i; x.Dim(axis)%m != 0 {
			places, repeats := unevenWindows(x.Dim(axis), m, ws[i].size)
			repeats = repeats.Transpose(0, 1).Reshape(slices.Repeat(ir.Shape{1}, 1+len(sizes)-i).With(0, ws[i].size).With(1, m)...)
			sums := y.Take(axis, places.Transpose(0, 1)).MaskedFill(repeats, 0).Sum(axis)
			y, ws[i] = sums.Div(repeats.Not().Cast(tensor.Float32).Sum(0)), window{size: 1, stride: 1, dilation: 1}
		}
	}
	return ws.average(y).Cast(x.DType())
}

// AdaptiveMaxPool is as [AdaptiveAvgPool], with the largest element of each window.
// Ties and NaNs are as in [MaxPool1D].
func AdaptiveMaxPool(x *tensor.Tensor, sizes ...int) *tensor.Tensor {
	ws := beginLayer("AdaptiveMaxPool", x).adaptive(x, sizes)
	if slices.EqualFunc(x.Shape()[2:], sizes, func(n, m int) bool { return n%m == 0 }) {
		return ws.largest(x)
	}
	// The maximum is taken one axis at a time, and so is the least rank among the elements that
	// attain it. A rank is an element's place in its channel or, for a NaN, −1 less that.
	mirrored := func(place *tensor.Tensor) *tensor.Tensor { return place.Neg().AddScalar(-1) }
	shape := ir.Shape(x.Shape())
	count := shape[2:].Len()
	top, rank := x, tensor.Arange(count).Reshape(shape.With(0, 1).With(1, 1)...)
	for i, m := range sizes {
		places, _ := unevenWindows(shape[2+i], m, ws[i].size)
		// An inner axis has short rows, so it is moved to the front. By then there is less to move.
		axis := 2
		if i > 0 {
			axis, top, rank = 0, stored(moved(stored(top), 2+i, 0)), stored(moved(stored(rank), 2+i, 0))
		}
		// Whole rows are copied faster than a reduction looks up their elements.
		unfold := func(t *tensor.Tensor) *tensor.Tensor {
			return stored(moved(t.Take(axis, places.Transpose(0, 1)), axis, 0))
		}
		taps, ranks := unfold(top), unfold(rank)
		if i == 0 {
			ranks = tensor.Where(taps.Equal(taps), ranks, unfold(mirrored(rank))) //nolint:gocritic // false for NaN
		}
		top = taps.Max(0)
		top, rank = moved(top, axis, 2+i), moved(ranks.MaskedFill(taps.Less(top), float64(count)).Min(0), axis, 2+i)
	}
	return tensor.WithGrad(top, func(g, _ *tensor.Tensor, in []*tensor.Tensor) []*tensor.Tensor {
		o := begin("Grad", g.Flatten(2), in[1].Flatten(2))
		zeros := ir.NewConst(o.In[0].DType, ir.Shape{shape[0], shape[1], count}, 0)
		return []*tensor.Tensor{o.end(zeros.ScatterAdd(2, o.In[1], o.In[0]).Reshape(shape...)), nil}
	}, x, rank.Maximum(mirrored(rank)))
}

// moved returns x with one axis in another place, and the others in their order.
func moved(x *tensor.Tensor, from, to int) *tensor.Tensor {
	return x.Permute(slices.Insert(slices.Delete(ir.Axes(x.Rank()), from, from+1), to, from)...)
}

// adaptive returns the plain pooling that an adaptive one is, once the windows along each
// axis that does not divide evenly have been laid end to end.
func (o op) adaptive(x *tensor.Tensor, sizes []int) windows {
	o.spatialSizes(sizes)
	ws := make(windows, len(sizes))
	if x.Rank() != 2+len(sizes) {
		o.Failf("for the sizes %v, the input must be [batch, channels, %s]", sizes, ws.axisNames())
	}
	for axis, m := range sizes {
		n := x.Dim(2 + axis)
		if n == 0 || m < 1 || m > resample.MaxTaps {
			o.Failf("axis %d cannot be pooled from %d to %d; it must not be empty, and its new size must be from 1 to %d", 2+axis, n, m, resample.MaxTaps)
		}
		size := ceilDiv(m-gcd(n, m)+n, m) // the window that starts furthest into an element
		ws[axis] = window{size: size, stride: size, dilation: 1}
	}
	return ws
}

// unevenWindows returns the places of m windows over n elements, [m, size]. Each is filled
// to that size by repeating its last element, and those repeats are marked.
func unevenWindows(n, m, size int) (places, repeats *tensor.Tensor) {
	// In 64 bits, since i·n may not fit in 32.
	i, count := tensor.Arange(m).Cast(tensor.Int64).Unsqueeze(1), tensor.Full(tensor.Int64, float64(m))
	first := i.Scale(float64(n)).Div(count).Cast(tensor.Int32)
	last := i.AddScalar(1).Scale(float64(n)).AddScalar(-1).Div(count).Cast(tensor.Int32)
	places = first.Add(tensor.Arange(size))
	return places.Minimum(last), places.Greater(last)
}
