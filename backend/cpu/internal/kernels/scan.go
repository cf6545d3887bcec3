package kernels

import (
	"github.com/reprise/reprise/backend/cpu/internal/tile"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
)

// lines is what Scan and Sort kernels share: a program that fetches the last
// value's argument, and one that stores that value. In their tiles, each row
// runs along K.
type lines struct {
	*grid
	store *tile.Program
	dtype ir.DType // of the argument
}

func newLines(k *kernel.Kernel) lines {
	last := len(k.Values) - 1
	arg := k.Values[last].Args[0]
	width := tilePoints
	if !k.Inner && k.Extent(kernel.Row) >= shortRow {
		width = 2 * transposeSide
	}
	l := layout(k, dimsOf(k, kernel.Row), dimsOf(k, kernel.K), width, tilePoints)
	return lines{
		newGrid(k, tile.Spec{Layout: l, Outputs: []int{arg}}),
		tile.Compile(k, tile.Spec{Layout: l, Inputs: []int{last}, Stores: true}),
		k.Values[arg].DType,
	}
}

func (l *lines) begin(t *Team, w *worker) (fetch, store *tile.Machine) {
	w.machines[0].Begin(l.program, t.operands, 0)
	w.machines[1].Begin(l.store, t.operands, 0)
	return &w.machines[0], &w.machines[1]
}

// share runs a loop whose units are bands of rows, one tile high.
func (l *lines) share(t *Team, bands loop, op ir.Op) {
	t.share(bands, ceil(l.rows, l.height), float64(l.height)*float64(l.cols)*float64(l.program.Cost+8*op.Cost()))
}

// scan is a prefix sum. Threads take bands of rows, and go along K a tile at a
// time, with a running total for each row; one row is never shared among threads.
//
// Elements have type T and totals type S. For floats that is float64, which needs
// no blocks to be accurate.
type scan[T, S float32 | float64 | int32 | int64] struct{ lines }

func newScan(k *kernel.Kernel) Kernel {
	l := newLines(k)
	switch l.dtype {
	case ir.Int32:
		return &scan[int32, int32]{l}
	case ir.Int64:
		return &scan[int64, int64]{l}
	}
	return &scan[float32, float64]{l}
}

func (s *scan[T, S]) run(t *Team) { s.share(t, s, ir.CumSum) }

func (s *scan[T, S]) do(t *Team, w *worker, first, end int) {
	fetch, store := s.begin(t, w)
	values, totals := buffer[T](w, 0, s.height*s.width), buffer[S](w, 1, s.height)
	fetch.Out[0] = tile.BlockOf(values, s.width)
	store.In[0] = fetch.Out[0]
	for band := first; band < end; band++ {
		clear(totals)
		for j := range ceil(s.cols, s.width) {
			if t.stopped() {
				return
			}
			at := s.tile(band, j)
			fetch.Run(at)
			for i, total := range totals[:at.Height] {
				row := values[i*s.width:][:at.Width]
				for p, x := range row {
					total += S(x)
					row[p] = T(total)
				}
				totals[i] = total
			}
			store.Run(at)
		}
	}
}
