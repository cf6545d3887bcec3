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

// newLines makes tiles of at least so many rows, if k has several times that.
func newLines(k *kernel.Kernel, height int) lines {
	last := len(k.Values) - 1
	arg := k.Values[last].Args[0]
	width := tilePoints
	if !k.Inner && k.Extent(kernel.Row) >= shortRow {
		width = 2 * transposeSide
	}
	if k.Extent(kernel.Row) < 4*height {
		height = 1
	}
	l := layout(k, dimsOf(k, kernel.Row), dimsOf(k, kernel.K), width, height*tilePoints)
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

// scan is a prefix sum or product. Threads take bands of rows, and go along K a tile at a
// time, with a running total for each row; one row is never shared among threads.
//
// Elements have type T and totals type S. For floats that is float64, which needs
// no blocks to be accurate.
type scan[T, S float32 | float64 | int32 | int64] struct {
	lines
	product bool
}

func newScan(k *kernel.Kernel) Kernel {
	l, product := newLines(k, 4), k.Values[len(k.Values)-1].Op == ir.CumProd
	switch l.dtype {
	case ir.Int32:
		return &scan[int32, int32]{l, product}
	case ir.Int64:
		return &scan[int64, int64]{l, product}
	}
	return &scan[float32, float64]{l, product}
}

func (s *scan[T, S]) run(t *Team) { s.share(t, s, ir.CumSum) }

func (s *scan[T, S]) do(t *Team, w *worker, first, end int) {
	fetch, store := s.begin(t, w)
	values, totals := buffer[T](w, 0, s.height*s.width), buffer[S](w, 1, s.height)
	fetch.Out[0] = tile.BlockOf(values, s.width)
	store.In[0] = fetch.Out[0]
	start, one, four := S(0), accumulate[T, S], accumulateFour[T, S]
	if s.product {
		start, one, four = 1, multiply[T, S], multiplyFour[T, S]
	}
	for band := first; band < end; band++ {
		for i := range totals {
			totals[i] = start
		}
		for j := range ceil(s.cols, s.width) {
			if t.stopped() {
				return
			}
			at := s.tile(band, j)
			fetch.Run(at)
			row, i := func(i int) []T { return values[i*s.width:][:at.Width] }, 0
			for ; i+4 <= at.Height; i += 4 {
				four((*[4]S)(totals[i:]), row(i), row(i+1), row(i+2), row(i+3))
			}
			for ; i < at.Height; i++ {
				totals[i] = one(totals[i], row(i))
			}
			store.Run(at)
		}
	}
}

// accumulate replaces each element of a row with the total so far, and returns the last.
func accumulate[T, S float32 | float64 | int32 | int64](total S, row []T) S {
	for p, x := range row {
		total += S(x)
		row[p] = T(total)
	}
	return total
}

// accumulateFour takes rows side by side, since each addition waits for the last in its row.
func accumulateFour[T, S float32 | float64 | int32 | int64](totals *[4]S, a, b, c, d []T) {
	sa, sb, sc, sd := totals[0], totals[1], totals[2], totals[3]
	b, c, d = b[:len(a)], c[:len(a)], d[:len(a)]
	for p := range a {
		sa, sb, sc, sd = sa+S(a[p]), sb+S(b[p]), sc+S(c[p]), sd+S(d[p])
		a[p], b[p], c[p], d[p] = T(sa), T(sb), T(sc), T(sd)
	}
	*totals = [4]S{sa, sb, sc, sd}
}

// multiply is as accumulate, for a product.
func multiply[T, S float32 | float64 | int32 | int64](total S, row []T) S {
	for p, x := range row {
		total *= S(x)
		row[p] = T(total)
	}
	return total
}

func multiplyFour[T, S float32 | float64 | int32 | int64](totals *[4]S, a, b, c, d []T) {
	sa, sb, sc, sd := totals[0], totals[1], totals[2], totals[3]
	b, c, d = b[:len(a)], c[:len(a)], d[:len(a)]
	for p := range a {
		sa, sb, sc, sd = sa*S(a[p]), sb*S(b[p]), sc*S(c[p]), sd*S(d[p])
		a[p], b[p], c[p], d[p] = T(sa), T(sb), T(sc), T(sd)
	}
	*totals = [4]S{sa, sb, sc, sd}
}
