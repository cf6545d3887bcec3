package kernels

import (
	"unsafe"

	"github.com/reprise/reprise/backend/cpu/internal/simd"
	"github.com/reprise/reprise/backend/cpu/internal/tile"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
)

// quantized is an operand of a matmul that is evenly spaced rows of whole blocks of
// weights. The rows are the operand's lines, or go across them.
type quantized struct {
	*kernel.Value
	block     int // in weights
	rowBlocks int // from one row to the next
	origin    origin
}

// newQuantized returns nil unless an operand with lines along a role is such rows,
// in a format that package simd decodes. Any other goes through the plain decoder, in a tile program.
func newQuantized(k *kernel.Kernel, value int, role kernel.Role) (q *quantized, across bool) {
	v := &k.Values[value]
	if !simd.Decodes(v.Weights.Format) {
		return nil, false
	}
	along := kernel.K
	if across = !k.BlocksAlong(v, along); across {
		along, role = role, along
	}
	row, rows := tile.NewWalk(k, dimsOf(k, along), v.Index), tile.NewWalk(k, dimsOf(k, role), v.Index)
	_, stride := rows.Run()
	if !k.BlocksAlong(v, along) || !row.Linear() || !rows.Linear() || stride < 0 {
		return nil, false
	}
	block := v.Weights.Format.Block
	return &quantized{v, block, stride / block, newOrigin(k, &v.Access)}, across
}

// start returns the weights from the first of a batch on.
func (q *quantized) start(t *Team, batch int) simd.Quantized {
	first, blocks := q.origin.first(t, batch)/q.block, q.Weights.Len/q.block
	fields, scales := simd.BlockBytes(q.Weights.Format)
	plane := func(i, size int) []byte { return tile.Slice[byte](t.operands[q.Planes()[i]], blocks*size) }
	return simd.Quantized{Format: q.Weights.Format, Fields: plane(0, fields), Scales: plane(1, scales)}.From(first)
}

// weightsAt returns the weights from a block of a row on.
func (f fetcher) weightsAt(row, block int) simd.Quantized {
	return f.weights.From(row*f.quantized.rowBlocks + block)
}

// unpack returns some rows of the weights, from a column on, as lines of floats.
func (f fetcher) unpack(row, rows, col, cols int) matrix {
	block := f.quantized.block
	skip := col % block
	blocks := ceil(skip+cols, block)
	stride := padded(blocks * block)
	buf := buffer[float32](f.w, f.side, rows*stride)
	f.weightsAt(row, col/block).Unpack(buf, stride, f.quantized.rowBlocks, rows, blocks)
	return matrix{unsafe.Pointer(&buf[skip]), ir.Float32, rows, cols, stride, 1}
}

// streams reports whether the right operand's weights go straight into dot
// products, rather than being unpacked a whole block of K at a time.
func (mm *matmul) streams() bool {
	return mm.method == gemv && mm.right.quantized != nil && !mm.right.across
}

// gemv sets c to x times so many of f's lines from the first, from
// a place along K on that is a multiple of simd.BlockSize.
func (f fetcher) gemv(c []float32, stride int, x matrix, first, lines, from int) {
	if q := f.quantized; f.weights.HasDots() {
		f.weightsAt(first, from/q.block).Dots(c, stride, elements[float32](x), x.lineStep, q.rowBlocks, x.lines, lines, x.k/q.block)
		return
	}
	const together = 4 // lines, which stay in the cache
	for j := 0; j < lines; j += together {
		weights[float32]{}.gemv(f.w, c[j:], stride, x, f.unpack(first+j, min(together, lines-j), from, x.k))
	}
}
