package resample

import (
	"math"
	"slices"

	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/tensor"
)

// Padding is what lies past the ends of an axis.
type Padding int

// The paddings.
const (
	Zeros          Padding = iota
	Border                 // the end elements, repeated
	ReflectEdges           // a mirror at the outer edge of each end element
	ReflectCentres         // a mirror at its centre
)

// farthest bounds positions, so that those of their taps fit an int32.
const farthest = 1 << 30

// unrolledPoints is the fewest points for which taps are added one by one. That runs faster than a reduction, and compiles slower.
const unrolledPoints = 256

// A tap is one of the elements that make each point, as [batch, 1, points], or a stack of such along the middle axis.
type tap struct {
	index  *tensor.Tensor // int32, into the spatial axes as one
	weight *tensor.Tensor // float32; nil if all are 1
	inside *tensor.Tensor // whether it is an element, and not a zero of the padding; nil if all are
}

// Points returns x [batch, channels, sizes...] at some points, as [batch, channels, points]:
// float32, or x's type for Nearest. Each spatial axis has its float32 positions, [batch, points].
func Points(x *tensor.Tensor, positions []*tensor.Tensor, mode Mode, padding Padding) *tensor.Tensor {
	sizes := x.Shape()[2:]
	if slices.Contains(sizes, 0) {
		trace.Begin("GridSample", (*trace.Tensor)(x)).Failf("a spatial axis is empty, so there is nothing to sample")
	}
	along := func(axis int) []tap {
		taps := tapsAlong(positions[axis], sizes[axis], mode, padding)
		if math.Pow(float64(len(taps)), float64(len(sizes))) > unrolledTaps || positions[0].Dim(1) < unrolledPoints {
			return []tap{stacked(taps)}
		}
		return taps
	}
	taps := along(0)
	for i, size := range sizes[1:] {
		taps = pairs(taps, along(i+1), size)
	}
	sum := taps[0].term(x)
	for _, t := range taps[1:] {
		sum = sum.Add(t.term(x))
	}
	if mode == Nearest {
		return sum.Squeeze(2)
	}
	return sum.Sum(2)
}

// term returns t's elements of x times their weights, as [batch, channels, the size of the stack, points].
func (t tap) term(x *tensor.Tensor) *tensor.Tensor {
	batch, count, points := t.index.Dim(0), t.index.Dim(1), t.index.Dim(2)
	// The indices are in range, so this goes below the public op, which would check them.
	o := trace.Begin("GridSample", (*trace.Tensor)(x.Flatten(2)), (*trace.Tensor)(t.index.Reshape(batch, 1, count*points)))
	shape := []int{batch, x.Dim(1), count * points}
	o.Shape(shape)
	y := (*tensor.Tensor)(o.End(o.In[0].Gather(2, o.In[1].Broadcast(shape)))).Reshape(batch, x.Dim(1), count, points)
	if t.inside != nil {
		y = tensor.Where(t.inside.Unsqueeze(1), y, tensor.FullLike(y, 0))
	}
	if t.weight == nil {
		return y
	}
	return y.Cast(tensor.Float32).Mul(t.weight.Unsqueeze(1))
}

// pairs combines each tap of some axes with each of the next, which has a size.
func pairs(taps, next []tap, size int) (all []tap) {
	for _, a := range taps {
		for _, b := range next {
			all = append(all, tap{
				index:  outer(a.index.MulScalar(float64(size)), b.index, (*tensor.Tensor).Add),
				weight: outer(a.weight, b.weight, (*tensor.Tensor).Mul),
				inside: outer(a.inside, b.inside, (*tensor.Tensor).And),
			})
		}
	}
	return all
}

// outer combines each of one stack with each of another.
func outer(a, b *tensor.Tensor, combine func(a, b *tensor.Tensor) *tensor.Tensor) *tensor.Tensor {
	if a == nil {
		return nil
	}
	return combine(a.Unsqueeze(2), b.Unsqueeze(1)).Reshape(a.Dim(0), a.Dim(1)*b.Dim(1), a.Dim(2))
}

// stacked joins taps into one.
func stacked(taps []tap) tap {
	join := func(part func(tap) *tensor.Tensor) *tensor.Tensor {
		if part(taps[0]) == nil {
			return nil
		}
		parts := make([]*tensor.Tensor, len(taps))
		for i, t := range taps {
			parts[i] = part(t)
		}
		return tensor.Concat(1, parts...)
	}
	return tap{
		index:  join(func(t tap) *tensor.Tensor { return t.index }),
		weight: join(func(t tap) *tensor.Tensor { return t.weight }),
		inside: join(func(t tap) *tensor.Tensor { return t.inside }),
	}
}

func tapsAlong(position *tensor.Tensor, size int, mode Mode, padding Padding) (taps []tap) {
	at := position.Clamp(-farthest, farthest).Unsqueeze(1)
	if mode == Nearest {
		return []tap{padding.tap(at.Round().Cast(tensor.Int32), nil, size)}
	}
	below := at.StopGrad().Floor()
	for i, weight := range tapWeights(at.Sub(below), mode) {
		taps = append(taps, padding.tap(below.Cast(tensor.Int32).AddScalar(float64(i+1-mode.radius())), weight, size))
	}
	return taps
}

// tap returns that for an index which may lie past the ends of an axis.
func (p Padding) tap(index, weight *tensor.Tensor, size int) tap {
	t, last := tap{weight: weight}, float64(size-1)
	mirrored := func(period, turn float64) *tensor.Tensor {
		i := index.Mod(tensor.Full(tensor.Int32, period))
		return i.Minimum(i.Neg().AddScalar(turn))
	}
	switch {
	case p == ReflectEdges:
		t.index = mirrored(2*last+2, 2*last+1)
	case p == ReflectCentres && size > 1:
		t.index = mirrored(2*last, 2*last)
	default:
		t.index = index.Clamp(0, last)
	}
	if p == Zeros {
		t.inside = t.index.Equal(index)
	}
	return t
}

// tapWeights returns that of each tap, given how far each point is past an element.
func tapWeights(fraction *tensor.Tensor, mode Mode) []*tensor.Tensor {
	const a = SharpCubic
	rest := tensor.Scalar[float32](1).Sub(fraction)
	if mode == Linear {
		return []*tensor.Tensor{rest, fraction}
	}
	near := func(d *tensor.Tensor) *tensor.Tensor {
		return d.Scale(a + 2).AddScalar(-a - 3).Mul(d.Square()).AddScalar(1)
	}
	both := fraction.Mul(rest).Scale(a)
	return []*tensor.Tensor{both.Mul(rest), near(fraction), near(rest), both.Mul(fraction)}
}
