package kernels

import (
	"cmp"
	"math"
	"slices"
	"unsafe"

	"github.com/reprise/reprise/backend/cpu/internal/simd"
	"github.com/reprise/reprise/backend/cpu/internal/tile"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
)

// sorter is a stable argsort. Threads take bands of rows. Each element becomes a
// rank: an unsigned number, of as many bytes as T has, that compares as the
// element does. A row's ranks are sorted by LSD radix sort, a byte at a time, or
// by comparison if the row is short.
type sorter[T cmp.Ordered] struct {
	lines
	rank func(T) uint64
	flip uint64 // all ones to sort downwards
	keep int    // how many of each row's positions are stored
}

func newSort(k *kernel.Kernel) Kernel {
	l := newLines(k)
	var flip uint64
	if k.Descending {
		flip = math.MaxUint64
	}
	keep := l.cols
	if last := len(k.Values) - 1; k.Values[last].Op == ir.TopK {
		keep = k.Extent(kernel.Col)
		start := tile.Layout{Rows: dimsOf(k, kernel.Row), Cols: dimsOf(k, kernel.Col), Height: l.height, Width: min(l.width, keep)}
		l.store = tile.Compile(k, tile.Spec{Layout: start, Inputs: []int{last}, Stores: true})
	}
	switch l.dtype {
	case ir.Int32:
		return sorter[int32]{l, func(x int32) uint64 { return uint64(uint32(x) ^ 1<<31) }, flip, keep}.orSelector(slices.Max)
	case ir.Int64:
		return sorter[int64]{l, func(x int64) uint64 { return uint64(x) ^ 1<<63 }, flip, keep}.orSelector(slices.Max)
	}
	return sorter[float32]{l, floatRank, flip, keep}.orSelector(simd.MaxOf)
}

func floatRank(x float32) uint64 {
	switch bits := math.Float32bits(x); {
	case x < 0:
		return uint64(^bits)
	case x >= 0:
		return uint64(bits | 1<<31)
	}
	return math.MaxUint32
}

type ranked struct {
	rank  uint64
	index int32
}

func (s *sorter[T]) run(t *Team) { s.share(t, s, ir.ArgSort) }

// workingBytes counts the buffers that do takes, for each thread that has a band.
func (s *sorter[T]) workingBytes(threads int) int64 {
	column := s.height*(s.dtype.Size()+4) + 2*int(unsafe.Sizeof(ranked{}))
	return int64(min(threads, ceil(s.rows, s.height))) * int64(s.cols) * int64(column)
}

func (s *sorter[T]) do(t *Team, w *worker, first, end int) {
	fetch, store := s.begin(t, w)
	values, order := buffer[T](w, 0, s.height*s.cols), buffer[int32](w, 1, s.height*s.cols)
	items, spare := buffer[ranked](w, 2, s.cols), buffer[ranked](w, 3, s.cols)
	for band := first; band < end; band++ {
		for j := range ceil(s.cols, s.width) {
			if t.stopped() {
				return
			}
			fetch.Out[0] = tile.BlockOf(values[j*s.width:], s.cols)
			fetch.Run(s.tile(band, j))
		}
		for i := range s.tile(band, 0).Height {
			for p, x := range values[i*s.cols:][:s.cols] {
				items[p] = ranked{s.rank(x) ^ s.flip, int32(p)}
			}
			for p, item := range sortRanked(t, items, spare, s.dtype.Size()) {
				order[i*s.cols+p] = item.index
			}
		}
		s.storeBand(t, store, band, order, s.cols)
	}
}

// storeBand stores the positions that are kept of a band, whose rows are stride apart in order.
func (s *sorter[T]) storeBand(t *Team, store *tile.Machine, band int, order []int32, stride int) {
	for j := 0; j*s.width < s.keep && !t.stopped(); j++ {
		at := s.tile(band, j)
		at.Width = min(at.Width, s.keep-at.Col)
		store.In[0] = tile.BlockOf(order[at.Col:], stride)
		store.Run(at)
	}
}

// sortRanked sorts stably by ranks that differ only in their low bytes, and
// returns whichever of its slices then holds the items: none, if the team stops.
func sortRanked(t *Team, items, spare []ranked, bytes int) []ranked {
	const minRadix = 96 // below this, counting costs more than comparing
	if len(items) < minRadix {
		slices.SortFunc(items, func(a, b ranked) int {
			if a.rank < b.rank || a.rank == b.rank && a.index < b.index {
				return -1
			}
			return 1
		})
		return items
	}
	for shift := 0; shift < 8*bytes; shift += 8 {
		if t.stopped() {
			return nil
		}
		var next [256]int
		for _, item := range items {
			next[byte(item.rank>>shift)]++
		}
		start := 0
		for digit, count := range next {
			next[digit], start = start, start+count
		}
		for _, item := range items {
			digit := byte(item.rank >> shift)
			spare[next[digit]] = item
			next[digit]++
		}
		items, spare = spare, items
	}
	return items
}
