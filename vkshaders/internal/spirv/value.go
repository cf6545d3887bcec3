package spirv

import (
	"fmt"
	"math"
)

// Type is the type of a value. Integers have no sign of their own: the
// operations that need one say so.
type Type uint8

// The types.
const (
	Bool Type = iota
	Uint
	Float
	Uint2
	Uint4

	// Wide and Wide2 are one and two 64-bit integers. They are only a way to move
	// the words of a Uint2 or Uint4, for which see [Value.As].
	Wide
	Wide2

	// The cooperative matrices of [Builder.UseMatrices].
	LeftMatrix
	RightMatrix
	SumMatrix
	dotMatrix // the integer sums of bytes

	// One and two 16-bit floats, which exist only within a conversion.
	half
	half2
)

// Value is the result of an instruction, or a constant.
type Value struct {
	b     *Builder
	id    uint32
	bits  uint32 // of a constant
	typ   Type
	known bool // it is a constant
}

// Operand is a Value, or an int, uint32 or float64, which becomes a constant of
// the type that the operation needs.
type Operand any

// Type returns the type of x.
func (x Value) Type() Type { return x.typ }

// Builder returns the builder that x belongs to, or nil for the zero Value.
func (x Value) Builder() *Builder { return x.b }

func (x Value) is(bits uint32) bool { return x.known && x.bits == bits }

// Words returns the number of 32-bit words in a value of type t.
func (t Type) Words() int {
	return [...]int{Bool: 1, Uint: 1, Float: 1, Uint2: 2, Uint4: 4, Wide: 2, Wide2: 4}[t]
}

func (b *Builder) typeID(t Type) uint32 {
	switch t {
	case Bool:
		return b.declare(opTypeBool)
	case Uint:
		return b.declare(opTypeInt, 32, 0)
	case Float:
		return b.declare(opTypeFloat, 32)
	case Wide:
		b.require(capabilityInt64, "")
		return b.declare(opTypeInt, 64, 0)
	case Wide2:
		return b.declare(opTypeVector, b.typeID(Wide), 2)
	case half:
		b.require(capabilityFloat16, "")
		return b.declare(opTypeFloat, 16)
	case half2:
		return b.declare(opTypeVector, b.typeID(half), 2)
	case LeftMatrix, RightMatrix, SumMatrix, dotMatrix:
		return b.declared[matrixKey(t)]
	}
	return b.declare(opTypeVector, b.typeID(Uint), uint32(t.Words()))
}

func (b *Builder) constant(t Type, bits uint32) Value {
	const exponent = 0xff << 23
	if t == Float && bits&exponent == exponent && !b.PreservesSpecials {
		return b.opaqueConstant(t, bits)
	}
	id := b.once(identify(opConstant, uint32(t), bits), func() uint32 {
		switch {
		case t != Bool:
			return b.result(&b.globals, opConstant, b.typeID(t), bits)
		case bits != 0:
			return b.result(&b.globals, opConstantTrue, b.typeID(t))
		}
		return b.result(&b.globals, opConstantFalse, b.typeID(t))
	})
	return Value{b: b, id: id, typ: t, known: true, bits: bits}
}

// Uint returns an integer constant. A negative one wraps around.
func (b *Builder) Uint(v int) Value { return b.constant(Uint, uint32(v)) }

// Word returns an integer constant.
func (b *Builder) Word(v uint32) Value { return b.constant(Uint, v) }

// Float returns the constant nearest to v.
func (b *Builder) Float(v float64) Value { return b.constant(Float, math.Float32bits(float32(v))) }

// Bool returns a boolean constant.
func (b *Builder) Bool(v bool) Value {
	if v {
		return b.constant(Bool, 1)
	}
	return b.constant(Bool, 0)
}

// Zero returns the zero of a type.
func (b *Builder) Zero(t Type) Value {
	if t.Words() == 1 {
		return b.constant(t, 0)
	}
	zero := b.Uint(0)
	return Vector([]Value{zero, zero, zero, zero}[:t.Words()]...)
}

// as converts an operand, and checks that it has type t.
func (b *Builder) as(t Type, o Operand) Value {
	var v Value
	switch o := o.(type) {
	case Value:
		v = o
	case uint32:
		v = b.Word(o)
	case float64:
		v = b.Float(o)
	case int:
		if t == Float {
			return b.Float(float64(o))
		}
		v = b.Uint(o)
	}
	if v.b != b || v.typ != t {
		panic(fmt.Sprintf("spirv: operand %v does not have type %d", o, t))
	}
	return v
}

// Vector joins two or four integers. One is returned as it is.
func Vector(parts ...Value) Value {
	if len(parts) == 1 {
		return parts[0]
	}
	b := parts[0].b
	ids := make([]uint32, len(parts))
	for i, p := range parts {
		ids[i] = b.as(Uint, p).id
	}
	v := b.pure(opCompositeConstruct, [...]Type{2: Uint2, 4: Uint4}[len(parts)], ids...)
	b.parts[v.id] = parts
	return v
}

// At returns component i of a vector. A scalar is its own only component.
func (x Value) At(i int) Value {
	if x.typ.Words() == 1 {
		return x
	}
	if parts, ok := x.b.parts[x.id]; ok {
		return parts[i]
	}
	return x.b.pure(opCompositeExtract, Uint, x.id, uint32(i))
}

// Select returns yes where x is true, and otherwise no. If neither is a Value
// or a float64, the result is an integer.
func (x Value) Select(yes, no Operand) Value {
	b, t := x.b, Uint
	for _, o := range []Operand{yes, no} {
		switch o := o.(type) {
		case Value:
			t = o.typ
		case float64:
			t = Float
		}
	}
	y, n := b.as(t, yes), b.as(t, no)
	switch {
	case x.is(1) || y.id == n.id:
		return y
	case x.is(0):
		return n
	case t.Words() > 1:
		parts := make([]Value, t.Words())
		for i := range parts {
			parts[i] = x.Select(y.At(i), n.At(i))
		}
		return Vector(parts...)
	}
	return b.pure(opSelect, t, b.as(Bool, x).id, y.id, n.id)
}

// Bits returns the integer with the bits of x.
func (x Value) Bits() Value { return x.As(Uint) }

// AsFloat returns the float with the bits of x.
func (x Value) AsFloat() Value { return x.As(Float) }

// As returns the value of type t that has the bits of x.
func (x Value) As(t Type) Value {
	switch {
	case x.typ == t:
		return x
	case x.known:
		return x.b.constant(t, x.bits)
	}
	return x.b.pure(opBitcast, t, x.id)
}
