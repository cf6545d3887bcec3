package arith

import (
	"math"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/vkshaders/internal/spirv"
)

// Cast converts x by the rules of ir.Cast.
func Cast(x spirv.Value, from, to ir.DType) spirv.Value {
	if from == to {
		return x
	}
	switch from {
	case ir.Float16:
		return Cast(HalfAt(x, 0), ir.Float32, to)
	case ir.BFloat16:
		return Cast(x.Shl(16).AsFloat(), ir.Float32, to)
	case ir.Bool, ir.Uint8, ir.Uint16:
		return Cast(ToBits(x), ir.Int32, to)
	case ir.Int8, ir.Int16:
		unused := 32 - 8*from.Size()
		return Cast(x.Shl(unused).SignedShr(unused), ir.Int32, to)
	case ir.Float32:
		return fromFloat(x, to)
	case ir.Int32:
		if to == ir.Float32 {
			return x.SignedToFloat()
		}
		return Cast(spirv.Vector(x, x.SignedShr(31)), ir.Int64, to)
	case ir.Uint32:
		return Cast(spirv.Vector(x, x.Builder().Uint(0)), ir.Uint64, to)
	}
	switch {
	case to == ir.Bool:
		return isZero64(x).Not()
	case to.Size() == 8:
		return x
	case to.IsInt():
		return lowBits(x.At(0), to)
	case to == ir.Float32:
		return toFloat(x, from, 30) // some drivers round twice in converting a full word
	}
	return fromFloat(toFloat(x, from, 24), to)
}

// Bitcast returns the element of type to that is stored as x is.
func Bitcast(x spirv.Value, to ir.DType) spirv.Value { return FromBits(to, ToBits(x)) }

// lowBits wraps a word to an integer type of at most 32 bits.
func lowBits(word value, to ir.DType) value {
	if to.Size() == 4 {
		return word
	}
	return word.And(1<<(8*to.Size()) - 1)
}

// toFloat is shorten, for either type of 64 bits.
func toFloat(x value, from ir.DType, bits int) value {
	if from == ir.Uint64 {
		return shorten(x, bits)
	}
	return withSign(shorten(abs64(x), bits), x.At(1))
}

// shorten converts a Uint64 to a float by way of its leading bits. The last of
// them is set if any that was dropped is, so the result can be rounded to a
// format at least two bits narrower as if nothing had been dropped.
func shorten(x value, bits int) value {
	low, high := x.At(0), x.At(1)
	// Shift by whole words first, so that no shift below reaches 32.
	wide := high.Greater(0)
	top, rest := wide.Select(high, low), wide.Select(low, 0)
	lead := top.Or(1).HighestBit()
	up := lead.Xor(31)
	aligned := top.Shl(up).Or(rest.Shr(1).Shr(lead))
	dropped := rest.Shl(up).Or(aligned.And(1<<(32-bits) - 1))
	kept := aligned.Shr(32 - bits).Or(dropped.Min(1))
	return kept.ToFloat().Mul(twoTo(lead.Add(wide.Select(33-bits, 1-bits))))
}

func fromFloat(x value, to ir.DType) value {
	b := x.Builder()
	number := IsNaN(x).Select(0, x)
	switch to {
	case ir.Float16:
		if b.Halves {
			return spirv.PackHalves(x.Opaque(), b.Float(0)).Opaque() // as in PackHalves
		}
		return toFloat16(x)
	case ir.BFloat16:
		return IsNaN(x).Select(x.Bits().Shr(16).Or(0x40), roundOff(x.Bits(), 16))
	case ir.Int32:
		bound := hasSign(x).Select(signBit, ^signBit)
		return exceeds(number, 0x1.fffffep30).Select(bound, number.ToSigned())
	case ir.Int64:
		size := truncate64(abs(number))
		bound := hasSign(x).Select(Constant(b, to, math.MinInt64), Constant(b, to, math.MaxInt64))
		return exceeds(number, 0x1.fffffep62).Select(bound, hasSign(x).Select(neg64(size), size))
	case ir.Uint8:
		return hasSign(x).Select(0, clamp(number, 255).ToUnsigned())
	case ir.Int8, ir.Int16, ir.Uint16:
		lo, hi := to.Limits()
		return lowBits(fromFloat(x, ir.Int32).SignedMax(uint32(lo)).SignedMin(uint32(hi)), to)
	case ir.Uint32:
		return hasSign(x).Select(0, exceeds(number, 0x1.fffffep31).Select(allBits, abs(number).ToUnsigned()))
	case ir.Uint64:
		size := exceeds(number, 0x1.fffffep63).Select(Constant(b, to, -1), truncate64(abs(number)))
		return hasSign(x).Select(Constant(b, to, 0), size)
	}
	return isZero(x).Not()
}

// truncate64 converts a float from 0 up to 2⁶⁴. Each step is exact.
func truncate64(x value) value {
	high := x.Mul(0x1p-32).Floor()
	return spirv.Vector(high.MulAdd(-0x1p32, x).ToUnsigned(), high.ToUnsigned())
}

// roundOff drops the low bits of x, rounding to nearest and ties to even.
func roundOff(x value, bits int) value {
	return x.Add(1<<(bits-1) - 1).Add(x.Shr(bits).And(1)).Shr(bits)
}

// Vulkan's own conversions of halves may flush subnormals and round either way, so they
// are used only where the driver says otherwise. The results differ at most in which NaN they are.

// HalfAt returns the Float16 in the low (0) or high (1) half of a word, as a float.
func HalfAt(word spirv.Value, i int) spirv.Value {
	if word.Builder().Halves {
		return word.HalfAt(i)
	}
	return fromFloat16(word.Shr(16 * i))
}

// PackHalves rounds two floats to Float16, and joins them in a word.
func PackHalves(low, high spirv.Value) spirv.Value {
	if low.Builder().Halves {
		// Compilers would round a product only once, and a round trip not at all.
		return spirv.PackHalves(low.Opaque(), high.Opaque()).Opaque()
	}
	return toFloat16(low).Or(toFloat16(high).Shl(16))
}

// halfBias is the difference of the exponent biases, in a float32's exponent field.
const halfBias = (127 - 15) << 23

func fromFloat16(h value) value {
	size := h.And(0x7fff)
	normal := size.Shl(13).Add(size.Less(0x7c00).Select(halfBias, 2*halfBias)).AsFloat()
	return withSign(size.Less(0x400).Select(size.ToFloat().Mul(0x1p-24), normal), h.Shl(16))
}

func toFloat16(x value) value {
	normal := roundOff(magnitude(x).Sub(halfBias), 13).Min(0x7c00)
	subnormal := abs(x).Mul(0x1p24).RoundEven().ToUnsigned()
	size := IsNaN(x).Select(0x7e00, exceeds(x, 0x1p-14).Select(normal, subnormal))
	return size.Or(x.Bits().Shr(16).And(0x8000))
}
