package kernels

import (
	"slices"

	"github.com/reprise/reprise/backend/cpu/internal/tile"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
)

// minPiece is the fewest points for which a program of their own is compiled.
const minPiece = 2 * tilePoints

// splitAtBounds splits a Map into boxes at the places where a bound starts or stops
// holding. Within each the bound is a constant, so a concatenation or a padding
// becomes plain copies, and a side that is not chosen is not computed.
func splitAtBounds(k *kernel.Kernel) []*kernel.Kernel {
	points := tile.Extent(k, dimsOf(k, kernel.Row))
	for i := range k.Values {
		for _, b := range k.Values[i].Bounds {
			d, places := edges(k, b)
			for _, at := range places {
				size := k.Dims[d].Size
				shorter := min(at, size-at)
				// Where two phases are interleaved, each is better stored by itself, with a stride.
				phase := size == 2 && d > 0 && k.Dims[d-1].Size >= shortRow
				thin := points/size*shorter < minPiece || d == len(k.Dims)-1 && shorter < shortRow && !phase
				// A thin border is worth a program too, if that spares a large interior its tests.
				border := len(k.Values) > 1 && points >= 4*minPiece && size-shorter >= max(shortRow, 4*shorter)
				if shorter <= 0 || thin && !border {
					continue
				}
				return append(splitAtBounds(restrict(k, d, 0, at)), splitAtBounds(restrict(k, d, at, size))...)
			}
		}
	}
	return []*kernel.Kernel{k}
}

// edges returns the dimension along which b moves fastest, and about where on it
// b starts and stops holding. There are no such places if the other dimensions
// together move b by as much as a step along that one.
func edges(k *kernel.Kernel, b kernel.Bound) (dim int, at []int) {
	stride, others := 0, 0
	for d, s := range b.Index.Strides {
		others += max(s, -s) * (k.Dims[d].Size - 1)
		if max(s, -s) > max(stride, -stride) {
			dim, stride = d, s
		}
	}
	step := max(stride, -stride)
	if others -= step * (k.Dims[dim].Size - 1); others >= step {
		return 0, nil
	}
	start := b.Index.Offset
	if stride < 0 {
		start = b.Limit - 1 - start
	}
	return dim, []int{ceil(-start, step), ceil(b.Limit-start, step)}
}

// restrict returns the part of k from lo to hi along a dimension, with the
// bounds that are the same all over it resolved. Values may become unused.
func restrict(k *kernel.Kernel, dim, lo, hi int) *kernel.Kernel {
	part := *k
	part.Dims, part.Values, part.Stores = slices.Clone(k.Dims), slices.Clone(k.Values), slices.Clone(k.Stores)
	part.Dims[dim].Size = hi - lo
	shift := func(a *kernel.Affine) {
		if a.Strides != nil {
			a.Offset += lo * a.Strides[dim]
		}
	}
	same := make([]int, len(k.Values)) // the value that replaces each
	for i := range part.Values {
		v := &part.Values[i]
		same[i] = i
		v.Args = slices.Clone(v.Args)
		for j, arg := range v.Args {
			v.Args[j] = same[arg]
		}
		v.Dynamic.Value = same[v.Dynamic.Value]
		shift(&v.Index)

		bounds := v.Bounds
		v.Bounds = nil
		for _, b := range bounds {
			shift(&b.Index)
			least, most := part.Range(b.Index)
			if most < 0 || least >= b.Limit {
				*v = kernel.Value{Op: ir.Const, DType: v.DType}
				break
			}
			if least < 0 || most >= b.Limit {
				v.Bounds = append(v.Bounds, b)
			}
		}
		if v.Op == ir.Inside && v.Bounds == nil {
			*v = kernel.Value{Op: ir.Const, DType: ir.Bool, Const: 1}
		}
		if v.Op == ir.Where && part.Values[v.Args[0]].Op == ir.Const {
			same[i] = v.Args[2-part.Values[v.Args[0]].Const]
			*v = kernel.Value{Op: ir.Const, DType: v.DType}
		}
	}
	for i := range part.Stores {
		s := &part.Stores[i]
		s.Value, s.Dynamic.Value = same[s.Value], same[s.Dynamic.Value]
		shift(&s.Index)
	}
	if hi-lo == 1 {
		dropDim(&part, dim)
	}
	return &part
}

// dropDim removes a dimension of size 1 from a kernel that shares only its strides with others.
func dropDim(k *kernel.Kernel, dim int) {
	k.Dims = slices.Delete(k.Dims, dim, dim+1)
	drop := func(a *kernel.Affine) {
		if a.Strides != nil {
			a.Strides = slices.Delete(slices.Clone(a.Strides), dim, dim+1)
		}
	}
	for i := range k.Values {
		drop(&k.Values[i].Index)
		for j := range k.Values[i].Bounds {
			drop(&k.Values[i].Bounds[j].Index)
		}
	}
	for i := range k.Stores {
		drop(&k.Stores[i].Index)
	}
}
