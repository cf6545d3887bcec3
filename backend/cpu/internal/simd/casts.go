package simd

import "math"

type castRoutines struct {
	fromUint8   func(dst []int32, a []byte)
	fromInt8    func(dst []int32, a []int8)
	fromUint16  func(dst []int32, a []uint16)
	fromInt16   func(dst []int32, a []int16)
	fromFloat   func(dst []int32, a []float32)
	toUint8     func(dst []byte, a []int32)
	toUint16    func(dst []uint16, a []int32)
	toFloat     func(dst []float32, a []int32)
	byteToFloat func(dst []float32, a []byte)
	floatToByte func(dst []byte, a []float32)
	floatToBool func(dst []byte, a []float32)

	// These take only whole vectors.
	toInt64   func(dst []int64, a []int32)
	fromInt64 func(dst []int32, a []int64)
}

// Uint8ToInt32 extends with zeros.
func Uint8ToInt32(dst []int32, a []byte) { use.casts.fromUint8(dst, first(a, len(dst))) }

// Int8ToInt32 extends the sign.
func Int8ToInt32(dst []int32, a []int8) { use.casts.fromInt8(dst, first(a, len(dst))) }

// Uint16ToInt32 extends with zeros.
func Uint16ToInt32(dst []int32, a []uint16) { use.casts.fromUint16(dst, first(a, len(dst))) }

// Int16ToInt32 extends the sign.
func Int16ToInt32(dst []int32, a []int16) { use.casts.fromInt16(dst, first(a, len(dst))) }

// Int32ToUint8 keeps the low bits.
func Int32ToUint8(dst []byte, a []int32) { use.casts.toUint8(dst, first(a, len(dst))) }

// Int32ToUint16 keeps the low bits.
func Int32ToUint16(dst []uint16, a []int32) { use.casts.toUint16(dst, first(a, len(dst))) }

// Int32ToFloat rounds to nearest.
func Int32ToFloat(dst []float32, a []int32) { use.casts.toFloat(dst, first(a, len(dst))) }

// Uint8ToFloat is exact.
func Uint8ToFloat(dst []float32, a []byte) { use.casts.byteToFloat(dst, first(a, len(dst))) }

// Int32ToInt64 extends the sign.
func Int32ToInt64(dst []int64, a []int32) { inWholeVectors(use.casts.toInt64, dst, a) }

// Int64ToInt32 keeps the low bits.
func Int64ToInt32(dst []int32, a []int64) { inWholeVectors(use.casts.fromInt64, dst, a) }

// FloatToInt32 truncates. What is out of range becomes the nearest that is not, and NaN becomes 0.
func FloatToInt32(dst []int32, a []float32) { use.casts.fromFloat(dst, first(a, len(dst))) }

// FloatToUint8 is as FloatToInt32.
func FloatToUint8(dst []byte, a []float32) { use.casts.floatToByte(dst, first(a, len(dst))) }

// FloatToBool sets dst to 0 where a is zero, and to 1 elsewhere.
func FloatToBool(dst []byte, a []float32) { use.casts.floatToBool(dst, first(a, len(dst))) }

// Integer is any type of integer that a tensor may have.
type Integer interface {
	int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64
}

func inWholeVectors[D, A Integer](f func(dst []D, a []A), dst []D, a []A) {
	a = first(a, len(dst))
	done := len(dst) &^ (use.lanes - 1)
	f(dst[:done], a)
	Convert(dst[done:], a[done:])
}

// Convert is Go's conversion of any integers, in plain Go.
func Convert[D Integer | float32, A Integer](dst []D, a []A) {
	for i, x := range a[:len(dst)] {
		dst[i] = D(x)
	}
}

// Saturating returns a function like FloatToInt32 for any integers, in plain Go, given their range.
func Saturating[T Integer](lo, hi T) func(dst []T, a []float32) {
	return func(dst []T, a []float32) {
		least, most := float32(lo), float32(hi)
		for i, x := range a[:len(dst)] {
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
	}
}

var portableCasts = castRoutines{
	fromUint8: Convert[int32, byte], fromInt8: Convert[int32, int8],
	fromUint16: Convert[int32, uint16], fromInt16: Convert[int32, int16],
	toUint8: Convert[byte, int32], toUint16: Convert[uint16, int32],
	toFloat: Convert[float32, int32], byteToFloat: Convert[float32, byte],
	toInt64: Convert[int64, int32], fromInt64: Convert[int32, int64],
	fromFloat:   Saturating[int32](math.MinInt32, math.MaxInt32),
	floatToByte: Saturating[byte](0, math.MaxUint8),
	floatToBool: func(dst []byte, a []float32) { each(dst, func(i int) byte { return bit(a[i] != 0) }) },
}
