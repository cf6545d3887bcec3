package spirv

// integerRules says, for each integer and boolean instruction that is folded,
// what it computes and which right operand leaves the left one unchanged.
var integerRules = map[uint32]struct {
	apply    func(x, y uint32) uint32
	neutral  uint32
	commutes bool
}{
	opIAdd:              {func(x, y uint32) uint32 { return x + y }, 0, true},
	opISub:              {func(x, y uint32) uint32 { return x - y }, 0, false},
	opIMul:              {func(x, y uint32) uint32 { return x * y }, 1, true},
	opBitwiseAnd:        {func(x, y uint32) uint32 { return x & y }, 1<<32 - 1, true},
	opBitwiseOr:         {func(x, y uint32) uint32 { return x | y }, 0, true},
	opBitwiseXor:        {func(x, y uint32) uint32 { return x ^ y }, 0, true},
	opShiftLeftLogical:  {func(x, y uint32) uint32 { return x << y }, 0, false},
	opShiftRightLogical: {func(x, y uint32) uint32 { return x >> y }, 0, false},
	opLogicalAnd:        {func(x, y uint32) uint32 { return x & y }, 1, true},
	opLogicalOr:         {func(x, y uint32) uint32 { return x | y }, 0, true},
}

// opcodes has an instruction for each scalar type, or 0 where there is none.
type opcodes [Float + 1]uint32

func (x Value) binary(ops opcodes, result Type, operand Operand) Value {
	b, op := x.b, ops[x.typ]
	if op == 0 {
		panic("spirv: the operation is not defined for this type")
	}
	y := b.as(x.typ, operand)
	if b.Metal && (op == opFAdd || op == opFSub || op == opFMul) {
		return asFma(op, x, y)
	}
	if rule, ok := integerRules[op]; ok {
		if rule.commutes && x.known {
			x, y = y, x
		}
		switch {
		case x.known && y.known:
			return b.constant(result, rule.apply(x.bits, y.bits))
		case y.is(rule.neutral):
			return x
		case y.is(0) && rule.apply(1, 0) == 0:
			return y
		}
	}
	return b.pure(op, result, x.id, y.id)
}

func (x Value) extended(instruction uint32, t Type, rest ...Operand) Value {
	operands := []uint32{x.b.glsl, instruction, x.b.as(t, x).id}
	for _, o := range rest {
		operands = append(operands, x.b.as(t, o).id)
	}
	return x.b.pure(opExtInst, t, operands...)
}

// Add returns x + y.
func (x Value) Add(y Operand) Value { return x.binary(opcodes{Uint: opIAdd, Float: opFAdd}, x.typ, y) }

// Sub returns x − y.
func (x Value) Sub(y Operand) Value { return x.binary(opcodes{Uint: opISub, Float: opFSub}, x.typ, y) }

// Mul returns x · y.
func (x Value) Mul(y Operand) Value { return x.binary(opcodes{Uint: opIMul, Float: opFMul}, x.typ, y) }

// Div returns x / y. Integers are unsigned, and y must not be 0. A float is within
// 2.5 units in the last place, if |y| is from 2⁻¹²⁶ to 2¹²⁶.
func (x Value) Div(y Operand) Value {
	if x.typ == Float && !x.b.RoundsExactly {
		y = x.b.as(Float, y).Opaque()
	}
	return x.binary(opcodes{Uint: opUDiv, Float: opFDiv}, x.typ, y)
}

// MulAdd returns x·y + z. Whether a float product is rounded first is up to
// the device, which must do the same everywhere.
func (x Value) MulAdd(y, z Operand) Value {
	if x.typ == Float {
		return x.extended(glslFma, Float, y, z)
	}
	return x.Mul(y).Add(z)
}

// MulWide returns the high and low words of the unsigned product x · y.
func (x Value) MulWide(y Operand) (high, low Value) {
	b, factor := x.b, x.b.as(Uint, y)
	if b.Metal {
		return highProduct(x, factor), x.Mul(factor)
	}
	pair := b.reuse(identify(opUMulExtended, x.id, factor.id), func() Value {
		typ := b.declare(opTypeStruct, b.typeID(Uint), b.typeID(Uint))
		return Value{id: b.result(&b.body, opUMulExtended, typ, x.id, factor.id)}
	})
	return b.pure(opCompositeExtract, Uint, pair.id, 1), b.pure(opCompositeExtract, Uint, pair.id, 0)
}

