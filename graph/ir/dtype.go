package ir

import (
	"math"

	"github.com/x448/float16"
)

// DType is the type of a node's elements. Elements are stored packed and
// little-endian; a Bool is one byte, 0 or 1.
type DType uint8

// The element types.
const (
	Float32 DType = iota
	Float16
	BFloat16
	Int32
	Int64
	Uint8
	Bool
	NumDTypes
)

var dtypes = [NumDTypes]struct {
	name string
	size int
}{
	Float32:  {"float32", 4},
	Float16:  {"float16", 2},
	BFloat16: {"bfloat16", 2},
	Int32:    {"int32", 4},
	Int64:    {"int64", 8},
	Uint8:    {"uint8", 1},
	Bool:     {"bool", 1},
}

func (d DType) String() string { return dtypes[d].name }

// Size returns the bytes in one element.
func (d DType) Size() int { return dtypes[d].size }

// IsFloat reports whether d is a floating-point type.
func (d DType) IsFloat() bool { return d <= BFloat16 }

// IsInt reports whether d is an integer type. Bool is not one.
func (d DType) IsInt() bool { return d >= Int32 && d <= Uint8 }

// Wide returns the type in which arithmetic on d is done.
func (d DType) Wide() DType {
	switch d {
	case Float16, BFloat16:
		return Float32
	case Uint8:
		return Int32
	}
	return d
}

// A Scalar is one element. A float of any width is held as the bits of the
// float32 that equals it, an integer or a Bool as its value.
type Scalar int64

// FloatScalar returns f as a Scalar.
func FloatScalar(f float32) Scalar { return Scalar(math.Float32bits(f)) }

// Float returns the value of a Scalar of a floating-point type.
func (s Scalar) Float() float32 { return math.Float32frombits(uint32(s)) }

// Scalar converts v to d by the rules of [Cast].
func (d DType) Scalar(v float64) Scalar {
	switch d {
	case Float32:
		return FloatScalar(float32(v))
	case Float16:
		return FloatScalar(float16.Fromfloat32(float32(v)).Float32())
	case BFloat16:
		return Scalar(ToBFloat16(float32(v))) << 16
	case Int32:
		return saturate(v, math.MinInt32, math.MaxInt32)
	case Int64:
		return saturate(v, math.MinInt64, math.MaxInt64)
	case Uint8:
		return saturate(v, 0, math.MaxUint8)
	}
	return Scalar(Flag(v != 0))
}

// Float64 returns the value of s, a Scalar of type d.
func (d DType) Float64(s Scalar) float64 {
	if d.IsFloat() {
		return float64(s.Float())
	}
	return float64(s)
}

func saturate(v float64, lo, hi Scalar) Scalar {
	switch {
	case math.IsNaN(v):
		return 0
	case v <= float64(lo):
		return lo
	case v >= float64(hi):
		return hi
	}
	return Scalar(v)
}

// ToBFloat16 rounds f to the nearest bfloat16, ties to even, and returns its bits.
func ToBFloat16(f float32) uint16 {
	bits := math.Float32bits(f)
	if math.IsNaN(float64(f)) {
		return uint16(bits>>16) | 0x40
	}
	return uint16((bits + 0x7fff + bits>>16&1) >> 16)
}
