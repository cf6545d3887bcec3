package kernels

import (
	"math"
	"unsafe"

	"github.com/reprise/reprise/backend/cpu/internal/simd"
	"github.com/reprise/reprise/backend/cpu/internal/tile"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
)

// Attends reports whether there are kernels for attention of this size.
func Attends(a *kernel.AttentionSpec) bool {
	return min(a.Batch, a.Heads, a.KeyHeads, a.Queries, a.Keys, a.Width, a.ValueWidth) > 0
}

var minusInf = float32(math.Inf(-1))

// heads is what attention and its gradient share: how to reach the rows of the
// operands, and which keys a query sees.
type heads struct {
	*kernel.AttentionSpec
	group int // query heads for each key head

	// The scale is applied inside the exponential, after the greatest score
	// has been taken off. That needs it to be positive, and to be the last thing
	// done to a score. Otherwise it is applied early, and 1 takes its place.
	early bool
	scale float32
}

func newHeads(a *kernel.AttentionSpec) heads {
	if a.Paged() && a.PageSize == 1 { // the next row is then the next page's
		spec := *a
		spec.K.Strides[2], spec.V.Strides[2] = a.K.Strides[0], a.V.Strides[0]
		a = &spec
	}
	h := heads{AttentionSpec: a, group: a.Heads / a.KeyHeads, scale: a.Scale}
	if a.Scale < 1e-20 || a.SoftCap > 0 || a.Biased() {
		h.early, h.scale = true, 1
	}
	return h
}

// stripFor returns how many of so many rows to take at a time. Fewer waste less
// on the triangles that causality or a window hides.
func (h *heads) stripFor(rows int) int {
	if h.Causal || h.Window > 0 {
		return min(roundUp(ceil(rows, 4), 4*simd.MR), 2*maxStrip)
	}
	return evenly(rows, 2*maxStrip, simd.MR)
}

// maximum returns a query's greatest score, which LogSumExp keeps apart if there is a bias.
func (h *heads) maximum(t *Team, batch, head, query int) *float32 {
	_, v := h.LogSumExpTerms()
	return element[float32](t, &v, batch, head, query)
}

func indexOf(v *kernel.View, batch, head, row int) int {
	return v.Offset + batch*v.Strides[0] + head*v.Strides[1] + row*v.Strides[2]
}

