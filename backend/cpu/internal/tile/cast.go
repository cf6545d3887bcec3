package tile

import (
	"math"

	"github.com/reprise/reprise/backend/cpu/internal/simd"
	"github.com/reprise/reprise/graph/ir"
)

// casts converts from one type to another. Where it has no entry, a conversion
// goes through Float32.
var casts = [ir.NumDTypes][ir.NumDTypes]blockFunc{
	ir.Float32: {
		ir.Float16:  unary(simd.Narrow[simd.Float16]),
		ir.BFloat16: unary(simd.Narrow[simd.BFloat16]),
		ir.Int32:    saturating[int32](math.MinInt32, math.MaxInt32),
		ir.Int64:    saturating[int64](math.MinInt64, math.MaxInt64),
		ir.Uint8:    saturating[uint8](0, math.MaxUint8),
		ir.Bool:     unary(nonzero[float32]),
		ir.Int8:     saturating[int8](math.MinInt8, math.MaxInt8),
		ir.Int16:    saturating[int16](math.MinInt16, math.MaxInt16),
		ir.Uint16:   saturating[uint16](0, math.MaxUint16),
		ir.Uint32:   saturating[uint32](0, math.MaxUint32),
		ir.Uint64:   saturating[uint64](0, math.MaxUint64),
	},
	ir.Float16:  {ir.Float32: unary(simd.Widen[simd.Float16])},
	ir.BFloat16: {ir.Float32: unary(simd.Widen[simd.BFloat16])},
	ir.Int32:    castsFrom[int32](),
	ir.Int64:    castsFrom[int64](),
	ir.Uint8:    castsFrom[uint8](),
	ir.Bool:     castsFrom[uint8](),
	ir.Int8:     castsFrom[int8](),
	ir.Int16:    castsFrom[int16](),
	ir.Uint16:   castsFrom[uint16](),
	ir.Uint32:   castsFrom[uint32](),
	ir.Uint64:   castsFrom[uint64](),
}

func castsFrom[T integer]() [ir.NumDTypes]blockFunc {
	return [ir.NumDTypes]blockFunc{
		ir.Float32: unary(convert[float32, T]),
		ir.Int32:   unary(convert[int32, T]),
		ir.Int64:   unary(convert[int64, T]),
		ir.Uint8:   unary(convert[uint8, T]),
		ir.Bool:    unary(nonzero[T]),
		ir.Int8:    unary(convert[int8, T]),
		ir.Int16:   unary(convert[int16, T]),
		ir.Uint16:  unary(convert[uint16, T]),
		ir.Uint32:  unary(convert[uint32, T]),
		ir.Uint64:  unary(convert[uint64, T]),
	}
}

func convert[D number, A integer](dst []D, a []A) { each(dst, a, func(x A) D { return D(x) }) }

func nonzero[T number](dst []byte, a []T) { each(dst, a, func(x T) byte { return bit(x != 0) }) }

func saturating[T integer](lo, hi T) blockFunc {
	return unary(func(dst []T, a []float32) {
		least, most := float32(lo), float32(hi)
		for i, x := range a {
			switch {
			case x > least && x < most:
				dst[i] = T(x)
			case x <= least:
				dst[i] = lo
			case x >= most:
				dst[i] = hi
			default:
				dst[i] = 0
			}
		}
	})
}
