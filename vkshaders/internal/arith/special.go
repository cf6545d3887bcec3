package arith

import (
	"math"

	"github.com/reprise/reprise/vkshaders/internal/spirv"
)

// This file has signs, infinities and NaN. It tests for them on integer bits, since
// a driver may compile float instructions as if every operand were finite.

const (
	signBit uint32 = 1 << 31
	allBits uint32 = 1<<32 - 1
	infBits uint32 = 0xff << 23
)

var inf, nan = math.Inf(1), math.NaN()

// masked returns some bits of x. A compiler that assumes floats to be finite may
// know the usual tests of their bits too, so it is not shown the mask.
func masked(x value, mask uint32) value {
	if b := x.Builder(); !b.PreservesSpecials {
		return x.Bits().And(b.Word(mask).Opaque())
	}
	return x.Bits().And(mask)
}

// IsNaN reports whether a float is NaN, on any driver.
func IsNaN(x spirv.Value) spirv.Value { return magnitude(x).Greater(infBits) }

func magnitude(x value) value { return masked(x, ^signBit) }
func isInf(x value) value     { return magnitude(x).Equal(infBits) }
func isZero(x value) value    { return magnitude(x).Equal(0) }
func hasSign(x value) value   { return x.Bits().SignedLess(0) }

// exceeds returns |x| > limit, which is also true of NaN.
func exceeds(x value, limit float32) value { return magnitude(x).Greater(math.Float32bits(limit)) }

// clamp returns x with its magnitude at most limit. NaN becomes ±limit.
func clamp(x value, limit float32) value {
	return withSign(magnitude(x).Min(math.Float32bits(limit)).AsFloat(), x)
}

// withSign gives x, whose sign bit is clear, the sign of y.
func withSign(x, y value) value { return x.Bits().Or(y.Bits().And(signBit)).AsFloat() }

// unlessNaN returns result, or x if that is NaN.
func unlessNaN(x, result value) value { return IsNaN(x).Select(x, result) }

func neg(x value) value { return x.Bits().Xor(signBit).AsFloat() }
func abs(x value) value { return magnitude(x).AsFloat() }

// ordinal maps a float other than NaN to a signed integer that compares as it does.
func ordinal(x value) value { return hasSign(x).Select(neg32(magnitude(x)), magnitude(x)) }

// comparison returns a comparison of floats. Where the driver may assume that they
// are finite, it is one of their ordinals.
func comparison(floats, ordinals func(x, y value) value) func(x, y value) value {
	return func(x, y value) value {
		if x.Builder().PreservesSpecials {
			return floats(x, y)
		}
		return ordinals(ordinal(x), ordinal(y)).And(IsNaN(x).Or(IsNaN(y)).Not())
	}
}

// lessNumber returns x < y, unless either is NaN.
func lessNumber(x, y value) value {
	if x.Builder().PreservesSpecials {
		return x.Less(y)
	}
	return ordinal(x).SignedLess(ordinal(y))
}

func maxFloat(x, y value) value { return unlessNaN(x, unlessNaN(y, lessNumber(x, y).Select(y, x))) }
func minFloat(x, y value) value { return unlessNaN(x, unlessNaN(y, lessNumber(y, x).Select(y, x))) }