// DotBytes returns the sum of the products of x's four signed bytes and y's.
func (x Value) DotBytes(y Value) Value {
	b := x.b
	b.require(capabilityDotProduct, "SPV_KHR_integer_dot_product")
	b.require(capabilityDotProductInput4x8BitPacked, "")
	return b.pure(opSDot, Uint, b.as(Uint, x).id, b.as(Uint, y).id, packedVectorFormatPackedVectorFormat4x8Bit)
}

// And returns the logical or bitwise conjunction.
func (x Value) And(y Operand) Value {
	return x.binary(opcodes{Bool: opLogicalAnd, Uint: opBitwiseAnd}, x.typ, y)
}

// Or returns the logical or bitwise disjunction.
func (x Value) Or(y Operand) Value {
	return x.binary(opcodes{Bool: opLogicalOr, Uint: opBitwiseOr}, x.typ, y)
}

// Xor returns the logical or bitwise difference.
func (x Value) Xor(y Operand) Value {
	return x.binary(opcodes{Bool: opLogicalNotEqual, Uint: opBitwiseXor}, x.typ, y)
}

// Not returns the logical or bitwise complement.
func (x Value) Not() Value {
	return x.b.pure(opcodes{Bool: opLogicalNot, Uint: opNot}[x.typ], x.typ, x.id)
}

// Shl shifts left. Any shift by 32 or more has an undefined result.
func (x Value) Shl(n Operand) Value { return x.binary(opcodes{Uint: opShiftLeftLogical}, Uint, n) }

// Shr shifts right, filling with zeros.
func (x Value) Shr(n Operand) Value { return x.binary(opcodes{Uint: opShiftRightLogical}, Uint, n) }

// SignedShr shifts right, filling with the sign.
func (x Value) SignedShr(n Operand) Value {
	return x.binary(opcodes{Uint: opShiftRightArithmetic}, Uint, n)
}

// Equal returns x = y.
func (x Value) Equal(y Operand) Value {
	return x.binary(opcodes{Bool: opLogicalEqual, Uint: opIEqual, Float: opFOrdEqual}, Bool, y)
}

// Less returns x < y. Integers are unsigned.
func (x Value) Less(y Operand) Value {
	return x.binary(opcodes{Uint: opULessThan, Float: opFOrdLessThan}, Bool, y)
}

// Greater returns x > y. Integers are unsigned.
func (x Value) Greater(y Operand) Value { return x.b.as(x.typ, y).Less(x) }

// LessEqual returns x ≤ y, of floats.
func (x Value) LessEqual(y Operand) Value {
	return x.binary(opcodes{Float: opFOrdLessThanEqual}, Bool, y)
}

// SignedLess returns x < y, of signed integers.
func (x Value) SignedLess(y Operand) Value { return x.binary(opcodes{Uint: opSLessThan}, Bool, y) }

// Min returns the lesser of two unsigned integers.
func (x Value) Min(y Operand) Value { return x.extended(glslUMin, Uint, y) }

// SignedMin returns the lesser of two signed integers.
func (x Value) SignedMin(y Operand) Value { return x.extended(glslSMin, Uint, y) }

// SignedMax returns the greater of two signed integers.
func (x Value) SignedMax(y Operand) Value { return x.extended(glslSMax, Uint, y) }

// HighestBit returns the position of the highest bit that is set, or −1.
func (x Value) HighestBit() Value { return x.extended(glslFindUMsb, Uint) }

// Floor rounds a float towards −Inf.
func (x Value) Floor() Value { return x.extended(glslFloor, Float) }

// RoundEven rounds a float to the nearest integer, ties to even.
func (x Value) RoundEven() Value { return x.extended(glslRoundEven, Float) }

// Sqrt returns the square root, to a few units in the last place. It is undefined below 0.
func (x Value) Sqrt() Value {
	if !x.b.RoundsExactly {
		x = x.Opaque()
	}
	return x.extended(glslSqrt, Float)
}

// ToFloat converts an unsigned integer.
func (x Value) ToFloat() Value { return x.b.pure(opConvertUToF, Float, x.b.as(Uint, x).id) }

// SignedToFloat converts a signed integer.
func (x Value) SignedToFloat() Value { return x.b.pure(opConvertSToF, Float, x.b.as(Uint, x).id) }

// ToUnsigned truncates a float. The result is undefined if it does not fit.
func (x Value) ToUnsigned() Value { return x.b.pure(opConvertFToU, Uint, x.b.as(Float, x).id) }

// ToSigned truncates a float. The result is undefined if it does not fit.
func (x Value) ToSigned() Value { return x.b.pure(opConvertFToS, Uint, x.b.as(Float, x).id) }
