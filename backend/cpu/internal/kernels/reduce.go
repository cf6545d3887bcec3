package kernels

import (
	"math"
	"slices"
	"unsafe"

	"github.com/reprise/reprise/backend/cpu/internal/tile"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
)

// MaxRow is the longest row that a Reduce kernel keeps in cache as one tile.
const MaxRow = 1 << 16

// rowTilePoints is the size of a tile of whole rows. It is larger than others, since
// an op on one number for each row, such as a norm's mean, costs as much for two
// rows as for ten.
const rowTilePoints = 4 * tilePoints

// reduceSplit is how a Reduce kernel's K is split, which decides the order of its
// additions. A tile reduces one block. A chunk's blocks are combined in order, and
// then so are the chunks.
type reduceSplit struct {
	rows, kLen int
	columns    bool // the tile has K down its rows, so that each column is one reduction
	block      int  // in points
	chunk      int  // in blocks
	chunks     int
}

// columnWidth is the most rows of a kernel that are reduced side by side.
const columnWidth = 256

func splitReduce(k *kernel.Kernel) reduceSplit {
	c := reduceSplit{rows: k.Extent(kernel.Row), kLen: k.Extent(kernel.K)}
	c.columns = c.rows >= 8 && (c.kLen < 8 || !k.Inner)
	points := 1
	switch {
	case isShortReduce(k):
		c.block = c.kLen
	case k.Inner && c.rows >= 8 && c.kLen <= 32 && anyOrderDoes(k):
		c.columns, c.block = true, c.kLen
	case c.columns:
		points = min(c.rows, columnWidth)
		c.block = max(2*tilePoints/points, 8)
	case c.kLen <= MaxRow:
		c.block = MaxRow
	case anyOrderDoes(k):
		c.block = 8 * tilePoints
	default:
		c.block = 2 * tilePoints
	}
	c.block = min(c.block, c.kLen)
	blocks := ceil(c.kLen, c.block)
	c.chunk = max(ceil(minTask, points*c.block), int(math.Sqrt(float64(blocks))))
	c.chunks = ceil(blocks, c.chunk)
	return c
}

// anyOrderDoes reports whether none of k's reductions rounds, so that their order changes no bit.
func anyOrderDoes(k *kernel.Kernel) bool {
	return !slices.ContainsFunc(k.Values, func(v kernel.Value) bool {
		return (v.Op == ir.ReduceSum || v.Op == ir.ReduceProd) && v.DType.IsFloat()
	})
}

// partialSize is the room for one partial result of any type.
const partialSize = 8

// scratch returns the room for each reduction's result in each chunk and row.
func (c reduceSplit) scratch(k *kernel.Kernel) int {
	if c.block == c.kLen {
		return 0
	}
	return len(reductionsOf(k)) * c.chunks * c.rows * partialSize
}

func reductionsOf(k *kernel.Kernel) []int {
	var values []int
	for i, v := range k.Values {
		if v.Op.Class() == ir.Reduction {
			values = append(values, i)
		}
	}
	return values
}

// longReduce is a Reduce kernel whose K does not fit in a tile. It leaves
// partial results in scratch, and a second pass joins them and does the stores.
type longReduce struct {
	reduceSplit
	side          int // the rows of the kernel in one tile
	reduce, store *tile.Program
	results       []reduction
}

type reduction struct {
	size int
	join func(dst, src unsafe.Pointer, n int)
}

// newReduce compiles a reduction. If K fits in a tile, each tile reduces whole rows
// and does the stores, so a softmax or a norm reads its input once. Otherwise it
// is split-K: threads reduce chunks of K, and a second pass combines them.
func newReduce(k *kernel.Kernel) Kernel {
	if isShortReduce(k) && onlySums(k) || isPooling(k) {
		return newShortSum(k)
	}
	c := splitReduce(k)
	rows, alongK := dimsOf(k, kernel.Row), dimsOf(k, kernel.K)
	side := min(c.rows, max(rowTilePoints/c.block, 1))
	l := tile.Layout{Rows: rows, Cols: alongK, Height: side, Width: c.block}
	if c.columns {
		// Wider tiles read longer runs of memory. They add in the same order.
		times := min(max(c.chunks*ceil(c.rows, columnWidth)/tasksPerThread, 1), 4)
		if c.block == c.kLen {
			times = 1
		}
		side = evenly(c.rows, times*columnWidth, 16)
		l = tile.Layout{Rows: alongK, Cols: rows, Height: c.block, Width: side}
	}
	if c.block == c.kLen && !c.columns && side == 1 && isFolded(k) {
		l = tile.Layout{Fixed: rows, Rows: alongK[:1], Cols: alongK[1:], Height: k.Dims[alongK[0]].Size, Width: k.Dims[alongK[1]].Size}
		return newGrid(k, tile.Spec{Layout: l, Stores: true, Folded: true})
	}
	if c.block == c.kLen {
		g := newGrid(k, tile.Spec{Layout: l, Stores: true})
		if times := min(g.tiles()/fewestTiles, lightTimes); g.program.Light && !c.columns && times > 1 {
			l.Height *= times
			return newGrid(k, tile.Spec{Layout: l, Stores: true})
		}
		return g
	}

	values := reductionsOf(k)
	r := &longReduce{
		reduceSplit: c,
		side:        side,
		reduce:      tile.Compile(k, tile.Spec{Layout: l, Outputs: values}),
		store: tile.Compile(k, tile.Spec{
			Layout: tile.Layout{Cols: rows, Height: 1, Width: side}, Inputs: values, Stores: true,
		}),
	}
	for _, i := range values {
		v := &k.Values[i]
		r.results = append(r.results, reduction{v.DType.Size(), tile.Joiner(v.Op, v.DType)})
	}
	return r
}

