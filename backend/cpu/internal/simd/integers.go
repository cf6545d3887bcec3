package simd

import "unsafe"

// BlockWords is the length of a widened block: its fields as pairs of 16-bit
// integers, in an order that depends on the instruction set, and then its scale.
// The pairs pass for floats, so that [PackRight] can move them.
//
// On x86 a product of such pairs takes no more instructions than one of bytes,
// and cannot saturate.
const BlockWords = BlockSize/2 + 1

// FastBlocks reports whether Widen and GemmBlocks run as assembly. If not, they
// may not be used.
func FastBlocks() bool { return Assembly() && use.gemmBlocks != nil }

// Widen is as Unpack, but makes BlockWords of each block.
func (w Quantized) Widen(dst []float32, dstRow, rowBlocks, rows, blocks int) {
	w.eachRow(w.routines().widen, BlockWords, dst, dstRow, rowBlocks, rows, blocks)
}

// GemmBlocks is as Gemm, for m rows of so many widened blocks, aRow apart, and n
// such columns that PackRight has packed. All sizes are positive. A block's terms
// are summed as integers, and then multiplied by the product of its two scales, so
// that the operands commute. The blocks are added to c in order.
func GemmBlocks(c []float32, cRow int, a []float32, aRow int, b Right, m, n, blocks int, add bool) {
	checkMatrix(c, m, cRow, n, 1)
	checkMatrix(a, m, aRow, blocks*BlockWords, 1)
	for i := 0; i < m && !add; i++ {
		clear(c[i*cRow:][:n])
	}
	for j := 0; j < n; j += use.nr {
		use.gemmBlocks(c[j:], cRow, a, aRow, first(b.From(j).Data, blocks*BlockWords*use.nr), m, min(use.nr, n-j), blocks)
	}
}

func halves(pair *float32) *[2]int16 { return (*[2]int16)(unsafe.Pointer(pair)) }

func portableGemmBlocks(c []float32, cRow int, a []float32, aRow int, b []float32, m, n, blocks int) {
	nr := len(b) / (blocks * BlockWords)
	for i := range m {
		for j := range n {
			var sum int32
			for p := range blocks * BlockWords {
				x, y := &a[i*aRow+p], &b[p*nr+j]
				if p%BlockWords < BlockWords-1 {
					sum += int32(halves(x)[0])*int32(halves(y)[0]) + int32(halves(x)[1])*int32(halves(y)[1])
					continue
				}
				c[i*cRow+j] += float32(float32(sum) * (*x * *y))
				sum = 0
			}
		}
	}
}
