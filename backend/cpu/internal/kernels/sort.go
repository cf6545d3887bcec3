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
		return sorter[int32]{l, int32Rank, flip, keep}.orSelector(slices.Max)
	case ir.Int64:
		return sorter[int64]{l, int64Rank, flip, keep}.orSelector(slices.Max)
	}
	return sorter[float32]{l, floatRank, flip, keep}.orSelector(simd.MaxOf)
}

func int32Rank(x int32) uint64 { return uint64(uint32(x) ^ 1<<31) }
func int64Rank(x int64) uint64 { return uint64(x) ^ 1<<63 }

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
			switch row := any(values[i*s.cols:][:s.cols]).(type) { // since s.rank would not be inlined
			case []int32:
				number(ranks, items, row, int32Rank, s.flip)
			case []int64:
				number(ranks, items, row, int64Rank, s.flip)
			case []float32:
				number(ranks, items, row, floatRank, s.flip)
			}
			for p, item := range sortRanks(t, ranks, items, spare) {
				order[i*s.cols+p] = int32(item)
			}
		}
		s.storeBand(t, store, band, order, s.cols)
	}
}

// number gives each element of a row its rank, and an item with its position.
func number[T any](ranks, items []uint64, row []T, rank func(T) uint64, flip uint64) {
	for p, x := range row {
		ranks[p], items[p] = rank(x)^flip, uint64(p)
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

// sortRanks sorts items, whose low halves are rising positions, stably by the ranks at
// those. It returns whichever of items and spare then has them: neither, if the team stops.
//
// An item's high half has no room for a wide rank, so it takes the leading bits, and
// each run of items that tie on those is sorted again. Such runs are rare in random keys.
func sortRanks(t *Team, ranks, items, spare []uint64) []uint64 {
	const minRadix = 48 // below this, counting costs more than comparing
	least, most := uint64(math.MaxUint64), uint64(0)
	for _, item := range items {
		least, most = min(least, ranks[uint32(item)]), max(most, ranks[uint32(item)])
	}
	width, dropped := bits.Len64(most-least), 0
	if width > 32 {
		dropped = width - min(bits.Len(uint(len(items)))+4, 32)
	}
	for i, item := range items {
		items[i] = (ranks[uint32(item)]-least)>>(dropped&63)<<32 | item&math.MaxUint32
	}
	if len(items) < minRadix {
		insertionSort(items)
	} else {
		items, spare = radixSort(t, items, spare, width-dropped)
	}
	for first, end := 0, 1; dropped > 0 && first < len(items); first, end = end, end+1 {
		for end < len(items) && items[end]>>32 == items[first]>>32 {
			end++
		}
		if end-first > 1 {
			if t.stopped() {
				return nil
			}
			copy(items[first:end], sortRanks(t, ranks, items[first:end], spare[first:end]))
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
	next := counts[:1<<digit]
	for shift := 32; shift < 32+width; shift += digit {
		if t.stopped() {
			return nil, nil
		}
		clear(next)
		countDigits(next, items, shift)
		var start int32
		for d, count := range next {
			next[d], start = start, start+count
		}
		deal(spare, next, items, shift)
		items, spare = spare, items
	}
	return items, spare
}

// countDigits adds to the count of each item's digit. It and deal load four items before they store
// for any, since a load may have to wait until the places of earlier stores are known.
func countDigits(counts []int32, items []uint64, shift int) {
	of := func(item uint64) *int32 { return &counts[item>>(shift&63)&uint64(len(counts)-1)] }
	for ; len(items) >= 4; items = items[4:] {
		a, b, c, d := of(items[0]), of(items[1]), of(items[2]), of(items[3])
		*a++
		*b++
		*c++
		*d++
	}
	for _, item := range items {
		*of(item)++
	}
}

// deal puts each item in the next place that its digit has in dst.
func deal(dst []uint64, next []int32, items []uint64, shift int) {
	of := func(item uint64) *int32 { return &next[item>>(shift&63)&uint64(len(next)-1)] }
	take := func(place *int32) int32 {
		*place++
		return *place - 1
	}
	for ; len(items) >= 4; items = items[4:] {
		a, b, c, d := of(items[0]), of(items[1]), of(items[2]), of(items[3])
		i, j, k, l := take(a), take(b), take(c), take(d)
		dst[i], dst[j], dst[k], dst[l] = items[0], items[1], items[2], items[3]
	}
	for _, item := range items {
		dst[take(of(item))] = item
	}
}
