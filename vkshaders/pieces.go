package vkshaders

import (
	"iter"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
)

// pieces halves a kernel until no access reaches further than one binding does,
// or until that no longer helps: K cannot be halved, nor can a dynamic
// index. What is still too large is bound as several windows.
func (l *lowering) pieces(k *kernel.Kernel) []*kernel.Kernel {
	dim := l.dimToCut(k)
	if dim < 0 {
		return []*kernel.Kernel{k}
	}
	size := k.Dims[dim].Size
	half := size / 2
	if half >= 4 {
		half = roundUp(half, 4)
	}
	return append(l.pieces(slice(k, dim, 0, half)), l.pieces(slice(k, dim, half, size))...)
}

// dimToCut returns the dimension that most spreads an access which is too
// wide, or −1.
func (l *lowering) dimToCut(k *kernel.Kernel) int {
	for a, dt := range accesses(k) {
		if l.regions[a.Operand].bytes <= l.MaxStorageRange {
			continue
		}
		if lo, hi := l.reach(k, a, dt); hi-lo <= l.MaxStorageRange {
			continue
		}
		dim, widest := -1, abs(a.Dynamic.Stride)*a.Dynamic.Limit
		for i, stride := range a.Index.Strides {
			if spread := abs(stride) * (k.Dims[i].Size - 1); spread > widest {
				dim, widest = i, spread
			}
		}
		if dim >= 0 && k.Dims[dim].Role != kernel.K {
			return dim
		}
	}
	return -1
}

// accesses yields each load and store, with the type of its elements.
func accesses(k *kernel.Kernel) iter.Seq2[*kernel.Access, ir.DType] {
	return func(yield func(*kernel.Access, ir.DType) bool) {
		for i := range k.Values {
			if v := &k.Values[i]; v.Op == ir.Load && !yield(&v.Access, v.DType) {
				return
			}
		}
		for i := range k.Stores {
			if s := &k.Stores[i]; !yield(&s.Access, k.Values[s.Value].DType) {
				return
			}
		}
	}
}

// reach returns the bytes of its region that a binding must cover for an
// access. It has at least four elements, which a load that is out of bounds
// reads in vain.
func (l *lowering) reach(k *kernel.Kernel, a *kernel.Access, dt ir.DType) (lo, hi int) {
	size, align := roundUp(l.regions[a.Operand].bytes, 4), alignment(l.Traits)
	lo, hi = k.Range(a.Index)
	moved := a.Dynamic.Stride * max(a.Dynamic.Limit-1, 0)
	lo, hi = (lo+min(moved, 0))*dt.Size(), (hi+max(moved, 0)+1)*dt.Size()
	lo = max(min(lo, size-16), 0) / align * align
	return lo, min(roundUp(max(hi, lo+16), 16), size)
}

// slice returns k restricted to the coordinates from start to before end along
// one dimension.
func slice(k *kernel.Kernel, dim, start, end int) *kernel.Kernel {
	s := derive(k, k.Kind)
	s.Stores, s.Descending, s.Half, s.Integer = slices.Clone(k.Stores), k.Descending, k.Half, k.Integer
	s.Dims[dim].Size = end - start
	rewrite(s, func(a kernel.Affine) kernel.Affine {
		a.Offset += start * a.Strides[dim]
		return a
	})
	return s
}

func abs(n int) int { return max(n, -n) }
