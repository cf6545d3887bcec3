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
	Int8
	Int16
	Uint16
	Uint32
	Uint64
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
	Int8:     {"int8", 1},
	Int16:    {"int16", 2},
	Uint16:   {"uint16", 2},
	Uint32:   {"uint32", 4},
	Uint64:   {"uint64", 8},
}

func (d DType) String() string { return dtypes[d].name }

// Size returns the bytes in one element.
func (d DType) Size() int { return dtypes[d].size }

// IsFloat reports whether d is a floating-point type.
func (d DType) IsFloat() bool { return d <= BFloat16 }

// IsInt reports whether d is an integer type. Bool is not one.
func (d DType) IsInt() bool { return !d.IsFloat() && d != Bool }

// IsUnsigned reports whether d is an integer type without negative values.
func (d DType) IsUnsigned() bool { return d == Uint8 || d == Uint16 || d == Uint32 || d == Uint64 }

// Wide returns the type in which arithmetic on d is done. It holds every value
// of d, except that a Uint64 only keeps its bits.
func (d DType) Wide() DType {
	switch d {
	case Float16, BFloat16:
		return Float32
	case Int8, Uint8, Int16, Uint16:
		return Int32
	case Uint32, Uint64:
		return Int64
	}
	return d
}

// A Scalar is one element. A float of any width is held as the bits of the
// float32 that equals it, an integer or a Bool as its value, and a Uint64 as its bits.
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
	case Bool:
		return Scalar(Flag(v != 0))
	}
	switch lo, hi := d.Limits(); {
	case math.IsNaN(v):
		return 0
	case v <= d.Float64(lo):
		return lo
	case v >= d.Float64(hi):
		return hi
	case d == Uint64:
		return Scalar(uint64(v))
	}
	return Scalar(v)
}

// Float64 returns the value of s, a Scalar of type d.
func (d DType) Float64(s Scalar) float64 {
	switch {
	case d.IsFloat():
		return float64(s.Float())
	case d == Uint64:
		return float64(uint64(s))
	}
	return float64(s)
}

// Limits returns the least and the greatest value of an integer type.
func (d DType) Limits() (lo, hi Scalar) {
	if d.IsUnsigned() {
		return 0, d.Wrap(-1)
	}
	lo = -1 << (8*d.Size() - 1)
	return lo, ^lo
}

// Wrap returns the value of an integer type that has the low bits of s.
func (d DType) Wrap(s Scalar) Scalar {
	unused := 64 - 8*d.Size()
	if d.IsUnsigned() {
		return Scalar(uint64(s) << unused >> unused)
	}
	return s << unused >> unused
}

// ToBFloat16 rounds f to the nearest bfloat16, ties to even, and returns its bits.
func ToBFloat16(f float32) uint16 {
	bits := math.Float32bits(f)
	if math.IsNaN(float64(f)) {
		return uint16(bits>>16) | 0x40
	}
	return uint16((bits + 0x7fff + bits>>16&1) >> 16)
}
