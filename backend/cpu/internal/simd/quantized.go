package simd

import (
	"math/bits"
)

// BlockSize is the number of quantised weights that share a scale.
const BlockSize = 32

// Quantized is a run of weights. Weight i is the signed integer that starts at
// bit i·Bits of Fields, counting from the low end of each byte, times scale
// i/BlockSize.
type Quantized struct {
	Bits   int // 8 or 4
	Fields []byte
	Scales []BFloat16
}

// quantizedRoutines are the routines for weights of one width. All sizes are positive.
type quantizedRoutines struct {
	unpack func(dst []float32, fields []byte, scales []BFloat16)

	// dots is Dots for as many of the m rows as passRows gives.
	dots func(dst []float32, dstRow int, x []float32, xRow, m int, fields []byte, scales []BFloat16, rowBlocks, n, blocks int)
}

func (w Quantized) routines() *quantizedRoutines {
	if w.Bits == 4 {
		return &use.q4
	}
	return &use.q8
}

// Blocks returns n of w's blocks, from one on.
func (w Quantized) Blocks(from, n int) Quantized {
	size := BlockSize / 8 * w.Bits
	return Quantized{w.Bits, first(w.Fields[from*size:], n*size), first(w.Scales[from:], n)}
}

// Unpack sets dst[i·dstRow + j] to weight j of the so many blocks from block
// i·rowBlocks, for i < rows.
func (w Quantized) Unpack(dst []float32, dstRow, rowBlocks, rows, blocks int) {
	for i := range rows {
		row := w.Blocks(i*rowBlocks, blocks)
		w.routines().unpack(first(dst[i*dstRow:], blocks*BlockSize), row.Fields, row.Scales)
	}
}

// from returns w from a block on.
func (w Quantized) from(block int) Quantized { return w.Blocks(block, len(w.Scales)-block) }

// Dots is the function Dots, bit for bit, of m rows of x and n rows of weights that
// are rowBlocks apart. Each is so many blocks long. All sizes are positive.
func (w Quantized) Dots(dst []float32, dstRow int, x []float32, xRow, rowBlocks, m, n, blocks int) {
	checkMatrix(dst, m, dstRow, n, 1)
	checkMatrix(x, m, xRow, blocks*BlockSize, 1)
	checkMatrix(w.Scales, n, rowBlocks, blocks, 1)
	w = w.Blocks(0, (n-1)*rowBlocks+blocks)
	cols, vectors := n, use.nr/use.lanes
	if passRows(m, vectors) < m {
		cols = 8 // which stay in the cache from one pass to the next
	}
	for j := 0; j < n; j += cols {
		part := w.from(j * rowBlocks)
		for i := 0; i < m; i += passRows(m-i, vectors) {
			w.routines().dots(dst[i*dstRow+j:], dstRow, x[i*xRow:], xRow, m-i, part.Fields, part.Scales, rowBlocks, min(cols, n-j), blocks)
		}
	}
}

// passRows returns how many of m rows one pass over quantised weights takes: a power
// of two, up to twice the number of vectors across a GEMM's tile.
func passRows(m, vectors int) int { return min(1<<(bits.Len(uint(m))-1), 2*vectors) }

// field returns integer i of those with so many bits.
func field(fields []byte, bits, i int) int8 {
	return int8(fields[i*bits>>3]<<(8-bits-i*bits&7)) >> (8 - bits)
}

func portableQuantized(bits int) quantizedRoutines {
	weight := func(fields []byte, scales []BFloat16, i int) float32 {
		return float32(field(fields, bits, i)) * fromBFloat16(scales[i/BlockSize])
	}
	return quantizedRoutines{
		unpack: func(dst []float32, fields []byte, scales []BFloat16) {
			each(dst, func(i int) float32 { return weight(fields, scales, i) })
		},
		dots: func(dst []float32, dstRow int, x []float32, xRow, m int, fields []byte, scales []BFloat16, rowBlocks, n, blocks int) {
			for j := range n {
				for i := range passRows(m, portableNR/portableLanes) {
					dst[i*dstRow+j] = sumOf(blocks*BlockSize, func(p int) float32 { return x[i*xRow+p] * weight(fields, scales, j*rowBlocks*BlockSize+p) })
				}
			}
		},
	}
}
