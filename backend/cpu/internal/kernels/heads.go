package kernels

import (
	"math"
	"slices"
	"unsafe"

	"github.com/reprise/reprise/backend/cpu/internal/simd"
	"github.com/reprise/reprise/backend/cpu/internal/tile"
	"github.com/reprise/reprise/graph/kernel"
)

// Attends reports whether there are kernels for attention of this size.
func Attends(a *kernel.AttentionSpec) bool {
	return min(a.Batch, a.Heads, a.KeyHeads, a.Queries, a.Keys, a.Width, a.ValueWidth) > 0
}

var (
	minusInf     = float32(math.Inf(-1))
	hiddenScores = slices.Repeat([]float32{minusInf}, keyBlock) // short runs copy faster than they fill
)

// heads is what attention and its gradient share: how to reach the rows of the
// operands, and which keys a query sees.
type heads struct {
	*kernel.AttentionSpec
	group int // query heads for each key head

	// The scale is applied inside the exponential, after the greatest score
	// has been taken off. That needs it to be positive, so any other scale is
	// applied early, and 1 takes its place.
	early bool
	scale float32
}

func newHeads(a *kernel.AttentionSpec) heads {
	h := heads{AttentionSpec: a, group: a.Heads / a.KeyHeads, scale: a.Scale}
	if a.Scale < 1e-20 {
		h.early, h.scale = true, 1
	}
	return h
}

// stripFor returns how many of so many rows to take at a time. Fewer waste less
// on the triangle that causality hides.
func (h *heads) stripFor(rows int) int {
	if h.Causal {
		return min(roundUp(ceil(rows, 4), 4*simd.MR), 2*maxStrip)
	}
	return evenly(rows, 2*maxStrip, simd.MR)
}

func element[T any](t *Team, v *kernel.View, batch, head, row int) *T {
	at := v.Offset + batch*v.Strides[0] + head*v.Strides[1] + row*v.Strides[2]
	return (*T)(unsafe.Add(t.operands[v.Operand], at*int(unsafe.Sizeof(*new(T)))))
}

func rowOf(t *Team, v *kernel.View, batch, head, row, width int) []float32 {
	return unsafe.Slice(element[float32](t, v, batch, head, row), width)
}

// floats is a matrix with contiguous rows.
type floats struct {
	data          []float32
	stride, width int
}

func newFloats(w *worker, slot, rows, width int) floats {
	stride := padded(width)
	return floats{buffer[float32](w, slot, rows*stride), stride, width}
}

func (f floats) row(i int) []float32 { return f.data[i*f.stride:][:f.width] }

func (f floats) from(i int) floats { return floats{f.data[i*f.stride:], f.stride, f.width} }

func (f floats) narrowed(width int) floats { return floats{f.data, f.stride, width} }

func (f floats) left() simd.Left { return simd.StridedLeft(f.data, f.stride, 1) }

func (f floats) transposedLeft() simd.Left { return simd.StridedLeft(f.data, 1, f.stride) }

func (f floats) right() simd.Right { return simd.StridedRight(f.data, f.stride) }

// transposedRight packs the first n rows as the columns of a right factor.
func (f floats) transposedRight(w *worker, slot, n int) simd.Right {
	return simd.PackRight(buffer[float32](w, slot, f.width*roundUp(n, simd.NR())), f.data, 1, f.stride, f.width, n)
}

func (f floats) clear(rows int) {
	for i := range rows {
		clear(f.row(i))
	}
}

// rowsIn returns n rows of a view where they lie. Its rows do not run backwards.
func rowsIn(t *Team, v *kernel.View, batch, head, first, n, width int) floats {
	stride := max(v.Strides[2], 0)
	return floats{tile.Slice[float32](unsafe.Pointer(element[float32](t, v, batch, head, first)), (n-1)*stride+width), stride, width}
}

