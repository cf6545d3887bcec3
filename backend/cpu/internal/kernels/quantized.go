package kernels

import (
	"unsafe"

	"github.com/reprise/reprise/backend/cpu/internal/simd"
	"github.com/reprise/reprise/backend/cpu/internal/tile"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
)

// quantized is a factor that is evenly spaced rows of whole blocks of weights.
// The rows are the factor's lines, or go across them.
type quantized struct {
	kernel.Quantized
	blocks, rowBlocks int // in the operands, and from one row to the next
	batches           tile.Walk
}

// newQuantized returns nil unless a factor with lines along a role is such rows.
func newQuantized(k *kernel.Kernel, value int, role kernel.Role) (q *quantized, across bool) {
	weights, ok := k.Quantized(value)
	if !ok {
		return nil, false
	}
	along := kernel.K
	if across = !k.BlocksAlong(weights, along); across {
		along, role = role, along
	}
	row, rows := tile.NewWalk(k, dimsOf(k, along), weights.Index), tile.NewWalk(k, dimsOf(k, role), weights.Index)
	_, stride := rows.Run()
	if !k.BlocksAlong(weights, along) || !row.Linear() || !rows.Linear() || stride < 0 {
		return nil, false
	}
	batches := tile.NewWalk(k, dimsOf(k, kernel.Batch), weights.Index)
	return &quantized{weights, k.Operands[weights.Scales].Len, stride / ir.BlockSize, batches}, across
}

// start returns the weights from the first of a batch on.
func (q *quantized) start(t *Team, batch int) simd.Quantized {
	all := simd.Quantized{
		Bits:   q.Bits,
		Fields: tile.Slice[byte](t.operands[q.Words], q.blocks*ir.BlockSize/8*q.Bits),
		Scales: tile.Slice[simd.BFloat16](t.operands[q.Scales], q.blocks),
	}
	first := (q.Index.Offset + q.batches.At(batch)) / ir.BlockSize
	return all.Blocks(first, q.blocks-first)
}

// weightsAt returns the weights from a block of a row on.
func (f fetcher) weightsAt(row, block int) simd.Quantized {
	first := row*f.quantized.rowBlocks + block
	return f.weights.Blocks(first, len(f.weights.Scales)-first)
}

// unpack returns some rows of the weights, from a column on, as lines of floats.
func (f fetcher) unpack(row, rows, col, cols int) matrix {
	skip := col % ir.BlockSize
	blocks := ceil(skip+cols, ir.BlockSize)
	stride := padded(blocks * ir.BlockSize)
	buf := buffer[float32](f.w, f.side, rows*stride)
	f.weightsAt(row, col/ir.BlockSize).Unpack(buf, stride, f.quantized.rowBlocks, rows, blocks)
	return matrix{unsafe.Pointer(&buf[skip]), ir.Float32, rows, cols, stride, 1}
}

// widen returns some blocks of some rows, as lines of words for simd.GemmBlocks.
func (f fetcher) widen(row, rows, block, blocks int) matrix {
	words := blocks * simd.BlockWords
	buf := buffer[float32](f.w, f.side, rows*padded(words))
	f.weightsAt(row, block).Widen(buf, padded(words), f.quantized.rowBlocks, rows, blocks)
	return matrix{unsafe.Pointer(&buf[0]), ir.Float32, rows, words, padded(words), 1}
}

// streams reports whether the right factor's weights go straight into dot
// products, rather than being unpacked a whole block of the product at a time.
func (mm *matmul) streams() bool {
	return mm.method == dots && mm.right.quantized != nil && !mm.right.across
}

// dots sets c to the product of x and so many of f's lines from the first, from
// a depth on that is a multiple of the block size.
func (f fetcher) dots(c []float32, stride int, x matrix, first, lines, from int) {
	if x.lines == 1 {
		f.weightsAt(first, from/ir.BlockSize).Dots(c[:lines], elements[float32](x), f.quantized.rowBlocks)
		return
	}
	const few = 4 // lines, which stay in L1 while each row of x passes
	for j := 0; j < lines; j += few {
		weights[float32]{}.dots(f.w, c[j:], stride, x, f.unpack(first+j, min(few, lines-j), from, x.depth))
	}
}
