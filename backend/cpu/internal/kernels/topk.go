package kernels

import (
	"cmp"
	"unsafe"

	"github.com/reprise/reprise/backend/cpu/internal/tile"
	"github.com/reprise/reprise/graph/ir"
)

// selector is a TopK that reads each row once, a tile at a time. It keeps the
// greatest elements so far in a heap, with the least of them at the root. Few of a
// long row's elements exceed that one, so it skips each span whose maximum does not.
type selector[T cmp.Ordered] struct {
	sorter[T]
	maxOf func([]T) T // NaN if any element is
}

// selectorSpan is the number of elements that one maximum may rule out.
const selectorSpan = 128

// orSelector returns the quicker of s and a selector that gives the same positions.
func (s sorter[T]) orSelector(maxOf func([]T) T) Kernel {
	// A heap costs log k for each element that enters it, and radix sort a constant.
	if s.keep == s.cols || s.keep > max(s.cols/32, 32) {
		return &s
	}
	return &selector[T]{s, maxOf}
}

func (s *selector[T]) run(t *Team) { s.share(t, s, ir.TopK) }

func (s *selector[T]) workingBytes(threads int) int64 {
	return int64(min(threads, ceil(s.rows, s.height))) * int64(s.height) * int64(s.keep) * int64(4+unsafe.Sizeof(kept[T]{}))
}

func (s *selector[T]) do(t *Team, w *worker, first, end int) {
	fetch, store := s.begin(t, w)
	values := buffer[T](w, 0, s.height*s.width)
	heaps, order := buffer[kept[T]](w, 1, s.height*s.keep), buffer[int32](w, 2, s.height*s.keep)
	fetch.Out[0] = tile.BlockOf(values, s.width)
	for band := first; band < end; band++ {
		for j := range ceil(s.cols, s.width) {
			if t.stopped() {
				return
			}
			at := s.tile(band, j)
			fetch.Run(at)
			for i := range at.Height {
				s.offer(heaps[i*s.keep:][:s.keep], values[i*s.width:][:at.Width], at.Col)
			}
		}
		for i := range s.tile(band, 0).Height {
			heap := heaps[i*s.keep:][:s.keep]
			for n := s.keep - 1; n >= 0; n-- {
				order[i*s.keep+n] = heap[0].index
				siftDown(heap[:max(n, 1)], 0, heap[n])
			}
		}
		s.storeBand(t, store, band, order, s.keep)
	}
}

// offer gives a row's heap the elements from position start on.
func (s *selector[T]) offer(heap []kept[T], values []T, start int) {
	// The first elements fill the heap from its leaves upwards.
	for ; start < len(heap) && len(values) > 0; start, values = start+1, values[1:] {
		siftDown(heap, len(heap)-1-start, kept[T]{s.rank(values[0]), values[0], int32(start)})
	}
	for len(values) > 0 {
		span := values[:min(len(values), selectorSpan)]
		floor := heap[0].value
		if ruledOut := s.maxOf(span) <= floor; !ruledOut { // NaN rules nothing out
			for p, x := range span {
				if x <= floor {
					continue
				}
				if rank := s.rank(x); rank > heap[0].rank { // which fails only if the floor is NaN
					siftDown(heap, 0, kept[T]{rank, x, int32(start + p)})
					floor = heap[0].value
				}
			}
		}
		start, values = start+len(span), values[len(span):]
	}
}

// kept is an element of a selector's heap.
type kept[T any] struct {
	rank  uint64
	value T
	index int32
}

// less orders equal values with the later first, since that is the first to be dropped.
func (a kept[T]) less(b kept[T]) bool {
	return a.rank < b.rank || a.rank == b.rank && a.index > b.index
}

// siftDown puts e in the place of the element at i, and restores the heap below it.
func siftDown[T any](heap []kept[T], i int, e kept[T]) {
	for child := 2*i + 1; child < len(heap); i, child = child, 2*child+1 {
		if child+1 < len(heap) && heap[child+1].less(heap[child]) {
			child++
		}
		if !heap[child].less(e) {
			break
		}
		heap[i] = heap[child]
	}
	heap[i] = e
}
