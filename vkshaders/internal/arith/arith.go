// Package arith emits the elementwise ops, for every element type, from 32-bit
// instructions that all Vulkan devices have.
//
// A 64-bit integer is a pair of words, the low one first. An element of 8 or 16
// bits is its stored bits in the low end of a word, whose other bits are 0.
//
// Vulkan promises little about its own transcendental functions, and nothing
// about their special values, so none of them is used.
package arith

import (
	"encoding/binary"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/vkshaders/internal/spirv"
)

type value = spirv.Value

// Type returns the type that holds an element of type d.
func Type(d ir.DType) spirv.Type {
	switch d {
	case ir.Float32:
		return spirv.Float
	case ir.Int64, ir.Uint64:
		return spirv.Uint2
	case ir.Bool:
		return spirv.Bool
	}
	return spirv.Uint
}

// Encode returns the stored bits of s.
func Encode(d ir.DType, s ir.Scalar) (low, high uint32) {
	var data [8]byte
	d.Put(data[:], 0, s)
	return binary.LittleEndian.Uint32(data[:]), binary.LittleEndian.Uint32(data[4:])
}

// Constant returns s as an element of type d.
func Constant(b *spirv.Builder, d ir.DType, s ir.Scalar) spirv.Value {
	low, high := Encode(d, s)
	if d.Size() == 8 {
		return spirv.Vector(b.Word(low), b.Word(high))
	}
	return FromBits(d, b.Word(low))
}

// FromBits returns the element of type d that is stored as bits.
func FromBits(d ir.DType, bits spirv.Value) spirv.Value {
	switch d {
	case ir.Float32:
		return bits.AsFloat()
	case ir.Bool:
		return bits.Greater(0)
	}
	return bits
}

// ToBits is the inverse of FromBits.
func ToBits(x spirv.Value) spirv.Value {
	switch x.Type() {
	case spirv.Float:
		return x.Bits()
	case spirv.Bool:
		return x.Select(1, 0)
	}
	return x
}

// Apply returns an elementwise op other than Cast and Bitcast. The types of the arguments
// tell which arithmetic is meant.
func Apply(op ir.Op, args ...spirv.Value) spirv.Value {
	x := args[0]
	switch op {
	case ir.Where:
		return x.Select(args[1], args[2])
	case ir.Field:
		return field(x, args[1], args[2])
	case ir.Philox:
		return philox(x, args[1], args[2])
	}
	if len(args) == 1 {
		return unary[x.Type()][op](x)
	}
	return binaries[x.Type()][op](x, args[1])
}

var unary = [...]map[ir.Op]func(x value) value{
	spirv.Bool:  {ir.Not: value.Not},
	spirv.Uint:  {ir.Neg: neg32, ir.Abs: abs32},
	spirv.Uint2: {ir.Neg: neg64, ir.Abs: abs64},
	spirv.Float: {
		ir.Neg: neg, ir.Abs: abs, ir.Floor: value.Floor, ir.Round: value.RoundEven, ir.Sqrt: sqrt,
		ir.Exp: exp, ir.Expm1: expm1, ir.Log: log, ir.Log1p: log1p,
		ir.Sin: sin, ir.Cos: cos, ir.Tanh: tanh, ir.Erf: erf, ir.Sigmoid: sigmoid,
	},
}

var binaries = [...]map[ir.Op]func(x, y value) value{
	spirv.Bool: {ir.And: on(value.And), ir.Or: on(value.Or), ir.Xor: on(value.Xor), ir.Equal: on(value.Equal)},
	spirv.Uint: {
		ir.Add: on(value.Add), ir.Sub: on(value.Sub), ir.Mul: on(value.Mul), ir.Div: div32, ir.Rem: rem32,
		ir.Max: on(value.SignedMax), ir.Min: on(value.SignedMin),
		ir.And: on(value.And), ir.Or: on(value.Or), ir.Xor: on(value.Xor),
		ir.Shl: shl32, ir.Shr: shr32,
		ir.Less: on(value.SignedLess), ir.LessEqual: lessEqual32, ir.Equal: on(value.Equal),
	},
	spirv.Uint2: {
		ir.Add: add64, ir.Sub: sub64, ir.Mul: mul64, ir.Div: div64, ir.Rem: rem64,
		ir.Max: max64, ir.Min: min64,
		ir.And: wordwise(value.And), ir.Or: wordwise(value.Or), ir.Xor: wordwise(value.Xor),
		ir.Shl: shl64, ir.Shr: shr64,
		ir.Less: less64, ir.LessEqual: lessEqual64, ir.Equal: equal64,
	},
	spirv.Float: {
		ir.Add: on(value.Add), ir.Sub: on(value.Sub), ir.Mul: on(value.Mul), ir.Div: divide,
		ir.Fmod: fmod, ir.Pow: pow, ir.Atan2: atan2, ir.Max: maxFloat, ir.Min: minFloat,
		ir.Less: comparison(on(value.Less), on(value.SignedLess)), ir.LessEqual: comparison(on(value.LessEqual), lessEqual32),
		ir.Equal: comparison(on(value.Equal), on(value.Equal)),
	},
}

func on(method func(value, spirv.Operand) value) func(x, y value) value {
	return func(x, y value) value { return method(x, y) }
}

// MulAdd returns x·y + z, of any type that has arithmetic.
func MulAdd(x, y, z spirv.Value) spirv.Value {
	if x.Type() == spirv.Uint2 {
		return add64(mul64(x, y), z)
	}
	return x.MulAdd(y, z)
}

// Rank maps a number to an unsigned integer of its size that sorts as it does.
// Every NaN is greatest, and −0 is just below 0.
func Rank(x spirv.Value) spirv.Value {
	switch x.Type() {
	case spirv.Uint:
		return x.Xor(signBit)
	case spirv.Uint2:
		return spirv.Vector(x.At(0), x.At(1).Xor(signBit))
	}
	return IsNaN(x).Select(allBits, x.Bits().Xor(x.Bits().SignedShr(31).Or(signBit)))
}

// Unrank is the inverse of Rank, for the 32-bit type t.
func Unrank(t spirv.Type, rank spirv.Value) spirv.Value {
	if t == spirv.Uint {
		return rank.Xor(signBit)
	}
	return rank.Xor(rank.Not().SignedShr(31).Or(signBit)).AsFloat()
}

// SortKey is as Rank, but −0 and 0 are equal.
func SortKey(x spirv.Value) spirv.Value {
	if x.Type() == spirv.Float {
		x = isZero(x).Select(0, x)
	}
	return Rank(x)
}

// Below returns x < y, of unsigned integers of one word or two.
func Below(x, y spirv.Value) spirv.Value {
	if x.Type() == spirv.Uint {
		return x.Less(y)
	}
	return x.At(1).Equal(y.At(1)).Select(x.At(0).Less(y.At(0)), x.At(1).Less(y.At(1)))
}

// polynomial returns c[0] + c[1]·x + c[2]·x² + ...
func polynomial(x value, c ...float64) value {
	sum := x.Builder().Float(c[len(c)-1])
	for i := len(c) - 2; i >= 0; i-- {
		sum = sum.MulAdd(x, c[i])
	}
	return sum
}
