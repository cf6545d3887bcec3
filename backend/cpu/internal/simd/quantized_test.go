package simd

import (
	"encoding/binary"
	"testing"

	"github.com/reprise/reprise/graph/quant"
)

// quantized returns so many random blocks. Their floats are finite, and some float16s are subnormal.
func (f *fixture) quantized(format *quant.Format, blocks int) Quantized {
	fieldBytes, scaleBytes := BlockBytes(format)
	random := func(int) byte { return byte(f.Uint32()) }
	fields, scales := tabulate(blocks*fieldBytes, random), tabulate(blocks*scaleBytes, random)
	for b := range blocks {
		for which := range factorsOf(format.Layout) {
			half := uint16(f.Uint32()) &^ 0x4000
			if format.Layout.Scale == quant.BFloat16 {
				half = uint16(toBFloat16(4*f.Float32() - 2))
			}
			binary.LittleEndian.PutUint16(scales[b*scaleBytes+2*which:], half)
		}
	}
	return Quantized{format, guarded(f, fields), guarded(f, scales)}
}

// plainly returns the first n weights, as the format's plain decoder gives them.
func plainly(w Quantized, n int) []float32 {
	steps := w.Format.Steps()
	v := make([]float64, len(steps))
	truth := map[bool]float64{true: 1}
	return tabulate(n, func(weight int) float32 {
		for i, s := range steps {
			var arg [3]float64
			for j, step := range s.Args {
				arg[j] = v[step]
			}
			a, b, c := arg[0], arg[1], arg[2]
			switch s.Op {
			case quant.Index:
				v[i] = float64(weight)
			case quant.Const:
				v[i] = float64(s.N)
			case quant.Load:
				v[i] = element([][]byte{w.Fields, w.Scales}[s.N], s.Type, int(a))
			case quant.Cast:
				v[i] = a
			case quant.Add:
				v[i] = a + b
			case quant.Sub:
				v[i] = a - b
			case quant.Mul:
				v[i] = a * b
			case quant.And:
				v[i] = float64(int32(a) & int32(b))
			case quant.Less:
				v[i] = truth[a < b]
			case quant.Where:
				v[i] = arg[2-int(a)]
			case quant.Field:
				v[i] = float64(int32(a) << int(32-b-c) >> int(32-c))
			}
			if s.Type == quant.Float32 {
				v[i] = float64(float32(v[i]))
			}
		}
		return float32(v[len(v)-1])
	})
}

func element(plane []byte, t quant.Type, i int) float64 {
	switch t {
	case quant.Int32:
		return float64(int32(binary.LittleEndian.Uint32(plane[4*i:])))
	case quant.Float16:
		return float64(value(Float16(binary.LittleEndian.Uint16(plane[2*i:]))))
	case quant.BFloat16:
		return float64(value(BFloat16(binary.LittleEndian.Uint16(plane[2*i:]))))
	}
	return float64(plane[i])
}

func TestQuantizedWeightsActAsTheirValues(t *testing.T) {
	eachSet(t, func(_ *testing.T, f *fixture) {
		for _, format := range quant.Formats {
			sizes := [][3]int{{1, 1, 1}, {3, 2, 2}, {4, 1, 3}}
			if format.Layout.Signed {
				sizes = append(sizes, [3]int{9, 5, 7}, [3]int{14, 18, 18})
			}
			for _, size := range sizes {
				rows, blocks, rowBlocks := size[0], size[1], size[2]
				k, wRow := blocks*format.Block, rowBlocks*format.Block
				w := f.quantized(format, (rows-1)*rowBlocks+blocks)
				values := plainly(w, (rows-1)*wRow+k)

				unpacked := f.numbers(rows * k)
				w.Unpack(unpacked, k, rowBlocks, rows, blocks)
				for i := range rows {
					f.same(values[i*wRow:][:k], unpacked[i*k:][:k], format, size)
				}

				for _, m := range []int{1, 2, 15} {
					if w.HasDots() {
						x, want, got := f.numbers(m*k), make([]float32, m*rows), f.numbers(m*rows)
						Dots(want, rows, x, k, values, wRow, m, rows, k)
						w.Dots(got, rows, x, k, rowBlocks, m, rows, blocks)
						f.same(want, got, format, size, m)
					}
				}
				f.release()
			}
		}
	})
}
