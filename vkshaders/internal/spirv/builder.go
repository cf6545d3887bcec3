// Package spirv builds SPIR-V 1.3 compute shaders.
//
// A shader is one function, written as Go expressions over typed values. The
// builder folds integer constants and reuses any value that it has already
// computed in an enclosing block, so a caller may ask for the same address or
// load many times over. Float arithmetic is never folded, and is decorated so
// that a driver may not contract or reassociate it.
//
// Mixing types is a bug in the caller, and panics.
package spirv

import (
	"encoding/binary"
	"slices"
)

// Driver is what the code for float arithmetic depends on.
type Driver struct {
	// PreservesSpecials says that the driver can be forbidden to assume that floats
	// are finite, or to ignore the sign of zero. Otherwise it is shown no constant
	// that is infinite or NaN.
	PreservesSpecials bool

	// RoundsExactly says that its division and square root are correctly rounded.
	// Otherwise their operands are opaque, since a compiler folds a constant with
	// other bits than the hardware gives.
	RoundsExactly bool

	// Metal says that it translates shaders to Metal, where some instructions are slow.
	Metal bool

	// Halves says that its own conversions of 16-bit floats are exact, and HalfModes
	// that they are so only in a shader that asks.
	Halves, HalfModes bool
}

// Builder accumulates one module.
type Builder struct {
	Driver
	opaqueZero func() Value

	next      uint32 // the first unused id
	main      uint32
	glsl      uint32
	localSize int
	subgroups bool
	inputs    []uint32

	// What the module needs besides what the flags above imply.
	capabilities []uint32
	extensions   []string
	vulkanModel  bool

	decorations section
	globals     section
	prologue    section // the start of the entry block, which every block sees
	body        section

	declared map[instruction]uint32 // types, constants and built-in variables
	early    map[instruction]Value  // what the prologue has computed
	computed map[instruction]Value  // what dominates the current block
	history  []instruction          // the keys of computed, oldest first
	parts    map[uint32][]Value     // the components of each vector built here

	entry, block uint32 // labels
}

// instruction identifies a result by its opcode and operands.
type instruction [7]uint32

func identify(op uint32, operands ...uint32) instruction {
	in := instruction{op}
	copy(in[1:], operands)
	return in
}

type section []uint32

func (s *section) add(op uint32, operands ...uint32) {
	*s = append(append(*s, uint32(len(operands)+1)<<16|op), operands...)
}

// New starts a shader whose workgroups have localSize invocations.
func New(localSize int, d Driver) *Builder {
	b := &Builder{
		Driver:    d,
		next:      1,
		localSize: localSize,
		declared:  map[instruction]uint32{},
		early:     map[instruction]Value{},
		computed:  map[instruction]Value{},
		parts:     map[uint32][]Value{},
	}
	b.main, b.glsl, b.entry = b.id(), b.id(), b.id()
	b.block = b.entry
	return b
}

// Uses reports whether the shader so far has subgroup operations, and whether
// it needs the Vulkan memory model.
func (b *Builder) Uses() (subgroups, vulkanModel bool) { return b.subgroups, b.vulkanModel }

// Len returns the words of code in the shader's function so far.
func (b *Builder) Len() int { return len(b.prologue) + len(b.body) }

// Module returns the finished shader.
func (b *Builder) Module() []uint32 {
	void := b.declare(opTypeVoid)
	signature := b.declare(opTypeFunction, void)

	const magic, version = 0x07230203, 0x00010300
	m, modes := section{magic, version, 0, b.next, 0}, b.floatModes()
	m.add(opCapability, capabilityShader)
	if b.subgroups {
		m.add(opCapability, capabilityGroupNonUniform)
		m.add(opCapability, capabilityGroupNonUniformArithmetic)
	}
	for _, c := range b.capabilities {
		m.add(opCapability, c)
	}
	for _, name := range b.extensions {
		m.add(opExtension, text(name)...)
	}
	m.add(opExtInstImport, append([]uint32{b.glsl}, text("GLSL.std.450")...)...)
	if b.vulkanModel {
		m.add(opMemoryModel, addressingModelLogical, memoryModelVulkan)
	} else {
		m.add(opMemoryModel, addressingModelLogical, memoryModelGLSL450)
	}
	m.add(opEntryPoint, slices.Concat([]uint32{executionModelGLCompute, b.main}, text("main"), b.inputs)...)
	m.add(opExecutionMode, b.main, executionModeLocalSize, uint32(b.localSize), 1, 1)
	m = slices.Concat(m, modes, b.decorations, b.globals)
	m.add(opFunction, void, b.main, 0, signature)
	m.add(opLabel, b.entry)
	m = slices.Concat(m, b.prologue, b.body)
	m.add(opReturn)
	m.add(opFunctionEnd)
	return m
}