// copyRows returns a copy of n rows of a view, in one of the worker's buffers.
// Where seen is not nil, the rows that it does not mark become zeros.
func copyRows(t *Team, w *worker, slot int, v *kernel.View, batch, head, first, n, width int, seen []bool) floats {
	dst := newFloats(w, slot, n, width)
	if seen == nil && v.Strides[2] >= 0 {
		simd.CopyRows(dst.data, dst.stride, rowsIn(t, v, batch, head, first, n, width).data, v.Strides[2], n, width)
		return dst
	}
	for i := range n {
		if seen == nil || seen[i] {
			copy(dst.row(i), rowOf(t, v, batch, head, first+i, width))
		} else {
			clear(dst.row(i))
		}
	}
	return dst
}

// readRows is copyRows, but leaves the rows where they lie if it can.
func readRows(t *Team, w *worker, slot int, v *kernel.View, batch, head, first, n, width int, seen []bool) floats {
	if seen == nil && v.Strides[2] >= 0 {
		return rowsIn(t, v, batch, head, first, n, width)
	}
	return copyRows(t, w, slot, v, batch, head, first, n, width, seen)
}

// sight is what the queries of one batch may see.
type sight struct {
	*heads
	t              *Team
	batch          int
	length, offset int
}

func (h *heads) sight(t *Team, batch int) sight {
	length := min(max(int(*element[int32](t, &h.KeyLen, batch, 0, 0)), 0), h.Keys)
	offset := length
	if h.Causal {
		offset = min(max(int(*element[int32](t, &h.QueryOffset, batch, 0, 0)), -h.Queries), length)
	}
	return sight{h, t, batch, length, offset}
}

// reach returns how many of the n keys from first a query sees, but for the mask.
func (s *sight) reach(query, first, n int) int {
	return max(min(s.length, s.offset+query+1, first+n)-first, 0)
}

// mask returns a query's Bool for a key, and the bytes from it to the next key's.
func (s *sight) mask(head, query, key int) (unsafe.Pointer, int) {
	step := s.Mask.Strides[3]
	return unsafe.Add(unsafe.Pointer(element[bool](s.t, &s.Mask, s.batch, head, query)), key*step), step
}

// hide readies a query's scores, for the keys from one on, for the exponential:
// those of keys that it does not see become −Inf.
func (s *sight) hide(scores []float32, head, query, key int) {
	if s.early {
		simd.MulScalar(scores, scores, s.Scale)
	}
	n := s.reach(query, key, len(scores))
	copy(scores[n:], hiddenScores)
	if !s.Masked {
		return
	}
	mask, step := s.mask(head, query, key)
	for j := range scores[:n] {
		if !*(*bool)(unsafe.Add(mask, j*step)) {
			scores[j] = minusInf
		}
	}
}

// seen marks which of n keys from first are seen by any of a key head's queries
// from lo to hi. It is nil if all within their reach are. The others must be
// taken as zeros, since even a weight of zero would let a NaN through.
func (s *sight) seen(w *worker, keyHead, lo, hi, first, n int) []bool {
	if !s.Masked {
		return nil
	}
	seen, unseen := buffer[bool](w, forSeen, n), n
	clear(seen)
	heads := s.group
	if s.Mask.Strides[1] == 0 {
		heads = 1
	}
	if s.Mask.Strides[2] == 0 {
		lo = hi - 1
	}
	for query := hi - 1; query >= lo; query-- {
		for g := range heads {
			mask, step := s.mask(keyHead*s.group+g, query, first)
			for j := range s.reach(query, first, n) {
				if !seen[j] && *(*bool)(unsafe.Add(mask, j*step)) {
					seen[j] = true
					unseen--
				}
			}
			if unseen == 0 {
				return nil
			}
		}
	}
	return seen
}

// The uses of a worker's buffers in attention.
const (
	forQueries = iota
	forKeys
	forValues
	forKeyPanels
	forValuePanels
	forScores
	forScoreGrads
	forOutputs
	forSeen
	forRowScalars
)
