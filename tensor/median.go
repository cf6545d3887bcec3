package tensor

import (
	"slices"

	"github.com/reprise/reprise/graph/ir"
)

// Median returns the middle element along axes: the lower of the two if their number
// is even, and NaN if any is. Its gradient goes to that one element.
func (t *Tensor) Median(axes ...int) *Tensor { return t.median("Median", axes).dropping(axes) }

// MedianKeep is Median, keeping the axes.
func (t *Tensor) MedianKeep(axes ...int) *Tensor { return t.median("MedianKeep", axes) }

func (t *Tensor) median(name string, axes []int) *Tensor {
	o := begin(name, t)
	o.Accepts(ir.ArgSort, o.x)
	axes, n := o.axes(axes), int(t.reduced(name, axes))
	if n == 0 {
		o.Failf("there are no elements along the axes, so they have no median")
	}
	kept, others := t.Shape(), slices.DeleteFunc(ir.Axes(t.Rank()), func(axis int) bool { return slices.Contains(axes, axis) })
	for _, axis := range axes {
		kept[axis] = 1
	}
	rows := t.Permute(append(others, axes...)...).Reshape(t.Len()/n, n)
	order := rows.ArgSort(1, false)
	middle, last := order.Slice(1, (n-1)/2, (n+1)/2), order.Slice(1, n-1, n) // NaNs are sorted last
	return rows.Gather(1, Where(rows.Gather(1, last).IsNaN(), last, middle)).Reshape(kept...)
}