// isFolded reports whether k's K is a matrix in which each operand is either contiguous, or has one element
// for each row, as a group norm's channels have one gain each. That element need not be spread along K.
func isFolded(k *kernel.Kernel) bool {
	const shortest = 64 // a row worth an op of its own
	alongK := dimsOf(k, kernel.K)
	if len(alongK) != 2 || k.Dims[alongK[1]].Size < shortest {
		return false
	}
	breaks := func(a kernel.Access) bool {
		if a.Bounds != nil || a.Dynamic.Limit > 0 {
			return true
		}
		down, across := a.Index.Strides[alongK[0]], a.Index.Strides[alongK[1]]
		return across != 0 && (across != 1 || down != k.Dims[alongK[1]].Size)
	}
	return !slices.ContainsFunc(k.Stores, func(s kernel.Store) bool { return breaks(s.Access) }) &&
		!slices.ContainsFunc(k.Values, func(v kernel.Value) bool { return v.Op == ir.Dequantize || v.Op == ir.Load && breaks(v.Access) })
}

func (r *longReduce) run(t *Team) {
	groups := ceil(r.rows, r.side)
	t.share(r, r.chunks*groups, float64(r.chunk*r.block*r.side)*float64(r.reduce.Cost))
	t.share((*reduceJoin)(r), groups, float64(r.side*(r.chunks*len(r.results)+r.store.Cost)))
}

// partial returns the place of a reduction's result for a chunk and a row.
func (r *longReduce) partial(t *Team, result, chunk, row int) unsafe.Pointer {
	return unsafe.Add(t.scratch, (result*r.chunks+chunk)*r.rows*partialSize+row*r.results[result].size)
}

func (r *longReduce) do(t *Team, w *worker, first, end int) {
	m := &w.machines[0]
	m.Begin(r.reduce, t.operands, 0)
	latest := buffer[[partialSize]byte](w, 0, len(r.results)*r.side)
	groups := ceil(r.rows, r.side)
	for unit := first; unit < end; unit++ {
		chunk, row := unit/groups, unit%groups*r.side
		rows := min(r.side, r.rows-row)
		for b := range min(r.chunk, ceil(r.kLen, r.block)-chunk*r.chunk) {
			if t.stopped() {
				return
			}
			for i, result := range r.results {
				m.Out[i] = tile.Block{Data: unsafe.Pointer(&latest[i*r.side]), Stride: result.size}
				if b == 0 {
					m.Out[i].Data = r.partial(t, i, chunk, row)
				}
			}
			at := (chunk*r.chunk + b) * r.block
			if n := min(r.block, r.kLen-at); r.columns {
				m.Run(tile.Tile{Row: at, Height: n, Col: row, Width: rows})
			} else {
				m.Run(tile.Tile{Row: row, Height: rows, Col: at, Width: n})
			}
			for i := 0; b > 0 && i < len(r.results); i++ {
				r.results[i].join(r.partial(t, i, chunk, row), m.Out[i].Data, rows)
			}
		}
	}
}

// reduceJoin is the second pass of a longReduce.
type reduceJoin longReduce

func (j *reduceJoin) do(t *Team, w *worker, first, end int) {
	r, m := (*longReduce)(j), &w.machines[0]
	m.Begin(r.store, t.operands, 0)
	for group := first; group < end; group++ {
		row := group * r.side
		rows := min(r.side, r.rows-row)
		for i, result := range r.results {
			m.In[i] = tile.Block{Data: r.partial(t, i, 0, row)}
			for chunk := 1; chunk < r.chunks; chunk++ {
				result.join(m.In[i].Data, r.partial(t, i, chunk, row), rows)
			}
		}
		m.Run(tile.Tile{Height: 1, Col: row, Width: rows})
	}
}
