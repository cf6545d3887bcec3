package nn

import (
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/resample"
	"github.com/reprise/reprise/tensor"
)

// SampleOption is a setting of [Resize], [GridSample] or [AffineGrid].
type SampleOption func(*sampleOptions)

type sampleOptions struct {
	mode                             resample.Mode
	padding                          resample.Padding
	alignCorners, antialias, centres bool
}

// Nearest copies one element for each result. The default is to interpolate linearly.
func Nearest() SampleOption { return func(o *sampleOptions) { o.mode = resample.Nearest } }

// NearestExact is as [Nearest], but a [Resize] copies the element under each result's centre, as
// Pillow does. Result i is element ⌊(i + ½) · old / new⌋.
func NearestExact() SampleOption {
	return func(o *sampleOptions) { o.mode, o.centres = resample.Nearest, true }
}

// Cubic interpolates between four elements along each axis, and may overshoot them.
func Cubic() SampleOption { return func(o *sampleOptions) { o.mode = resample.Cubic } }

// AlignCorners puts the ends of an axis at the centres of its first and last elements.
// By default they are at those elements' outer edges.
func AlignCorners() SampleOption { return func(o *sampleOptions) { o.alignCorners = true } }

// Antialias makes a [Resize] that shrinks an axis average over all of it, as Pillow does.
func Antialias() SampleOption { return func(o *sampleOptions) { o.antialias = true } }

// BorderPadding makes [GridSample] find the nearest edge outside its input, and not zeros.
func BorderPadding() SampleOption { return func(o *sampleOptions) { o.padding = resample.Border } }

// ReflectionPadding makes [GridSample] find a mirror image outside its input, and not zeros.
func ReflectionPadding() SampleOption {
	return func(o *sampleOptions) { o.padding = resample.ReflectEdges }
}

// Resize gives new sizes to the last axes of x, as PyTorch's interpolate does, but
// linearly by default. With [Nearest], result i is element ⌊i · old / new⌋, and x may
// be of any type. Otherwise it is computed in float32, and rounded for integers.
// Its "area" mode is [AdaptiveAvgPool].
//
// A new size, times the number of elements that make each result along that axis, is at most 2²⁵.
func Resize(x *tensor.Tensor, sizes []int, opts ...SampleOption) *tensor.Tensor {
	o, how := begin("Resize", x), configured(sampleOptions{}, opts)
	switch {
	case len(sizes) == 0 || len(sizes) > x.Rank():
		o.Failf("there are %d sizes; give one for each of the last axes to resize", len(sizes))
	case how.padding != resample.Zeros:
		o.Failf("BorderPadding and ReflectionPadding are for GridSample")
	case how.mode == resample.Nearest && (how.alignCorners || how.antialias):
		o.Failf("AlignCorners and Antialias are not for Nearest")
	case how.alignCorners && how.antialias:
		o.Failf("Antialias cannot be used with AlignCorners; leave one out")
	case how.mode != resample.Nearest:
		o.Accepts(ir.Add, o.In[0])
	}
	filter := resample.Filter{Mode: how.mode, CubicA: resample.SharpCubic}
	if how.antialias {
		filter.CubicA, filter.ExcludeOutside = resample.CatmullRom, true
	}
	axes := make([]resample.Axis, len(sizes))
	for i, size := range sizes {
		axis := x.Rank() - len(sizes) + i
		from, to := float64(x.Dim(axis)), float64(size)
		axes[i] = resample.Axis{Axis: axis, Size: size, Position: func(i int) float64 {
			switch {
			case how.mode == resample.Nearest && how.centres:
				return (float64(i) + 0.5) * from / to
			case how.mode == resample.Nearest:
				return float64(i) * from / to
			case how.alignCorners:
				return float64(i) * (from - 1) / max(to-1, 1)
			}
			return (float64(i)+0.5)*from/to - 0.5
		}}
		if how.antialias && size > 0 {
			axes[i].Stretch = from / to
		}
	}
	return resample.Resize(x, filter, axes)
}

// GridSample returns x [batch, channels, height, width] at the points of a grid [batch,
// rows, columns, 2], as [batch, channels, rows, columns]. A point is (x, y): the last
// axis comes first, and each runs from −1 to 1. Outside that there are zeros, by default.
// Any other number of spatial axes works likewise. Both x and the grid get gradients.
func GridSample(x, grid *tensor.Tensor, opts ...SampleOption) *tensor.Tensor {
	o, how := begin("GridSample", x, grid), configured(sampleOptions{}, opts)
	if o.Floats(o.In[1]); how.mode != resample.Nearest {
		o.Floats(o.In[0])
	}
	n := x.Rank() - 2
	switch {
	case n < 1 || grid.Rank() != x.Rank() || grid.Dim(0) != x.Dim(0) || grid.Dim(-1) != n:
		o.Failf("the input must be [batch, channels, sizes...], and the grid [batch, as many sizes..., a coordinate for each]")
	case how.antialias:
		o.Failf("Antialias is for Resize")
	case how.alignCorners && how.padding == resample.ReflectEdges:
		how.padding = resample.ReflectCentres
	}
	positions := make([]*tensor.Tensor, n)
	for i := range positions {
		size := float64(x.Dim(2 + i))
		at := grid.Select(-1, n-1-i).Flatten(1).Cast(tensor.Float32).AddScalar(1)
		if how.alignCorners {
			positions[i] = at.Scale((size - 1) / 2)
		} else {
			positions[i] = at.Scale(size / 2).AddScalar(-0.5)
		}
	}
	y := resample.Points(x, positions, how.mode, how.padding)
	return y.Reshape(slices.Concat(x.Shape()[:2], grid.Shape()[1:n+1])...).Cast(x.DType())
}

// AffineGrid returns a grid for [GridSample] with some spatial sizes, such as a height and
// a width. It maps each point (x, y, 1) of the result by a matrix of theta [batch, 2, 3],
// or likewise in three dimensions. Its only option is [AlignCorners].
func AffineGrid(theta *tensor.Tensor, sizes []int, opts ...SampleOption) *tensor.Tensor {
	o, how := beginLayer("AffineGrid", theta), configured(sampleOptions{}, opts)
	n := len(sizes)
	switch {
	case n == 0 || theta.Rank() != 3 || theta.Dim(1) != n || theta.Dim(2) != n+1:
		o.Failf("for %d spatial sizes, theta must be [batch, %[1]d, %d]", n, n+1)
	case how != sampleOptions{alignCorners: how.alignCorners}:
		o.Failf("its only option is AlignCorners; give the others to GridSample")
	}
	o.Shape(slices.Concat([]int{theta.Dim(0)}, sizes, []int{n}))
	ones := slices.Repeat(ir.Shape{1}, n+2)
	column := func(i int) *tensor.Tensor {
		return theta.Select(2, i).Cast(tensor.Float32).Reshape(ones.With(0, theta.Dim(0)).With(n+1, n)...)
	}
	grid := column(n)
	for i, size := range sizes {
		span := size
		if how.alignCorners {
			span = size - 1
		}
		at := tensor.Arange(size).Cast(tensor.Float32).Scale(2).AddScalar(float64(1 - size)).DivScalar(float64(max(span, 1)))
		grid = grid.Add(column(n - 1 - i).Mul(at.Reshape(ones.With(1+i, size)...)))
	}
	return grid.Cast(theta.DType())
}
