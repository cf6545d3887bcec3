package conformance_test

import (
	"math"
	"slices"
	"testing"

	"github.com/reprise/reprise/internal/test/vktest"
	"github.com/reprise/reprise/vkshaders/shader"
)

// This file rewrites SPIR-V, so that the driver at hand takes the liberties that others do.

// Opcodes and operands, as in the SPIR-V grammar.
const (
	opExtInst, opTypeBool, opTypeInt, opTypeFloat            = 12, 20, 21, 22
	opConstantTrue, opConstantFalse, opConstant, opFunction  = 41, 42, 43, 54
	opCopyObject, opBitcast, opIAdd, opFAdd, opFSub          = 83, 124, 128, 129, 131
	opFMul, opFDiv, opUMod, opUMulExtended, opSelect         = 133, 136, 137, 151, 169
	opULessThan, opFOrdEqual, opFOrdLessThan, opFOrdAtMost   = 176, 180, 184, 188
	opISub, opBitwiseAnd, opLogicalAnd, glslSqrt, headerSize = 130, 199, 167, 31, 5
)

// rewriter copies a module. An instruction is its opcode, and then its operands.
type rewriter struct {
	head, code []uint32 // the module before its function, and from there on
	types      map[uint32]uint32
	constants  map[uint32]uint32 // their bits, by id
}

// rewriting has change replace each instruction of each shader, on devices with
// adjusted traits, until the test ends.
func rewriting(t *testing.T, adjust func(*shader.Traits), change func(r *rewriter, in []uint32)) {
	vktest.Configure(t, func(c *vktest.Config) {
		c.Adjust = adjust
		c.Rewrite = func(code []uint32) []uint32 { return rewrite(code, change) }
	})
}

func rewrite(module []uint32, change func(r *rewriter, in []uint32)) []uint32 {
	r := &rewriter{head: slices.Clone(module[:headerSize]), types: map[uint32]uint32{}, constants: map[uint32]uint32{}}
	for rest := module[headerSize:]; len(rest) > 0; rest = rest[rest[0]>>16:] {
		in := slices.Clone(rest[:rest[0]>>16])
		if in[0] &= 0xffff; r.code != nil || in[0] == opFunction {
			change(r, in)
			continue
		}
		r.head = encode(r.head, in...)
		switch {
		case in[0] == opConstant:
			r.constants[in[2]] = in[3]
		case in[0] == opTypeBool, (in[0] == opTypeInt || in[0] == opTypeFloat) && in[2] == 32:
			r.types[in[0]] = in[1]
		}
	}
	return append(r.head, r.code...)
}

func encode(to []uint32, in ...uint32) []uint32 {
	return append(append(to, uint32(len(in))<<16|in[0]), in[1:]...)
}

func (r *rewriter) keep(in ...uint32) { r.code = encode(r.code, in...) }

func (r *rewriter) id() uint32 {
	const bound = 3 // the header's word that counts ids
	r.head[bound]++
	return r.head[bound] - 1
}

// value adds an instruction to the function. Its type is named by that type's opcode.
func (r *rewriter) value(op, typ uint32, operands ...uint32) uint32 {
	id := r.id()
	r.keep(append([]uint32{op, r.types[typ], id}, operands...)...)
	return id
}

func (r *rewriter) constant(op, typ uint32, bits ...uint32) uint32 {
	id := r.id()
	r.head = encode(r.head, append([]uint32{op, r.types[typ], id}, bits...)...)
	return id
}

// nudged returns a float that is up to one unit in the last place from x. As on
// real hardware, powers of two and special values stay, and subnormals become 0.
func (r *rewriter) nudged(x uint32) uint32 {
	word := func(bits uint32) uint32 { return r.constant(opConstant, opTypeInt, bits) }
	integer := func(op, a, b uint32) uint32 { return r.value(op, opTypeInt, a, b) }
	less := func(a, b uint32) uint32 { return r.value(opULessThan, opTypeBool, a, b) }
	bits := r.value(opBitcast, opTypeInt, x)
	size, fraction := integer(opBitwiseAnd, bits, word(1<<31-1)), integer(opBitwiseAnd, bits, word(1<<23-1))
	inexact := r.value(opLogicalAnd, opTypeBool, less(word(0), fraction), less(size, word(0xff<<23)))
	moved := integer(opIAdd, bits, integer(opISub, integer(opUMod, fraction, word(3)), word(1)))
	moved = r.value(opSelect, opTypeInt, inexact, moved, bits)
	return r.value(opBitcast, opTypeFloat, r.value(opSelect, opTypeInt, less(size, word(1<<23)), integer(opISub, bits, size), moved))
}

// approximate divides by multiplying with a nudged reciprocal, and nudges square
// roots. It does not nudge those of constants, which a compiler would fold.
func approximate(r *rewriter, in []uint32) {
	hardware := func(operand, exact uint32) uint32 {
		if _, folded := r.constants[operand]; folded {
			return exact
		}
		return r.nudged(exact)
	}
	switch {
	case in[0] == opFDiv:
		one := r.constant(opConstant, opTypeFloat, math.Float32bits(1))
		r.keep(opFMul, in[1], in[2], in[3], hardware(in[4], r.value(opFDiv, opTypeFloat, one, in[4])))
	case in[0] == opExtInst && in[4] == glslSqrt:
		r.keep(opCopyObject, in[1], in[2], hardware(in[5], r.value(opExtInst, opTypeFloat, in[3:]...)))
	default:
		r.keep(in...)
	}
}

// fastMath makes what a compiler might of the assumption that floats are finite.
// A float equals itself, a product with 0 is 0, and a constant that is not finite
// is never chosen, nor reached by a comparison.
func fastMath(r *rewriter, in []uint32) {
	special := func(id uint32) bool { return r.constants[id]&(0xff<<23) == 0xff<<23 }
	zero := func(id uint32) bool { bits, ok := r.constants[id]; return ok && bits == 0 }
	becomes := func(id uint32) { r.keep(opCopyObject, in[1], in[2], id) }
	compares := in[0] == opFOrdEqual || in[0] == opFOrdLessThan || in[0] == opFOrdAtMost
	chooses := in[0] == opSelect && in[1] == r.types[opTypeFloat]
	switch {
	case in[0] == opFOrdEqual && in[3] == in[4], in[0] == opFOrdLessThan && special(in[4]):
		becomes(r.constant(opConstantTrue, opTypeBool))
	case compares && (special(in[3]) || special(in[4])):
		becomes(r.constant(opConstantFalse, opTypeBool))
	case chooses && special(in[4]):
		becomes(in[5])
	case chooses && special(in[5]), in[0] == opFMul && zero(in[4]):
		becomes(in[4])
	default:
		r.keep(in...)
	}
}
