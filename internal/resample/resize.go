package resample

import (
	"math"
	"slices"

	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/tensor"
)

const (
	// MaxTaps is the most weights that the table of one axis may hold: the new size,
	// times the elements that make each result.
	MaxTaps = 1 << 25

	// unrolledTaps is the most taps that are added one by one, and not by a reduction.
	unrolledTaps = 4
)

// Axis is how one axis is resized.
type Axis struct {
	Axis, Size int

	// Position returns where element i of the result lies in the input. For
	// Nearest it is rounded down.
	Position func(i int) float64

	// Stretch widens the filter, to antialias, if it is over 1.
	Stretch float64
}

// Resize resamples x along some axes, one after another. Nearest takes any type.
// The other modes compute in float32, and round the results of integers.
func Resize(x *tensor.Tensor, f Filter, axes []Axis) *tensor.Tensor {
	o := trace.Begin("Resize", (*trace.Tensor)(x))
	shape := x.Shape()
	for _, a := range axes {
		if shape[a.Axis] = a.Size; a.Size > 0 && x.Dim(a.Axis) == 0 {
			o.Failf("axis %d is empty, so it cannot be resized to %d", a.Axis, a.Size)
		}
		if float64(a.Size)*f.taps(a) > MaxTaps {
			o.Failf("resizing axis %d to %d takes over %d weights, which is the limit; work in parts", a.Axis, a.Size, MaxTaps)
		}
	}
	if o.Shape(shape); slices.Contains(shape, 0) {
		return tensor.Full(x.DType(), 0, shape...)
	}
	y := x
	if f.Mode != Nearest {
		y = x.Cast(tensor.Float32)
	}
	for _, a := range inOrder(x, axes) {
		y = f.along(y, a)
	}
	if f.Mode != Nearest && !x.DType().IsFloat() {
		y = y.Round()
	}
	return y.Cast(x.DType())
}

// inOrder puts the axes that shrink first, from the outermost, and the others from the
// innermost. So the last axis, whose loads are not contiguous, has the least to do.
func inOrder(x *tensor.Tensor, axes []Axis) []Axis {
	turn := func(a Axis) int {
		if a.Size < x.Dim(a.Axis) {
			return a.Axis
		}
		return 2*x.Rank() - a.Axis
	}
	return slices.SortedFunc(slices.Values(axes), func(a, b Axis) int { return turn(a) - turn(b) })
}

// taps returns how many elements make each result.
func (f Filter) taps(a Axis) float64 {
	if f.Mode == Nearest {
		return 1
	}
	return math.Ceil(2 * float64(f.Mode.radius()) * max(a.Stretch, 1))
}

func (f Filter) along(x *tensor.Tensor, a Axis) *tensor.Tensor {
	indices, weights := f.table(a, x.Dim(a.Axis))
	taps := len(indices) / a.Size
	if weights == nil {
		return pick(x, a.Axis, indices)
	}
	line := append([]int{a.Size}, slices.Repeat([]int{1}, x.Rank()-1-a.Axis)...)
	if taps > unrolledTaps {
		w := tensor.From(weights, append([]int{taps}, line...)...)
		return x.Take(a.Axis, tensor.From(indices, taps, a.Size)).Mul(w).Sum(a.Axis)
	}
	term := func(k int) *tensor.Tensor {
		from, to := k*a.Size, (k+1)*a.Size
		return x.Take(a.Axis, tensor.From(indices[from:to])).Mul(tensor.From(weights[from:to], line...))
	}
	sum := term(0)
	for k := 1; k < taps; k++ {
		sum = sum.Add(term(k))
	}
	return sum
}

// table returns the elements that make each result, and their weights, both as
// [taps, size]. If every result is a copy of one element, there are no weights.
func (f Filter) table(a Axis, n int) (indices []int32, weights []float32) {
	within := func(at float64) int32 {
		if !(at > 0) {
			return 0
		}
		return int32(min(at, float64(n-1)))
	}
	stretch, copies := max(a.Stretch, 1), true
	for i := 0; i < a.Size && copies && f.Mode != Nearest; i++ {
		at := a.Position(i)
		copies = stretch == 1 && at == math.Floor(at)
	}
	if copies {
		indices = make([]int32, a.Size)
		for i := range indices {
			indices[i] = within(a.Position(i))
		}
		return indices, nil
	}
	row := make([]float64, int(f.taps(a)))
	indices, weights = make([]int32, len(row)*a.Size), make([]float32, len(row)*a.Size)
	for i := range a.Size {
		at, total := a.Position(i), 0.0
		first := math.Floor(at-float64(f.Mode.radius())*stretch) + 1
		for k := range row {
			j := first + float64(k)
			indices[k*a.Size+i], row[k] = within(j), f.weight((j-at)/stretch)
			if f.ExcludeOutside && (j < 0 || j >= float64(n)) {
				row[k] = 0
			}
			total += row[k]
		}
		for k, w := range row {
			if total != 0 {
				weights[k*a.Size+i] = float32(w / total)
			}
		}
	}
	return indices, weights
}

// pick is Take, unless the indices would change nothing.
func pick(x *tensor.Tensor, axis int, indices []int32) *tensor.Tensor {
	same := len(indices) == x.Dim(axis)
	for i := 0; i < len(indices) && same; i++ {
		same = int(indices[i]) == i
	}
	if same {
		return x
	}
	return x.Take(axis, tensor.From(indices))
}
