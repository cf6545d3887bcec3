package simd

import (
	"encoding/binary"
	"math/bits"

	"github.com/x448/float16"

	"github.com/reprise/reprise/graph/quant"
)

// BlockSize is the number of activations that share a scale. Every format's block is a multiple.
const BlockSize = quant.MinBlock

// Quantized is a run of weights, in the two planes of a format's layout. Its methods count that format's blocks.
type Quantized struct {
	Format         *quant.Format
	Fields, Scales []byte
}

// quantizedRoutines are the routines for weights of one format. All sizes are positive.
type quantizedRoutines struct {
	unpack func(dst []float32, fields, scales []byte, blocks int)

	// dots is Dots for as many of the m rows as passRows gives. It may be nil.
	dots func(dst []float32, dstRow int, x []float32, xRow, m int, fields, scales []byte, rowBlocks, n, blocks int)
}

// Decodes reports whether this package has routines for a format.
func Decodes(f *quant.Format) bool { return f != nil && use.formats[f.ID] != nil }

// BlockBytes returns the size of a block in each plane.
func BlockBytes(f *quant.Format) (fields, scales int) {
	if f.Layout.Multiples > 0 {
		return 4 * f.Planes[0].PerBlock, 4 * f.Planes[1].PerBlock
	}
	return 4 * f.Planes[0].PerBlock, 2 * f.Planes[1].PerBlock
}

// From returns w from a block on.
func (w Quantized) From(block int) Quantized {
	fields, scales := BlockBytes(w.Format)
	return Quantized{w.Format, w.Fields[block*fields:], w.Scales[block*scales:]}
}

// check panics unless w has so many rows, rowBlocks apart, of so many blocks.
func (w Quantized) check(rows, rowBlocks, blocks int) {
	fields, scales := BlockBytes(w.Format)
	checkMatrix(w.Fields, rows, rowBlocks*fields, blocks*fields, 1)
	checkMatrix(w.Scales, rows, rowBlocks*scales, blocks*scales, 1)
}

// Unpack sets dst[i·dstRow + j] to weight j of the so many blocks from block
// i·rowBlocks, for i < rows. All sizes are positive.
func (w Quantized) Unpack(dst []float32, dstRow, rowBlocks, rows, blocks int) {
	checkMatrix(dst, rows, dstRow, blocks*w.Format.Block, 1)
	w.check(rows, rowBlocks, blocks)
	unpack := use.formats[w.Format.ID].unpack
	fields, scales := BlockBytes(w.Format)
	for i := range rows {
		unpack(dst[i*dstRow:], w.Fields[i*rowBlocks*fields:], w.Scales[i*rowBlocks*scales:], blocks)
	}
}

// HasDots reports whether Dots takes w. If not, unpacking a few rows at a time is about as fast.
func (w Quantized) HasDots() bool { return use.formats[w.Format.ID].dots != nil }

// Dots is the function Dots, bit for bit, of m rows of x and n rows of weights that
// are rowBlocks apart. Each is so many blocks long. All sizes are positive.
func (w Quantized) Dots(dst []float32, dstRow int, x []float32, xRow, rowBlocks, m, n, blocks int) {
	checkMatrix(dst, m, dstRow, n, 1)
	checkMatrix(x, m, xRow, blocks*BlockSize, 1)
	w.check(n, rowBlocks, blocks)
	dots, cols, vectors := use.formats[w.Format.ID].dots, n, use.nr/use.lanes
	if passRows(m, vectors) < m {
		cols = 8 // which stay in the cache from one pass to the next
	}
	for j := 0; j < n; j += cols {
		part := w.From(j * rowBlocks)
		for i := 0; i < m; i += passRows(m-i, vectors) {
			dots(dst[i*dstRow+j:], dstRow, x[i*xRow:], xRow, m-i, part.Fields, part.Scales, rowBlocks, min(cols, n-j), blocks)
		}
	}
}

// passRows returns how many of m rows one pass over quantised weights takes: a power
// of two, up to twice the number of vectors across a GEMM's tile.
func passRows(m, vectors int) int { return min(1<<(bits.Len(uint(m))-1), 2*vectors) }

// integer returns what the scale of weight i multiplies.
func integer(l *quant.Layout, fields []byte, i int) int {
	if l.Signed {
		return int(int8(fields[i*l.Bits>>3]<<(8-l.Bits-i*l.Bits&7)) >> (8 - l.Bits))
	}
	part := func(word, bits int) int {
		position := (i>>2&6 + i&1) * bits
		return int(fields[(i>>5*l.Bits+word+position>>3)*4+i>>1&3]) >> (position & 7) & (1<<bits - 1)
	}
	low := 2 + l.Bits/4*2
	field := part(0, low)
	if l.Bits > low {
		field |= part(low, l.Bits-low) << low
	}
	if l.Levels != nil {
		return int(l.Levels[field])
	}
	return field - l.Zero
}

// factorsOf returns the number of floats for a group: its scale, and perhaps its offset.
func factorsOf(l *quant.Layout) int {
	if l.Offsets {
		return 2
	}
	return 1
}

// factor returns the scale (0) or the offset (1) of a group of weights.
func factor(f *quant.Format, scales []byte, group, which int) float32 {
	l, groups := f.Layout, f.Block/f.Layout.Group
	_, size := BlockBytes(f)
	block := scales[group/groups*size:]
	half := binary.LittleEndian.Uint16(block[2*which:])
	if l.Scale == quant.BFloat16 {
		return fromBFloat16(BFloat16(half))
	}
	common := float16.Frombits(half).Float32()
	switch l.Multiples {
	case 4:
		return common * float32(block[4+group%groups]>>(4*which)&15)
	case 8:
		return common * float32(int8(block[4+which*groups+group%groups]))
	}
	return common
}

// perFormat returns a table, by ID, for the formats that have layouts.
func perFormat[T any](row func(*quant.Format) *T) map[int]*T {
	table := map[int]*T{}
	for _, f := range quant.Formats {
		if f.Layout != nil {
			table[f.ID] = row(f)
		}
	}
	return table
}

func portableQuantized(f *quant.Format) *quantizedRoutines {
	l := f.Layout
	return &quantizedRoutines{unpack: func(dst []float32, fields, scales []byte, blocks int) {
		for group := range blocks * f.Block / l.Group {
			weights, scale := dst[group*l.Group:][:l.Group], factor(f, scales, group, 0)
			each(weights, func(i int) float32 { return float32(integer(l, fields, group*l.Group+i)) * scale })
			if l.Offsets {
				offset := factor(f, scales, group, 1)
				each(weights, func(i int) float32 { return weights[i] + offset })
			}
		}
	}}
}
