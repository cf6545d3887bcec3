package kernels

import (
	"slices"
	"unsafe"

	"github.com/reprise/reprise/backend/cpu/internal/simd"
	"github.com/reprise/reprise/graph/ir"
)

// This file has the masks and the score modifiers, which the forward and the
// backward pass of attention share.

var hiddenScores = slices.Repeat([]float32{minusInf}, keyBlock) // short runs copy faster than they fill

// sight is what the queries of one batch may see. By position, query i sees the
// keys from first+i to last+i that are below length.
type sight struct {
	*heads
	t                   *Team
	batch               int
	length, first, last int
}

func (h *heads) sight(t *Team, batch int) sight {
	length := min(max(int(*element[int32](t, &h.KeyLen, batch, 0, 0)), 0), h.Keys)
	s := sight{h, t, batch, length, -h.Queries, length}
	fromOffset := func(distance int) int {
		return int(min(max(int64(*element[int32](t, &h.QueryOffset, batch, 0, 0))+int64(distance), int64(-h.Queries)), int64(length)))
	}
	behind, ahead := h.Band()
	if behind >= 0 {
		s.first = fromOffset(-behind)
	}
	if ahead >= 0 {
		s.last = fromOffset(ahead)
	}
	return s
}

// firstKey returns where a query's window starts.
func (s *sight) firstKey(query int) int { return max(s.first+query, 0) }

// skip returns how many of the n keys from first are before a query's window.
func (s *sight) skip(query, first, n int) int { return min(max(s.first+query-first, 0), n) }

// reach returns how many of the n keys from first are not past a query's last.
func (s *sight) reach(query, first, n int) int {
	return max(min(s.length, s.last+query+1, first+n)-first, 0)
}

// mask returns a query's Bool for a key, and the bytes from it to the next key's.
func (s *sight) mask(head, query, key int) (unsafe.Pointer, int) {
	step := s.Mask.Strides[3]
	return unsafe.Add(unsafe.Pointer(element[bool](s.t, &s.Mask, s.batch, head, query)), key*step), step
}

// bias returns a query's bias for n keys from one on.
func (s *sight) bias(w *worker, head, query, key, n int) []float32 {
	v := s.Bias
	at := indexOf(&v, s.batch, head, query) + key*v.Strides[3]
	if v.Strides[3] == 1 && v.DType == ir.Float32 {
		return unsafe.Slice((*float32)(unsafe.Add(s.t.operands[v.Operand], 4*at)), n)
	}
	row := buffer[float32](w, forBias, n)
	if v.Strides[3] == 1 {
		widenRows(s.t, floats{row, n, n}, &v, at, 1)
	} else { // each element is a row of its own
		v.Strides[2] = v.Strides[3]
		widenRows(s.t, floats{row, 1, 1}, &v, at, n)
	}
	return row
}

// modify turns a query's dot products, with the keys from one on, into scores that
// are ready for the exponential. Those of keys that it does not see become −Inf.
// With a soft cap, tanhs gets the tanh of each. It may be scores itself.
func (s *sight) modify(w *worker, scores, tanhs []float32, head, query, key int) {
	switch {
	case s.SoftCap > 0:
		simd.MulScalar(tanhs, scores, s.Scale/s.SoftCap)
		simd.Tanh(tanhs, tanhs)
		simd.MulScalar(scores, tanhs, s.SoftCap)
	case s.early:
		simd.MulScalar(scores, scores, s.Scale)
	}
	n := s.reach(query, key, len(scores))
	skip := s.skip(query, key, n)
	copy(scores[:skip], hiddenScores)
	copy(scores[n:], hiddenScores)
	if scores, key = scores[skip:n], key+skip; len(scores) == 0 {
		return
	}
	if s.Biased() {
		bias := s.bias(w, head, query, key, len(scores))
		simd.Add(scores, scores, bias)
		if !(simd.MaxOf(scores) < -minusInf) {
			hideBiased(scores, bias)
		}
	}
	if s.Masked {
		mask, step := s.mask(head, query, key)
		for j := range scores {
			if !*(*bool)(unsafe.Add(mask, j*step)) {
				scores[j] = minusInf
			}
		}
	}
}