// floatModes returns the execution modes for floats, and requires their capabilities.
func (b *Builder) floatModes() (modes section) {
	ask := func(capability, mode, bits uint32) {
		b.require(capability, "SPV_KHR_float_controls")
		modes.add(opExecutionMode, b.main, mode, bits)
	}
	if b.PreservesSpecials {
		ask(capabilitySignedZeroInfNanPreserve, executionModeSignedZeroInfNanPreserve, 32)
	}
	if b.HalfModes {
		// Some devices have one rounding mode for all widths. Shaders without halves
		// ask for it too, so that all round alike.
		ask(capabilityRoundingModeRTE, executionModeRoundingModeRTE, 32)
		ask(capabilityRoundingModeRTE, executionModeRoundingModeRTE, 16)
		ask(capabilitySignedZeroInfNanPreserve, executionModeSignedZeroInfNanPreserve, 16)
		ask(capabilityDenormPreserve, executionModeDenormPreserve, 16)
	}
	return modes
}

// text encodes a string, with its terminating zero.
func text(s string) []uint32 {
	padded := append([]byte(s), 0, 0, 0, 0)
	words := make([]uint32, len(s)/4+1)
	for i := range words {
		words[i] = binary.LittleEndian.Uint32(padded[4*i:])
	}
	return words
}

func (b *Builder) id() uint32 {
	b.next++
	return b.next - 1
}

// once returns the id that create returned the first time it was called with key.
func (b *Builder) once(key instruction, create func() uint32) uint32 {
	id, ok := b.declared[key]
	if !ok {
		id = create()
		b.declared[key] = id
	}
	return id
}

// declare returns the id of a type.
func (b *Builder) declare(op uint32, operands ...uint32) uint32 {
	return b.once(identify(op, operands...), func() uint32 {
		id := b.id()
		b.globals.add(op, append([]uint32{id}, operands...)...)
		return id
	})
}

func (b *Builder) decorate(id uint32, decoration ...uint32) {
	b.decorations.add(opDecorate, append([]uint32{id}, decoration...)...)
}

// result appends an instruction whose result has the type with the given id.
func (b *Builder) result(s *section, op, typ uint32, operands ...uint32) uint32 {
	id := b.id()
	*s = append(append(*s, uint32(len(operands)+3)<<16|op, typ, id), operands...)
	return id
}

// effect appends an instruction that must run each time it is asked for.
func (b *Builder) effect(op uint32, t Type, operands ...uint32) Value {
	return Value{b: b, typ: t, id: b.result(&b.body, op, b.typeID(t), operands...)}
}

// reuse returns the value known by key, or creates it.
func (b *Builder) reuse(key instruction, create func() Value) Value {
	v, ok := b.computed[key]
	if !ok {
		v = create()
		b.computed[key] = v
		b.history = append(b.history, key)
	}
	return v
}

// pure returns the result of an instruction that depends on its operands alone.
func (b *Builder) pure(op uint32, t Type, operands ...uint32) Value {
	return b.reuse(identify(op|uint32(t)<<16, operands...), func() Value {
		v := b.effect(op, t, operands...)
		switch op {
		case opFAdd, opFSub, opFMul, opFDiv, opExtInst:
			if t == Float {
				b.decorate(v.id, decorationNoContraction)
			}
		}
		return v
	})
}
