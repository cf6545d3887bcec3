package tile

import (
	"math"

	"github.com/reprise/reprise/backend/cpu/internal/simd"
	"github.com/reprise/reprise/graph/ir"
)

// casts converts from one type to another. Where it has no entry, a conversion goes through
// Int32 if it is from an integer that fits one, and otherwise through Float32.
var casts = [ir.NumDTypes][ir.NumDTypes]blockFunc{
	ir.Float32: {
		ir.Float16:  unary(simd.Narrow[simd.Float16]),
		ir.BFloat16: unary(simd.Narrow[simd.BFloat16]),
		ir.Int32:    unary(simd.FloatToInt32),
		ir.Uint8:    unary(simd.FloatToUint8),
		ir.Bool:     unary(simd.FloatToBool),
		ir.Int64:    unary(simd.Saturating[int64](math.MinInt64, math.MaxInt64)),
		ir.Int8:     unary(simd.Saturating[int8](math.MinInt8, math.MaxInt8)),
		ir.Int16:    unary(simd.Saturating[int16](math.MinInt16, math.MaxInt16)),
		ir.Uint16:   unary(simd.Saturating[uint16](0, math.MaxUint16)),
		ir.Uint32:   unary(simd.Saturating[uint32](0, math.MaxUint32)),
		ir.Uint64:   unary(simd.Saturating[uint64](0, math.MaxUint64)),
	},
	ir.Float16:  {ir.Float32: unary(simd.Widen[simd.Float16])},
	ir.BFloat16: {ir.Float32: unary(simd.Widen[simd.BFloat16])},
	ir.Int32: {
		ir.Float32: unary(simd.Int32ToFloat),
		ir.Bool:    unary(func(dst []byte, a []int32) { simd.Different.IntsScalar(dst, a, 0) }),
		ir.Int8:    unary(simd.Int32ToUint8),
		ir.Uint8:   unary(simd.Int32ToUint8),
		ir.Int16:   unary(simd.Int32ToUint16),
		ir.Uint16:  unary(simd.Int32ToUint16),
		ir.Uint32:  copyWords,
		ir.Int64:   unary(simd.Int32ToInt64),
		ir.Uint64:  unary(simd.Int32ToInt64),
	},
	ir.Uint8:  {ir.Int32: unary(simd.Uint8ToInt32), ir.Float32: unary(simd.Uint8ToFloat)},
	ir.Bool:   {ir.Int32: unary(simd.Uint8ToInt32), ir.Float32: unary(simd.Uint8ToFloat)},
	ir.Int8:   {ir.Int32: unary(simd.Int8ToInt32)},
	ir.Int16:  {ir.Int32: unary(simd.Int16ToInt32)},
	ir.Uint16: {ir.Int32: unary(simd.Uint16ToInt32)},
	ir.Int64:  castsFrom[int64](unary(simd.Int64ToInt32)),
	ir.Uint64: castsFrom[uint64](unary(simd.Int64ToInt32)),
	ir.Uint32: castsFrom[uint32](copyWords),
}

// castsFrom is for the integers that do not fit an Int32.
func castsFrom[T simd.Integer](lowWord blockFunc) [ir.NumDTypes]blockFunc {
	return [ir.NumDTypes]blockFunc{
		ir.Float32: unary(simd.Convert[float32, T]),
		ir.Bool:    unary(nonzero[T]),
		ir.Int8:    unary(simd.Convert[int8, T]),
		ir.Uint8:   unary(simd.Convert[uint8, T]),
		ir.Int16:   unary(simd.Convert[int16, T]),
		ir.Uint16:  unary(simd.Convert[uint16, T]),
		ir.Int32:   lowWord,
		ir.Uint32:  lowWord,
		ir.Int64:   unary(simd.Convert[int64, T]),
		ir.Uint64:  unary(simd.Convert[uint64, T]),
	}
}

func nonzero[T simd.Integer](dst []byte, a []T) {
	for i, x := range a[:len(dst)] {
		var set byte
		if x != 0 {
			set = 1
		}
		dst[i] = set
	}
}

func (c *compiler) cast(value int, from, to ir.DType) int {
	switch {
	case from == to:
		return value
	case casts[from][to] != nil:
		return c.compute(function{vectors: casts[from][to]}, to, value)
	case from.Size() < 4 && !from.IsFloat():
		return c.cast(c.cast(value, from, ir.Int32), ir.Int32, to)
	}
	return c.cast(c.cast(value, from, ir.Float32), ir.Float32, to)
}
