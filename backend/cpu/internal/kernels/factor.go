package kernels

import (
	"unsafe"

	"github.com/reprise/reprise/backend/cpu/internal/simd"
	"github.com/reprise/reprise/backend/cpu/internal/tile"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
)

// matrix is a block of one of a product's factors. Its lines are rows of the
// left factor, or columns of the right.
type matrix struct {
	data           unsafe.Pointer
	dtype          ir.DType
	lines, depth   int
	lineStep, step int // between lines, and along one, in elements; not negative
}

func (a matrix) transposed() matrix {
	return matrix{a.data, a.dtype, a.depth, a.lines, a.step, a.lineStep}
}

// elements returns the memory that a spans.
func elements[T any](a matrix) []T {
	return tile.Slice[T](a.data, (a.lines-1)*a.lineStep+(a.depth-1)*a.step+1)
}

// origin is where an access starts in each batch.
type origin struct {
	operand, offset, size int
	batches               tile.Walk
}

func newOrigin(k *kernel.Kernel, a *kernel.Access) origin {
	return origin{a.Operand, a.Index.Offset, k.Operands[a.Operand].DType.Size(), tile.NewWalk(k, dimsOf(k, kernel.Batch), a.Index)}
}

func (o *origin) start(t *Team, batch int) unsafe.Pointer {
	return unsafe.Add(t.operands[o.operand], (o.offset+o.batches.At(batch))*o.size)
}

// factor is an argument of a product. One that is a plain strided load is read
// where it lies. Any other is computed a block at a time, so that the unfolded
// input of a convolution never exists, nor do quantised weights as floats.
type factor struct {
	dtype  ir.DType // of the blocks, which may yet have to be widened
	lines  int
	across bool // neighbours in memory are in neighbouring lines

	program       *tile.Program // nil for a plain load, or quantised weights
	height, width int           // of its tiles

	quantized *quantized // or nil
	widens    bool       // they are fetched as widened blocks, not as floats

	origin         // of a plain load
	lineStep, step int
}

// stagePoints is the size of a factor's tiles. Most only copy, and use no register.
const stagePoints = 4 * tilePoints

func newFactor(k *kernel.Kernel, value int, role kernel.Role) *factor {
	batch, lines, depth := dimsOf(k, kernel.Batch), dimsOf(k, role), dimsOf(k, kernel.K)
	v := &k.Values[value]
	f := &factor{dtype: v.DType, lines: k.Extent(role)}
	if f.quantized, f.across = newQuantized(k, value, role); f.quantized != nil {
		return f
	}
	if v.Op == ir.Cast && v.DType == ir.Float32 && k.Values[v.Args[0]].DType.IsFloat() {
		v = &k.Values[v.Args[0]]
	}
	if v.Op == ir.Load && v.DType.IsFloat() && v.Bounds == nil && v.Dynamic.Limit == 0 {
		across, along := tile.NewWalk(k, lines, v.Index), tile.NewWalk(k, depth, v.Index)
		_, f.lineStep = across.Run()
		_, f.step = along.Run()
		if depth == nil {
			f.step = 1
		}
		if across.Linear() && along.Linear() && f.lineStep >= 0 && f.step >= 0 && (f.lineStep == 1 || f.step == 1) {
			f.dtype, f.across = v.DType, f.step != 1
			f.origin = newOrigin(k, &v.Access)
			return f
		}
	}

	loads := loadsOf(k, value)
	f.across = f.dtype.IsFloat() && walkCost(k, lines, loads) < walkCost(k, depth, loads)
	l := layout(k, lines, depth, 512, stagePoints)
	if f.across {
		l = layout(k, depth, lines, 256, stagePoints)
	}
	l.Fixed = batch
	f.program, f.height, f.width = tile.Compile(k, tile.Spec{Layout: l, Outputs: []int{value}}), l.Height, l.Width
	return f
}

// plain reports whether f is read where it lies.
func (f *factor) plain() bool { return f.program == nil && f.quantized == nil }

// fetcher reads blocks of a factor in one batch.
type fetcher struct {
	*factor
	w    *worker
	side int // which of the worker's machines and buffers it uses

	base    unsafe.Pointer // of a plain load
	weights simd.Quantized
}

func (f *factor) begin(t *Team, w *worker, side, batch int) fetcher {
	r := fetcher{factor: f, w: w, side: side}
	switch {
	case f.program != nil:
		w.machines[side].Begin(f.program, t.operands, batch)
	case f.quantized != nil:
		r.weights = f.quantized.start(t, batch)
	default:
		r.base = f.start(t, batch)
	}
	return r
}

// fetch returns so many lines from the first, from a depth on.
func (f fetcher) fetch(first, lines, from, depth int) matrix {
	size := f.dtype.Size()
	switch {
	case f.widens:
		return f.widen(first, lines, from/simd.BlockSize, depth/simd.BlockSize)
	case f.quantized != nil && f.across:
		return f.unpack(from, depth, first, lines).transposed()
	case f.quantized != nil:
		return f.unpack(first, lines, from, depth)
	case f.program == nil:
		return matrix{unsafe.Add(f.base, (first*f.lineStep+from*f.step)*size), f.dtype, lines, depth, f.lineStep, f.step}
	}
	all := tile.Tile{Row: first, Height: lines, Col: from, Width: depth}
	if f.across {
		all = tile.Tile{Row: from, Height: depth, Col: first, Width: lines}
	}
	stride := padded(all.Width)
	block := tile.BlockOf(buffer[byte](f.w, f.side, all.Height*stride*size), stride*size)
	m := &f.w.machines[f.side]
	sweep(m, &m.Out[0], block, size, all, f.height, f.width)
	if f.across {
		return matrix{block.Data, f.dtype, lines, depth, 1, stride}
	}
	return matrix{block.Data, f.dtype, lines, depth, stride, 1}
}

// padded returns a stride for rows of n floats that is an odd number of cache
// lines, so that a column of them spreads over all of the cache's sets.
func padded(n int) int { return roundUp(n, 16) | 16 }

// sweep runs a machine on the tiles of a region, pointing one of its ports at
// the matching part of a block whose elements have a size.
func sweep(m *tile.Machine, port *tile.Block, b tile.Block, size int, all tile.Tile, height, width int) {
	for i := 0; i < all.Height; i += height {
		for j := 0; j < all.Width; j += width {
			*port = tile.Block{Data: unsafe.Add(b.Data, i*b.Stride+j*size), Stride: b.Stride}
			m.Run(tile.Tile{
				Row: all.Row + i, Height: min(height, all.Height-i),
				Col: all.Col + j, Width: min(width, all.Width-j),
			})
		}
	}
}
