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
	widen  func(dst []float32, fields []byte, scales []BFloat16) // nil without gemmBlocks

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
	w.eachRow(w.routines().unpack, BlockSize, dst, dstRow, rowBlocks, rows, blocks)
}

// eachRow runs a routine that makes so many words of each block.
func (w Quantized) eachRow(f func([]float32, []byte, []BFloat16), words int, dst []float32, dstRow, rowBlocks, rows, blocks int) {
	for i := range rows {
		row := w.Blocks(i*rowBlocks, blocks)
		f(first(dst[i*dstRow:], blocks*words), row.Fields, row.Scales)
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
	field := func(fields []byte, i int) int8 { return int8(fields[i*bits>>3]<<(8-bits-i*bits&7)) >> (8 - bits) }
	scale := func(s BFloat16) float32 { return math.Float32frombits(uint32(s) << 16) }
	weight := func(fields []byte, scales []BFloat16, i int) float32 {
		return float32(field(fields, i)) * scale(scales[i/BlockSize])
	}
	return quantizedRoutines{
		widen: func(dst []float32, fields []byte, scales []BFloat16) {
			for b, s := range scales {
				for i := range BlockSize {
					halves(&dst[b*BlockWords+i/2])[i%2] = int16(field(fields, b*BlockSize+i))
				}
				dst[(b+1)*BlockWords-1] = scale(s)
			}
		},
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
