package simd

import (
	"math"
	"testing"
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

				for _, m := range []int{1, 2, 15} {
					x, want, got := f.numbers(m*k), make([]float32, m*rows), f.numbers(m*rows)
					Dots(want, rows, x, k, values, rowBlocks*BlockSize, m, rows, k)
					w.Dots(got, rows, x, k, rowBlocks, m, rows, blocks)
					f.same(want, got, bits, size, m)
				}
				f.release()
			}
		}
	})
}
