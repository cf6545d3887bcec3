package kernels

import (
	"unsafe"

	"github.com/reprise/reprise/backend/cpu/internal/simd"
	"github.com/reprise/reprise/backend/cpu/internal/tile"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
)

// matrix is a block of one of a GEMM's operands. Its lines run along K: they are
// rows of the left operand, or columns of the right.
type matrix struct {
	data           unsafe.Pointer
	dtype          ir.DType
	lines, k       int
	lineStep, step int // between lines, and along one, in elements; not negative
}

func (a matrix) transposed() matrix {
	return matrix{a.data, a.dtype, a.k, a.lines, a.step, a.lineStep}
}

// elements returns the memory that a spans.
func elements[T any](a matrix) []T {
	return tile.Slice[T](a.data, (a.lines-1)*a.lineStep+(a.k-1)*a.step+1)
}

// origin is where an access starts in each batch.
type origin struct {
	operand, offset, size int
	batches               tile.Walk

	index   *origin // of the Int32 that picks each batch's matrix, or nil
	dynamic kernel.Dynamic
}

func newOrigin(k *kernel.Kernel, a *kernel.Access) origin {
	o := origin{operand: a.Operand, offset: a.Index.Offset, size: k.Operands[a.Operand].DType.Size()}
	o.batches = tile.NewWalk(k, dimsOf(k, kernel.Batch), a.Index)
	if load := k.MatrixIndex(a); load != nil {
		index := newOrigin(k, &load.Access)
		o.index, o.dynamic = &index, a.Dynamic
	}
	return o
}

// first returns the index of a batch's first element.
func (o *origin) first(t *Team, batch int) int {
	first := o.offset + o.batches.At(batch)
	if o.index != nil {
		first += o.dynamic.Stride * min(max(int(*(*int32)(o.index.start(t, batch))), 0), o.dynamic.Limit-1)
	}
	return first
}

func (o *origin) start(t *Team, batch int) unsafe.Pointer {
	return unsafe.Add(t.operands[o.operand], o.first(t, batch)*o.size)
}

// gemmOperand is an argument of a matmul. One that is a plain strided load is read
// in place. Any other has a prologue, or is decoded, a block at a time. So a
// convolution is an implicit GEMM, whose unfolded input never exists, and nor do
// quantised weights as floats.
type gemmOperand struct {
	dtype  ir.DType // of the blocks, which may yet have to be widened
	lines  int
	across bool // neighbours in memory are in neighbouring lines

	prologue      *tile.Program // nil for a plain load, or quantised weights
	height, width int           // of its tiles

	quantized *quantized // or nil
	windows   *windows   // or nil; it does what the prologue would, in fewer steps

	origin         // of a plain load
	lineStep, step int
}

// stagePoints is the size of a prologue's tiles. Most only copy, and use no register.
const stagePoints = 4 * tilePoints

func newGEMMOperand(k *kernel.Kernel, value int, role kernel.Role) *gemmOperand {
	batch, lines, kDims := dimsOf(k, kernel.Batch), dimsOf(k, role), dimsOf(k, kernel.K)
	v := &k.Values[value]
	f := &gemmOperand{dtype: v.DType, lines: k.Extent(role)}
	if f.quantized, f.across = newQuantized(k, value, role); f.quantized != nil {
		return f
	}
	if v.Op == ir.Cast && v.DType == ir.Float32 && k.Values[v.Args[0]].DType.IsFloat() {
		v = &k.Values[v.Args[0]]
	}
	if v.Op == ir.Load && v.DType.IsFloat() && v.Bounds == nil && (v.Dynamic.Limit == 0 || k.MatrixIndex(&v.Access) != nil) {
		across, along := tile.NewWalk(k, lines, v.Index), tile.NewWalk(k, kDims, v.Index)
		_, f.lineStep = across.Run()
		_, f.step = along.Run()
		if kDims == nil {
			f.step = 1
		}
		if across.Linear() && along.Linear() && f.lineStep >= 0 && f.step >= 0 && (f.lineStep == 1 || f.step == 1) {
			f.dtype, f.across = v.DType, f.step != 1
			f.origin = newOrigin(k, &v.Access)
			return f
		}
	}

	loads := loadsOf(k, value)
	windows := newWindows(k, &k.Values[value], lines, kDims)
	f.across = windows.halves() || f.dtype.IsFloat() && walkCost(k, lines, loads) < walkCost(k, kDims, loads)
	l := layout(k, lines, kDims, 512, stagePoints)
	if f.across {
		l = layout(k, kDims, lines, 256, stagePoints)
	}
	if l.Fixed = batch; f.across {
		f.windows = windows
	}
	f.prologue, f.height, f.width = tile.Compile(k, tile.Spec{Layout: l, Outputs: []int{value}}), l.Height, l.Width
	return f
}

// plain reports whether f is read in place.
func (f *gemmOperand) plain() bool { return f.prologue == nil && f.quantized == nil }

// fetcher reads blocks of an operand in one batch.
type fetcher struct {
	*gemmOperand
	w    *worker
	side int // which of the worker's machines and buffers it uses

	base    unsafe.Pointer // of a plain load, or of windows
	weights simd.Quantized
}

func (f *gemmOperand) begin(t *Team, w *worker, side, batch int) fetcher {
	r := fetcher{gemmOperand: f, w: w, side: side}
	switch {
	case f.windows != nil:
		r.base = f.windows.start(t, batch)
	case f.prologue != nil:
		w.machines[side].Begin(f.prologue, t.operands, batch)
	case f.quantized != nil:
		r.weights = f.quantized.start(t, batch)
	default:
		r.base = f.start(t, batch)
	}
	return r
}

// fetch returns the block of lines [first, first+lines), over [from, from+k) along K.
func (f fetcher) fetch(first, lines, from, k int) matrix {
	size := f.dtype.Size()
	switch {
	case f.quantized != nil && f.across:
		return f.unpack(from, k, first, lines).transposed()
	case f.quantized != nil:
		return f.unpack(first, lines, from, k)
	case f.prologue == nil:
		return matrix{unsafe.Add(f.base, (first*f.lineStep+from*f.step)*size), f.dtype, lines, k, f.lineStep, f.step}
	}
	all := tile.Tile{Row: first, Height: lines, Col: from, Width: k}
	if f.across {
		all = tile.Tile{Row: from, Height: k, Col: first, Width: lines}
	}
	stride := padded(all.Width)
	block := tile.BlockOf(buffer[byte](f.w, f.side, all.Height*stride*size), stride*size)
	if m := &f.w.machines[f.side]; f.windows != nil {
		f.windows.unfold(tile.Slice[float32](block.Data, all.Height*stride), stride, f.base, all)
	} else {
		runTiles(m, &m.Out[0], block, size, all, f.height, f.width)
	}
	if f.across {
		return matrix{block.Data, f.dtype, lines, k, 1, stride}
	}
	return matrix{block.Data, f.dtype, lines, k, stride, 1}
}

// padded returns a stride for rows of n floats that is an odd number of cache
// lines, so that a column of them spreads over all of the cache's sets.
func padded(n int) int { return roundUp(n, 16) | 16 }

// runTiles runs a machine on the tiles of a region, pointing one of its ports at
// the matching part of a block whose elements have a size.
func runTiles(m *tile.Machine, port *tile.Block, b tile.Block, size int, all tile.Tile, height, width int) {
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
