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

// shortSum is such a kernel of sums. It lays the outputs in tiles as an elementwise kernel
// does, and adds one term at a time to a whole tile of totals, which stay in L1. So a
// window's term is a block of the input, read in place, and its weight is one number.
type shortSum struct {
	*grid                     // whose program does the stores
	first, next *tile.Program // for the first term and for the others; K is the end of their Fixed axis
	kLen        int
	sizes       []int // of each sum's elements
}

func newShortSum(k *kernel.Kernel) *shortSum {
	l, sums := mapLayout(k), reductionsOf(k)
	if l.Fixed != nil { // every load is a block, so few registers are needed and a tile may be larger
		l.Height = evenly(tile.Extent(k, l.Rows), 4*l.Height, 1)
	}
	s := &shortSum{grid: newGrid(k, tile.Spec{Layout: l, Inputs: sums, Stores: true}), kLen: k.Extent(kernel.K)}

	adding := &kernel.Kernel{Dims: k.Dims, Operands: k.Operands, Values: slices.Clone(k.Values)}
	var terms, totals []int
	for _, i := range sums {
		v, total := k.Values[i], len(adding.Values)
		adding.Values = append(adding.Values, kernel.Value{Op: ir.Const, DType: v.DType})
		adding.Values[i] = kernel.Value{Op: ir.Add, DType: v.DType, Args: []int{total, v.Args[0]}}
		terms, totals, s.sizes = append(terms, v.Args[0]), append(totals, total), append(s.sizes, v.DType.Size())
	}
	l.Fixed = slices.Concat(l.Fixed, dimsOf(k, kernel.K))
	s.first = tile.Compile(adding, tile.Spec{Layout: l, Outputs: terms})
	s.next = tile.Compile(adding, tile.Spec{Layout: l, Inputs: totals, Outputs: sums})
	return s
}

func (s *shortSum) run(t *Team) {
	adding := float64(s.height*s.width) * float64(s.kLen*s.next.Cost)
	t.share(s, s.fixed*ceil(s.rows, s.height)*ceil(s.cols, s.width), adding+s.tileCost())
}

func (s *shortSum) do(t *Team, w *worker, first, end int) {
	m, room := &w.machines[0], s.height*s.width*partialSize
	totals := buffer[byte](w, 0, len(s.sizes)*room)
	down, across := ceil(s.rows, s.height), ceil(s.cols, s.width)
	for n := first; n < end; n++ {
		fixed, at := n/across/down, s.tile(n/across%down, n%across)
		run := func(p *tile.Program, fixed int) {
			m.Begin(p, t.operands, fixed)
			for i, size := range s.sizes {
				m.In[i] = tile.BlockOf(totals[i*room:], at.Width*size)
				m.Out[i] = m.In[i]
			}
			m.Run(at)
		}
		run(s.first, fixed*s.kLen)
		for term := 1; term < s.kLen; term++ {
			run(s.next, fixed*s.kLen+term)
		}
		run(s.program, fixed)
	}
}
