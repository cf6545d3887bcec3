package resample

import (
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

// taps is the elements that make each point, as [batch, taps, points].
type taps struct {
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
	all := tapsAlong(positions[0], sizes[0], mode, padding)
	for i, size := range sizes[1:] {
		next := tapsAlong(positions[i+1], size, mode, padding)
		all = taps{
			index:  pairs(all.index.MulScalar(float64(size)), next.index, (*tensor.Tensor).Add),
			weight: pairs(all.weight, next.weight, (*tensor.Tensor).Mul),
			inside: pairs(all.inside, next.inside, (*tensor.Tensor).And),
		}
	}
	batch, count, points := all.index.Dim(0), all.index.Dim(1), all.index.Dim(2)
	// The indices are in range, so this goes below the public op, which would check them.
	o := trace.Begin("GridSample", (*trace.Tensor)(x.Flatten(2)), (*trace.Tensor)(all.index.Reshape(batch, 1, count*points)))
	shape := []int{batch, x.Dim(1), count * points}
	o.Shape(shape)
	terms := (*tensor.Tensor)(o.End(o.In[0].Gather(2, o.In[1].Broadcast(shape)))).Reshape(batch, x.Dim(1), count, points)
	if all.inside != nil {
		terms = terms.MaskedFill(all.inside.Not().Unsqueeze(1), 0)
	}
	if mode == Nearest {
		return terms.Squeeze(2)
	}
	return terms.Cast(tensor.Float32).Mul(all.weight.Unsqueeze(1)).Sum(2)
}

// pairs combines each tap of a with each of b.
func pairs(a, b *tensor.Tensor, combine func(a, b *tensor.Tensor) *tensor.Tensor) *tensor.Tensor {
	if a == nil {
		return nil
	}
	return combine(a.Unsqueeze(2), b.Unsqueeze(1)).Reshape(a.Dim(0), a.Dim(1)*b.Dim(1), a.Dim(2))
}

func tapsAlong(position *tensor.Tensor, size int, mode Mode, padding Padding) (t taps) {
	at := position.Clamp(-farthest, farthest).Unsqueeze(1)
	if mode == Nearest {
		t.index = at.Round().Cast(tensor.Int32)
	} else {
		below := at.StopGrad().Floor()
		offsets := tensor.Arange(2 * mode.radius()).AddScalar(float64(1 - mode.radius())).Unsqueeze(1)
		t.index, t.weight = below.Cast(tensor.Int32).Add(offsets), tapWeights(at.Sub(below), mode)
	}
	last := float64(size - 1)
	mirrored := func(period, turn float64) *tensor.Tensor {
		i := t.index.Mod(tensor.Full(tensor.Int32, period))
		return i.Minimum(i.Neg().AddScalar(turn))
	}
	switch {
	case padding == ReflectEdges:
		t.index = mirrored(2*last+2, 2*last+1)
	case padding == ReflectCentres && size > 1:
		t.index = mirrored(2*last, 2*last)
	case padding == Zeros:
		within := t.index.Clamp(0, last)
		t.index, t.inside = within, within.Equal(t.index)
	default:
		t.index = t.index.Clamp(0, last)
	}
	return t
}

// tapWeights returns [batch, taps, points], given how far each point is past an element.
// Each tap's weight is a polynomial in that fraction.
func tapWeights(fraction *tensor.Tensor, mode Mode) *tensor.Tensor {
	const a = SharpCubic
	coefficients := [][]float32{{-1, 1}, {1, 0}} // from the highest power
	if mode == Cubic {
		coefficients = [][]float32{{a, a + 2, -a - 2, -a}, {-2 * a, -a - 3, 2*a + 3, a}, {a, 0, -a, 0}, {0, 1, 0, 0}}
	}
	weights := tensor.From(coefficients[0], -1, 1)
	for _, c := range coefficients[1:] {
		weights = weights.Mul(fraction).Add(tensor.From(c, -1, 1))
	}
	return weights
}