// hideBiased hides the scores whose bias is −Inf, which adding it does not do to a NaN or +Inf.
func hideBiased(scores, bias []float32) {
	for j, b := range bias {
		if b == minusInf {
			scores[j] = minusInf
		}
	}
}

var scaleAndAdd = simd.Pair{First: simd.OpMul, Second: simd.OpAdd, ScalarB: true}

// seesAll reports whether nothing but a bias hides any of n keys from one on, from the queries from first to last.
func (s *sight) seesAll(first, last, key, n int) bool {
	return !s.Masked && s.reach(first, key, n) == n && s.skip(last, key, n) == 0
}

// onlyBiased reports whether modify, where it hides nothing, does no more than scale
// the scores and add a bias that can be read in place.
func (s *sight) onlyBiased() bool {
	return s.Biased() && s.SoftCap <= 0 && scaleAndAdd.Exists() &&
		s.Bias.DType == ir.Float32 && s.Bias.Strides[3] == 1 && s.Bias.Strides[2] >= 0
}

// biasRows is modify for the queries from one on, all at once, where they are onlyBiased.
// It sets each one's peak to its greatest score.
func (s *sight) biasRows(w *worker, peaks []float32, scores floats, head, query, key int) {
	bias := rowsIn(s.t, &s.Bias, s.batch, head, query, len(peaks), key+scores.width)
	bias.data, bias.width = bias.data[key:], scores.width
	scale := buffer[float32](w, forBias, 1)
	scale[0] = s.Scale
	scaleAndAdd.Rows(scores.data, scores.stride, scores.data, scores.stride, scale, 0, bias.data, bias.stride, len(peaks), scores.width)
	simd.MaxRows(peaks, scores.data, scores.stride, scores.width)
	for i, peak := range peaks {
		if !(peak < -minusInf) {
			hideBiased(scores.row(i), bias.row(i))
			peaks[i] = simd.MaxOf(scores.row(i))
		}
	}
}

// seen marks which of n keys from first are seen by any of a key head's queries
// from lo to hi. It is nil if all within their reach are. The others must be
// taken as zeros, since even a weight of zero would let a NaN through.
func (s *sight) seen(w *worker, keyHead, lo, hi, first, n int) []bool {
	if !s.HasHoles() {
		return nil
	}
	seen, unseen := buffer[bool](w, forSeen, n), n
	clear(seen)
	repeats := func(axis int) bool { return s.Mask.Strides[axis] == 0 && s.Bias.Strides[axis] == 0 }
	heads, queries := s.group, 1 // that are looked at as one
	if repeats(1) {
		heads = 1
	}
	if repeats(2) {
		queries = hi - lo
	}
	for query := hi - 1; query >= lo; query -= queries {
		end := s.reach(query, first, n)
		start := s.skip(query+1-queries, first, end)
		for g := 0; g < heads && start < end; g++ {
			if unseen -= s.markSeen(w, seen[start:end], keyHead*s.group+g, query, first+start); unseen == 0 {
				return nil
			}
		}
	}
	return seen
}

// markSeen marks the keys from one on that neither the mask nor the bias hides from
// a query, and returns how many of those were not marked before.
func (s *sight) markSeen(w *worker, seen []bool, head, query, key int) (marked int) {
	always := true
	mask, step := unsafe.Pointer(&always), 0
	if s.Masked {
		mask, step = s.mask(head, query, key)
	}
	var bias []float32
	if s.Biased() {
		bias = s.bias(w, head, query, key, len(seen))
	}
	for j := range seen {
		if !seen[j] && *(*bool)(unsafe.Add(mask, j*step)) && (bias == nil || bias[j] != minusInf) {
			seen[j] = true
			marked++
		}
	}
	return marked
}
