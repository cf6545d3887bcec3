package kernels

import (
	"slices"

	"github.com/reprise/reprise/backend/cpu/internal/tile"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
)

// isShortReduce reports whether k reduces a few terms down each of very many columns,
// as a depthwise convolution does. Each column's terms are combined in order.
func isShortReduce(k *kernel.Kernel) bool {
	return !k.Inner && k.Extent(kernel.K) <= 64 && k.Extent(kernel.Row) >= 2*tilePoints
}

func onlySums(k *kernel.Kernel) bool {
	return !slices.ContainsFunc(reductionsOf(k), func(i int) bool { return k.Values[i].Op != ir.ReduceSum })
}

// isPooling reports whether k stores only the maxima of very many small windows. Any order gives the same.
func isPooling(k *kernel.Kernel) bool {
	rows, window, reductions := dimsOf(k, kernel.Row), dimsOf(k, kernel.K), reductionsOf(k)
	storesWindow := func(s kernel.Store) bool {
		return slices.ContainsFunc(window, func(d int) bool { return s.Index.Strides[d] != 0 })
	}
	return len(reductions) == 1 && k.Values[reductions[0]].Op == ir.ReduceMax && !slices.ContainsFunc(k.Stores, storesWindow) &&
		len(window) > 1 && k.Extent(kernel.K) <= 16 && k.Extent(kernel.Row) >= 2*tilePoints && k.Dims[rows[len(rows)-1]].Size >= shortRow
}

// shortSum is such a kernel of sums, or a pooling. It lays the outputs in tiles as an elementwise kernel
// does, and adds one term at a time to a whole tile of totals, which stay in L1. So a
// window's term is a block of the input, read in place, and its weight is one number.
type shortSum struct {
	*grid                     // whose program does the stores
	first, next *tile.Program // for the first term and for the others; K is the end of their Fixed axis
	kLen        int
	sizes       []int // of each sum's elements

	// pitch is the distance between rows of totals. If flat is set it is that between the
	// input's rows too, so a term is added to all rows in one run, and to the gaps between them.
	pitch int
	flat  bool
}

func newShortSum(k *kernel.Kernel) *shortSum {
	l, sums, dims := mapLayout(k), reductionsOf(k), dimsOf(k, kernel.Row)
	adding := &kernel.Kernel{Dims: slices.Clone(k.Dims), Operands: k.Operands, Values: slices.Clone(k.Values)}
	s := &shortSum{kLen: k.Extent(kernel.K)}
	if s.pitch, s.flat = pitchOf(k, sums); s.flat {
		down, across := len(dims)-2, len(dims)-1
		height, width := k.Dims[down].Size, k.Dims[across].Size
		l = tile.Layout{Fixed: dims[:down], Rows: dims[down:across], Cols: dims[across:], Width: width}
		l.Height = evenly(height, max(rowTilePoints/s.pitch, 1), 1)
		adding.Dims[across].Size = (height-1)*s.pitch + width
	} else {
		s.pitch = l.Width
	}
	s.grid = newGrid(k, tile.Spec{Layout: l, Inputs: sums, Stores: true})
	if s.flat {
		l.Height, l.Width = 1, l.Height*s.pitch
	}

	var terms, totals []int
	for _, i := range sums {
		v, total := k.Values[i], len(adding.Values)
		adding.Values = append(adding.Values, kernel.Value{Op: ir.Const, DType: v.DType})
		adding.Values[i] = kernel.Value{Op: ir.Add, DType: v.DType, Args: []int{total, v.Args[0]}}
		if v.Op == ir.ReduceMax {
			adding.Values[i].Op = ir.Max
		}
		terms, totals, s.sizes = append(terms, v.Args[0]), append(totals, total), append(s.sizes, v.DType.Size())
	}
	l.Fixed = slices.Concat(l.Fixed, dimsOf(k, kernel.K))
	s.first = tile.Compile(adding, tile.Spec{Layout: l, Outputs: terms})
	s.next = tile.Compile(adding, tile.Spec{Layout: l, Inputs: totals, Outputs: sums})
	return s
}

// pitchOf returns the distance between rows, if all that the sums read along k's last two
// dimensions of outputs has the same one, and the gaps are shorter than the rows.
func pitchOf(k *kernel.Kernel, sums []int) (pitch int, ok bool) {
	across := len(dimsOf(k, kernel.Row)) - 1
	if across < 1 {
		return 0, false
	}
	for i, needed := range k.Needed(nil, sums...) {
		v := &k.Values[i]
		if !needed || v.Index.Strides == nil && v.Bounds == nil {
			continue
		}
		if v.Op != ir.Load || v.Bounds != nil || v.Dynamic.Limit > 0 {
			return 0, false
		}
		switch down, step := v.Index.Strides[across-1], v.Index.Strides[across]; {
		case step == 1 && down > 0 && (pitch == 0 || pitch == down):
			pitch = down
		case step != 0 || down != 0:
			return 0, false
		}
	}
	width := k.Dims[across].Size
	return pitch, width <= pitch && pitch < 2*width && pitch <= rowTilePoints
}

func (s *shortSum) run(t *Team) {
	adding := float64(s.height*s.width) * float64(s.kLen*s.next.Cost)
	t.share(s, s.fixed*ceil(s.rows, s.height)*ceil(s.cols, s.width), adding+s.tileCost())
}

func (s *shortSum) do(t *Team, w *worker, first, end int) {
	m, room := &w.machines[0], s.height*s.pitch*partialSize
	totals := buffer[byte](w, 0, len(s.sizes)*room)
	down, across := ceil(s.rows, s.height), ceil(s.cols, s.width)
	for n := first; n < end; n++ {
		fixed, at := n/across/down, s.tile(n/across%down, n%across)
		terms := at
		if s.flat {
			terms = tile.Tile{Height: 1, Col: at.Row * s.pitch, Width: (at.Height-1)*s.pitch + at.Width}
		}
		run := func(p *tile.Program, fixed int, at tile.Tile) {
			m.Begin(p, t.operands, fixed)
			for i, size := range s.sizes {
				m.In[i] = tile.BlockOf(totals[i*room:], s.pitch*size)
				m.Out[i] = m.In[i]
			}
			m.Run(at)
		}
		run(s.first, fixed*s.kLen, terms)
		for term := 1; term < s.kLen; term++ {
			run(s.next, fixed*s.kLen+term, terms)
		}
		run(s.program, fixed, at)
	}
}
