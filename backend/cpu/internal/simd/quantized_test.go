package simd

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"
)

// quantized returns so many blocks of random weights, and their values.
func (f *fixture) quantized(bits, blocks int) (Quantized, []float32) {
	fields, scales := make([]byte, blocks*BlockSize*bits/8), make([]BFloat16, blocks)
	var values []float32
	for b := range scales {
		scales[b] = toBFloat16(4*f.Float32() - 2)
		for range BlockSize {
			field, at := f.IntN(1<<bits)-1<<(bits-1), len(values)*bits
			fields[at/8] |= byte(field&(1<<bits-1)) << (at % 8)
			values = append(values, float32(field)*math.Float32frombits(uint32(scales[b])<<16))
		}
	}
	return Quantized{bits, guarded(f, fields), guarded(f, scales)}, values
}

func TestQuantizedWeightsActAsTheirValues(t *testing.T) {
	eachSet(t, func(_ *testing.T, f *fixture) {
		for _, bits := range []int{8, 4} {
			for _, size := range [][3]int{{1, 1, 1}, {3, 2, 2}, {4, 1, 3}, {9, 5, 7}, {14, 18, 18}} {
				rows, blocks, rowBlocks := size[0], size[1], size[2]
				w, values := f.quantized(bits, (rows-1)*rowBlocks+blocks)
				k := blocks * BlockSize

				unpacked := f.numbers(rows * k)
				w.Unpack(unpacked, k, rowBlocks, rows, blocks)
				for i := range rows {
					f.same(values[i*rowBlocks*BlockSize:][:k], unpacked[i*k:][:k], bits, size)
				}

				x, want, got := f.numbers(k), make([]float32, rows), f.numbers(rows)
				Dots(want, rows, x, k, values, rowBlocks*BlockSize, 1, rows, k)
				w.Dots(got, x, rowBlocks)
				f.same(want, got, bits, size)
				f.release()
			}
		}
	})
}

// The bits may differ from the portable twin's, which rounds twice for each block.
func TestGemmBlocksMultipliesTheWeightsValues(t *testing.T) {
	eachSet(t, func(t *testing.T, f *fixture) {
		if use.gemmBlocks == nil {
			t.Skip("the instruction set has no integer matmuls")
		}
		for i, size := range [][3]int{{1, 1, 1}, {6, 16, 2}, {9, 7, 3}, {5, 25, 1}, {13, 41, 4}, {7, 64, 2}, {15, 121, 3}} {
			m, n, blocks, bits, add := size[0], size[1], size[2], 8-i%2*4, i%3 == 0
			words, k, cRow := blocks*BlockWords, blocks*BlockSize, n+1
			x, xs := f.quantized(8, m*blocks)
			w, ws := f.quantized(bits, n*blocks)
			old := f.numbers(m * cRow)
			product := func() []float32 {
				a, b, c := f.numbers(m*words), f.numbers(n*words), guarded(f, old)
				x.Widen(a, words, blocks, m, blocks)
				w.Widen(b, words, blocks, n, blocks)
				GemmBlocks(c, cRow, a, words, PackRight(f.numbers(words*(n+NR())), b, 1, words, words, n), m, n, blocks, add)
				return c
			}
			got, set := product(), use
			use = *withRows(portable)
			twin := product()
			use = set

			for at := range old {
				row, col := at/cRow, at%cRow
				var want, size float64
				if add || col == n {
					want = float64(old[at])
				}
				for p := 0; p < k && col < n; p++ {
					term := float64(xs[row*k+p]) * float64(ws[col*k+p])
					want, size = want+term, size+math.Abs(term)
				}
				require.InDelta(t, want, twin[at], 0x1p-22*size)
				require.InDelta(t, twin[at], got[at], 0x1p-22*size)
			}
			f.release()
		}
	})
}