func element[T any](t *Team, v *kernel.View, batch, head, row int) *T {
	return (*T)(unsafe.Add(t.operands[v.Operand], indexOf(v, batch, head, row)*int(unsafe.Sizeof(*new(T)))))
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

func (f floats) matrix(rows int) matrix {
	return matrix{unsafe.Pointer(&f.data[0]), ir.Float32, rows, f.width, f.stride, 1}
}

func (f floats) left() simd.Left { return simd.StridedLeft(f.data, f.stride, 1) }

func (f floats) transposedLeft() simd.Left { return simd.StridedLeft(f.data, 1, f.stride) }

func (f floats) right() simd.Right { return simd.StridedRight(f.data, f.stride) }

// transposedRight packs the first n rows as the columns of a right operand.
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

// widenRows sets the first n rows of dst to those of a view, from an element on.
func widenRows(t *Team, dst floats, v *kernel.View, at, n int) {
	from := unsafe.Add(t.operands[v.Operand], at*v.DType.Size())
	switch v.DType {
	case ir.Float16:
		widenAs[simd.Float16](dst, from, v.Strides[2], n)
	case ir.BFloat16:
		widenAs[simd.BFloat16](dst, from, v.Strides[2], n)
	default:
		widenAs[float32](dst, from, v.Strides[2], n)
	}
}

func widenAs[W simd.Weight](dst floats, from unsafe.Pointer, stride, n int) {
	if stride >= 0 {
		simd.CopyRows(dst.data, dst.stride, tile.Slice[W](from, (n-1)*stride+dst.width), stride, n, dst.width)
		return
	}
	for i := range n {
		simd.Widen(dst.row(i), tile.Slice[W](unsafe.Add(from, i*stride*int(unsafe.Sizeof(*new(W)))), dst.width))
	}
}

// copyRows returns a copy of n rows of a view, in one of the worker's buffers.
func copyRows(t *Team, w *worker, slot int, v *kernel.View, batch, head, first, n, width int) floats {
	dst := newFloats(w, slot, n, width)
	widenRows(t, dst, v, indexOf(v, batch, head, first), n)
	return dst
}

// keyRun returns the index in K or V of a key's row, and how many of the n from it are evenly spaced:
// those in its page, or in a run of consecutive pages of one row.
func (s *sight) keyRun(v *kernel.View, keyHead, key, n int) (at, run int) {
	if !s.Paged() {
		return indexOf(v, s.batch, keyHead, key), n
	}
	entry := element[int32](s.t, &s.Pages, s.batch, key/s.PageSize, 0)
	page := min(max(int(*entry), 0), s.PoolPages-1)
	run = min(n, s.PageSize-key%s.PageSize)
	if s.PageSize == 1 {
		most, step := min(n, s.PoolPages-page), 4*s.Pages.Strides[1]
		for run < most && int(*(*int32)(unsafe.Add(unsafe.Pointer(entry), run*step))) == page+run {
			run++
		}
	}
	return indexOf(v, page, keyHead, key%s.PageSize), run
}

// keysInPlace returns up to n rows of K or V from a key on, where they lie.
func (s *sight) keysInPlace(v *kernel.View, keyHead, key, n, width int) matrix {
	at, run := s.keyRun(v, keyHead, key, n)
	if v.Strides[2] < 0 {
		run = 1
	}
	return matrix{unsafe.Add(s.t.operands[v.Operand], at*v.DType.Size()), v.DType, run, width, max(v.Strides[2], 0), 1}
}

// prefetchPage fetches up to n contiguous rows of K or V from a key on, as far as the end of its page.
func (s *sight) prefetchPage(v *kernel.View, keyHead, key, n, width int) {
	if n > 0 && s.Paged() && v.Strides[2] == width {
		rows := s.keysInPlace(v, keyHead, key, n, width)
		simd.Prefetch(tile.Slice[byte](rows.data, rows.lines*width*rows.dtype.Size()))
	}
}

// dotKeys sets scores to the dot products of a few rows of q with the keys from the first.
// Pages are too short for the hardware prefetcher, so it fetches each a turn early, and the first of the values.
func (s *sight) dotKeys(w *worker, scores, q floats, keyHead, rows, first int) {
	s.prefetchPage(&s.K, keyHead, first, scores.width, q.width)
	for done := 0; done < scores.width; {
		keys := s.keysInPlace(&s.K, keyHead, first+done, scores.width-done, q.width)
		if next := done + keys.lines; next < scores.width {
			s.prefetchPage(&s.K, keyHead, first+next, scores.width-next, q.width)
		} else {
			s.prefetchPage(&s.V, keyHead, first, scores.width, s.ValueWidth)
		}
		byWeight[keys.dtype].gemv(w, scores.data[done:], scores.stride, q.matrix(rows), keys)
		done += keys.lines
	}
}

// addValues adds the values from the first, times a few rows of weights, to sums.
func (s *sight) addValues(w *worker, sums, weights floats, keyHead, rows, first int, seen []bool) {
	for done := 0; done < weights.width; {
		values := s.keysInPlace(&s.V, keyHead, first+done, weights.width-done, sums.width)
		if seen != nil {
			values = s.copyKeys(w, forValues, &s.V, keyHead, first, weights.width, sums.width, seen).matrix(weights.width)
		}
		next := done + values.lines
		s.prefetchPage(&s.V, keyHead, first+next, weights.width-next, sums.width)
		byWeight[values.dtype].addProducts(sums, floats{weights.data[done:], weights.stride, values.lines}, rows, values)
		done = next
	}
}

// copyKeys is copyRows for K or V, which may be paged. Where seen is not nil, the
// rows that it does not mark become zeros.
func (s *sight) copyKeys(w *worker, slot int, v *kernel.View, keyHead, first, n, width int, seen []bool) floats {
	dst := newFloats(w, slot, n, width)
	for done := 0; done < n; {
		at, run := s.keyRun(v, keyHead, first+done, n-done)
		widenRows(s.t, dst.from(done), v, at, run)
		done += run
	}
	for i, keep := range seen {
		if !keep {
			clear(dst.row(i))
		}
	}
	return dst
}

// readKeys is copyKeys, but leaves the rows where they lie if it can, and reports whether it did.
func (s *sight) readKeys(w *worker, slot int, v *kernel.View, keyHead, first, n, width int, seen []bool) (floats, bool) {
	if seen == nil && v.Strides[2] >= 0 && v.DType == ir.Float32 {
		if rows := s.keysInPlace(v, keyHead, first, n, width); rows.lines == n {
			return floats{elements[float32](rows), rows.lineStep, width}, true
		}
	}
	return s.copyKeys(w, slot, v, keyHead, first, n, width, seen), false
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
	forBias
	forTanhs
)
