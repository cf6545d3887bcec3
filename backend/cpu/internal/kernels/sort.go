package kernels

import (
	"cmp"
	"math"
	"math/bits"
	"slices"

	"github.com/reprise/reprise/backend/cpu/internal/simd"
	"github.com/reprise/reprise/backend/cpu/internal/tile"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
)

// sorter is a stable argsort. Threads take bands of rows. Each element becomes a
// rank: an unsigned number, of as many bytes as T has, that compares as the
// element does. A row's ranks are sorted by LSD radix sort, on the bits in which
// they differ, or by comparison if the row is short.
type sorter[T cmp.Ordered] struct {
	lines
	rank func(T) uint64
	flip uint64 // all ones to sort downwards
	keep int    // how many of each row's positions are stored
}

func newSort(k *kernel.Kernel) Kernel {
	l := newLines(k, 1)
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

// floatRank has no branch on the sign, which would often go the wrong way.
func floatRank(x float32) uint64 {
	if math.IsNaN(float64(x)) {
		return math.MaxUint32
	}
	word := math.Float32bits(x)
	magnitude, sign := word&^(1<<31), uint32(int32(word)>>31)
	return uint64(1<<31 + (magnitude ^ sign) - sign)
}

func (s *sorter[T]) run(t *Team) { s.share(t, s, ir.ArgSort) }

// workingBytes counts the buffers that do takes, for each thread that has a band.
func (s *sorter[T]) workingBytes(threads int) int64 {
	column := s.height*(s.dtype.Size()+4) + 3*8
	return int64(min(threads, ceil(s.rows, s.height))) * int64(s.cols) * int64(column)
}

func (s *sorter[T]) do(t *Team, w *worker, first, end int) {
	fetch, store := s.begin(t, w)
	values, order := buffer[T](w, 0, s.height*s.cols), buffer[int32](w, 1, s.height*s.cols)
	ranks, items, spare := buffer[uint64](w, 2, s.cols), buffer[uint64](w, 3, s.cols), buffer[uint64](w, 4, s.cols)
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
				ranks[p] = s.rank(x) ^ s.flip
			}
			for p, item := range sortRanks(t, ranks, items, spare) {
				order[i*s.cols+p] = int32(item)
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

// sortRanks returns whichever of items and spare then has the stable order of some ranks:
// neither, if the team stops. An item has a position in its low half, and some
// bits of that position's rank in its high half.
func sortRanks(t *Team, ranks, items, spare []uint64) []uint64 {
	const minRadix = 48 // below this, counting costs more than comparing
	least := slices.Min(ranks)
	width := bits.Len64(slices.Max(ranks) - least)
	for p, rank := range ranks {
		items[p] = (rank-least)<<32 | uint64(p)
	}
	switch short := len(items) < minRadix; {
	case short && width <= 32:
		insertionSort(items)
	case short:
		slices.SortFunc(items, func(a, b uint64) int {
			return cmp.Or(cmp.Compare(ranks[uint32(a)], ranks[uint32(b)]), cmp.Compare(a, b))
		})
	default:
		if items, spare = radixSort(t, items, spare, min(width, 32)); width > 32 {
			for i, item := range items {
				items[i] = (ranks[uint32(item)]-least)&^math.MaxUint32 | item&math.MaxUint32
			}
			items, _ = radixSort(t, items, spare, width-32)
		}
	}
	return items
}

// insertionSort passes each item down all the way, since stopping early would be a branch that is hard to predict.
func insertionSort(items []uint64) {
	for i, item := range items {
		for j := i; j > 0; j-- {
			below := items[j-1]
			items[j], item = max(below, item), min(below, item)
		}
		items[0] = item
	}
}

// radixSort sorts stably by the lowest so many bits of the items' high halves.
func radixSort(t *Team, items, spare []uint64, width int) (sorted, other []uint64) {
	const widestDigit = 11 // whose counts and places still fit in L1
	if width == 0 {
		return items, spare
	}
	var counts [1 << widestDigit]int32
	digit := ceil(width, ceil(width, min(bits.Len(uint(len(items)))+1, widestDigit)))
	next, mask := counts[:1<<digit], uint64(1)<<digit-1
	for shift := 32; shift < 32+width; shift += digit {
		if t.stopped() {
			return nil, nil
		}
		clear(next)
		for _, item := range items {
			next[item>>(shift&63)&mask]++
		}
		var start int32
		for d, count := range next {
			next[d], start = start, start+count
		}
		for _, item := range items {
			at := &next[item>>(shift&63)&mask]
			spare[*at] = item
			*at++
		}
		items, spare = spare, items
	}
	return items, spare
}
