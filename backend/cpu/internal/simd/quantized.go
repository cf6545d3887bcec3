package simd

import "math"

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

	// dots multiplies one row by len(dst) rows of so many blocks, rowBlocks apart.
	dots func(dst, x []float32, fields []byte, scales []BFloat16, rowBlocks, blocks int)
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
	unpack := w.routines().unpack
	for i := range rows {
		row := w.Blocks(i*rowBlocks, blocks)
		unpack(first(dst[i*dstRow:], blocks*BlockSize), row.Fields, row.Scales)
	}
}

// Dots is the function Dots, bit for bit, of the one row x, which is whole
// blocks, and len(dst) rows of weights that are rowBlocks apart.
func (w Quantized) Dots(dst, x []float32, rowBlocks int) {
	if blocks := len(x) / BlockSize; len(dst) > 0 {
		checkMatrix(w.Scales, len(dst), rowBlocks, blocks, 1)
		w = w.Blocks(0, (len(dst)-1)*rowBlocks+blocks)
		w.routines().dots(dst, x, w.Fields, w.Scales, rowBlocks, blocks)
	}
}

func portableQuantized(bits int) quantizedRoutines {
	weight := func(fields []byte, scales []BFloat16, i int) float32 {
		field := int8(fields[i*bits>>3]<<(8-bits-i*bits&7)) >> (8 - bits)
		return float32(field) * math.Float32frombits(uint32(scales[i/BlockSize])<<16)
	}
	return quantizedRoutines{
		unpack: func(dst []float32, fields []byte, scales []BFloat16) {
			each(dst, func(i int) float32 { return weight(fields, scales, i) })
		},
		dots: func(dst, x []float32, fields []byte, scales []BFloat16, rowBlocks, _ int) {
			for j := range dst {
				dst[j] = sumOf(len(x), func(p int) float32 { return x[p] * weight(fields, scales, j*rowBlocks*BlockSize+p) })
			}
		},
	}
}
