package spirv

// Array is a storage buffer, a uniform buffer, or memory shared by a workgroup.
type Array struct {
	b     *Builder
	id    uint32
	class uint32
	elem  Type
}

func (b *Builder) variable(class, typ uint32) uint32 {
	return b.result(&b.globals, opVariable, b.declare(opTypePointer, class, typ), class)
}

// bind declares a buffer whose only member is the array type with the given
// opcode and operands.
func (b *Builder) bind(binding int, class uint32, elem Type, op uint32, operands ...uint32) uint32 {
	block := b.once(identify(opTypeStruct|class<<16, uint32(elem)), func() uint32 {
		array, block := b.id(), b.id()
		b.globals.add(op, append([]uint32{array}, operands...)...)
		b.globals.add(opTypeStruct, block, array)
		b.decorate(array, decorationArrayStride, uint32(4*elem.Words()))
		b.decorate(block, decorationBlock)
		b.decorations.add(opMemberDecorate, block, 0, decorationOffset, 0)
		return block
	})
	id := b.variable(class, block)
	b.decorate(id, decorationDescriptorSet, 0)
	b.decorate(id, decorationBinding, uint32(binding))
	return id
}

// Storage views a storage buffer as an array of elem. One binding may be viewed
// with several element types.
func (b *Builder) Storage(binding int, elem Type, read, write bool) Array {
	id := b.once(identify(opVariable, storageClassStorageBuffer, uint32(binding), uint32(elem)), func() uint32 {
		id := b.bind(binding, storageClassStorageBuffer, elem, opTypeRuntimeArray, b.typeID(elem))
		switch {
		case !write:
			b.decorate(id, decorationNonWritable)
		case !read:
			b.decorate(id, decorationNonReadable)
		default:
			b.decorate(id, decorationAliased)
		}
		return id
	})
	return Array{b, id, storageClassStorageBuffer, elem}
}

// Shared declares an array of n elements that a workgroup shares.
func (b *Builder) Shared(elem Type, n int) Array {
	typ := b.declare(opTypeArray, b.typeID(elem), b.Uint(n).id)
	return Array{b, b.variable(storageClassWorkgroup, typ), storageClassWorkgroup, elem}
}

// Param returns word i of the shader's one uniform buffer, which has n words.
func (b *Builder) Param(binding, n, i int) Value {
	id := b.once(identify(opVariable, storageClassUniform), func() uint32 {
		return b.bind(binding, storageClassUniform, Uint4, opTypeArray, b.typeID(Uint4), b.Uint((n+3)/4).id)
	})
	return b.loadEarly(storageClassUniform, id, b.Uint(0).id, b.Uint(i/4).id, b.Uint(i%4).id)
}

// Pushed returns one of the shader's three words of push constants.
func (b *Builder) Pushed(i int) Value {
	id := b.once(identify(opVariable, storageClassPushConstant), func() uint32 {
		block, word := b.id(), b.typeID(Uint)
		b.globals.add(opTypeStruct, block, word, word, word)
		b.decorate(block, decorationBlock)
		for member := range uint32(3) {
			b.decorations.add(opMemberDecorate, block, member, decorationOffset, 4*member)
		}
		return b.variable(storageClassPushConstant, block)
	})
	return b.loadEarly(storageClassPushConstant, id, b.Uint(i).id)
}

// loadEarly loads an integer that never changes, once, as the shader starts.
func (b *Builder) loadEarly(class uint32, chain ...uint32) Value {
	key := identify(opLoad, chain...)
	v, ok := b.early[key]
	if !ok {
		word := b.typeID(Uint)
		pointer := chain[0]
		if len(chain) > 1 {
			pointer = b.result(&b.prologue, opAccessChain, b.declare(opTypePointer, class, word), chain...)
		}
		v = Value{b: b, typ: Uint, id: b.result(&b.prologue, opLoad, word, pointer)}
		b.early[key] = v
	}
	return v
}

func (a Array) pointer(i Operand) uint32 {
	b := a.b
	typ, index := b.declare(opTypePointer, a.class, b.typeID(a.elem)), b.as(Uint, i).id
	if a.class == storageClassWorkgroup {
		return b.result(&b.body, opAccessChain, typ, a.id, index)
	}
	return b.result(&b.body, opAccessChain, typ, a.id, b.Uint(0).id, index)
}

// access returns the operands of a load or store, which end with those that the
// Vulkan memory model needs if barriers are to order it.
func (a Array) access(publication uint32, operands ...uint32) []uint32 {
	if a.b.vulkanModel && a.class == storageClassWorkgroup {
		return append(operands, publication|memoryAccessNonPrivatePointer, a.b.Uint(scopeWorkgroup).id)
	}
	return operands
}

// Load returns element i as it is now.
func (a Array) Load(i Operand) Value {
	return a.b.effect(opLoad, a.elem, a.access(memoryAccessMakePointerVisible, a.pointer(i))...)
}

// LoadOnce is as Load, but may return the result of an earlier LoadOnce.
func (a Array) LoadOnce(i Value) Value {
	return a.b.reuse(identify(opLoad, a.id, i.id), func() Value { return a.Load(i) })
}

// Store sets element i.
func (a Array) Store(i Operand, v Value) {
	a.b.body.add(opStore, a.access(memoryAccessMakePointerAvailable, a.pointer(i), a.b.as(a.elem, v).id)...)
}

// StoreWord sets one word of element i, in shared memory. Other invocations may be setting the rest.
func (a Array) StoreWord(i, word, v Value) {
	b := a.b
	pointer := b.result(&b.body, opAccessChain, b.declare(opTypePointer, a.class, b.typeID(Uint)), a.id, b.as(Uint, i).id, b.as(Uint, word).id)
	b.body.add(opStore, a.access(memoryAccessMakePointerAvailable, pointer, b.as(Uint, v).id)...)
}

// StoreBits replaces the bits of word i that mask selects with those of v,
// which has no others. Other invocations may be replacing the rest.
func (a Array) StoreBits(i, mask, v Value) {
	b := a.b
	// The Vulkan memory model has the device's scope only as a further feature.
	among := scopeDevice
	if b.vulkanModel {
		among = scopeQueueFamily
	}
	pointer, scope, relaxed := a.pointer(i), b.Uint(among).id, b.Uint(0).id
	b.effect(opAtomicAnd, Uint, pointer, scope, relaxed, mask.Not().Or(v).id)
	b.effect(opAtomicOr, Uint, pointer, scope, relaxed, v.id)
}
