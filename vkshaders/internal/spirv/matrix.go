package spirv

import "slices"

// require declares a capability, and the extension that has it, if any.
func (b *Builder) require(capability uint32, extension string) {
	if !slices.Contains(b.capabilities, capability) {
		b.capabilities = append(b.capabilities, capability)
	}
	if extension != "" && !slices.Contains(b.extensions, extension) {
		b.extensions = append(b.extensions, extension)
	}
}

func matrixKey(t Type) instruction { return identify(opTypeCooperativeMatrixKHR, uint32(t)) }

// UseMatrices gives the shader cooperative matrices, each held by a subgroup:
// an m×k LeftMatrix and a k×n RightMatrix of halves, and an m×n SumMatrix of
// floats. A shader has one such shape.
//
// It changes the memory model, so it must come before any access to memory.
// Whatever involves a matrix must be done by whole subgroups, with equal operands.
func (b *Builder) UseMatrices(m, n, k int) {
	b.vulkanModel = true
	b.require(capabilityVulkanMemoryModel, "SPV_KHR_vulkan_memory_model")
	b.require(capabilityCooperativeMatrixKHR, "SPV_KHR_cooperative_matrix")
	b.require(capabilityFloat16, "")
	declare := func(t Type, bits uint32, rows, cols, use int) {
		b.declared[matrixKey(t)] = b.declare(opTypeCooperativeMatrixKHR,
			b.declare(opTypeFloat, bits), b.Uint(scopeSubgroup).id, b.Uint(rows).id, b.Uint(cols).id, b.Uint(use).id)
	}
	declare(LeftMatrix, 16, m, k, cooperativeMatrixUseMatrixAKHR)
	declare(RightMatrix, 16, k, n, cooperativeMatrixUseMatrixBKHR)
	declare(SumMatrix, 32, m, n, cooperativeMatrixUseMatrixAccumulatorKHR)
}

// ZeroMatrix returns a SumMatrix of zeros.
func (b *Builder) ZeroMatrix() Value {
	id := b.once(identify(opConstantComposite, uint32(SumMatrix)), func() uint32 {
		return b.result(&b.globals, opConstantComposite, b.typeID(SumMatrix), b.Float(0).id)
	})
	return Value{b: b, id: id, typ: SumMatrix}
}

// LoadMatrix returns the matrix whose rows, or else whose columns, start at the
// elements i, i+stride, ... of a. Those must lie at multiples of 16 bytes.
func (a Array) LoadMatrix(t Type, i Value, stride int, byRows bool) Value {
	b, layout := a.b, cooperativeMatrixLayoutColumnMajorKHR
	if byRows {
		layout = cooperativeMatrixLayoutRowMajorKHR
	}
	return b.effect(opCooperativeMatrixLoadKHR, t,
		a.access(memoryAccessMakePointerVisible, a.pointer(i), b.Uint(layout).id, b.Uint(stride).id)...)
}

// StoreMatrix stores a SumMatrix by rows, where LoadMatrix would find it.
func (a Array) StoreMatrix(i Value, stride int, v Value) {
	b := a.b
	b.body.add(opCooperativeMatrixStoreKHR, a.access(memoryAccessMakePointerAvailable,
		a.pointer(i), b.as(SumMatrix, v).id, b.Uint(cooperativeMatrixLayoutRowMajorKHR).id, b.Uint(stride).id)...)
}

// AddProduct returns the SumMatrix x plus the product of two matrices.
func (x Value) AddProduct(left, right Value) Value {
	b := x.b
	return b.effect(opCooperativeMatrixMulAddKHR, SumMatrix, b.as(LeftMatrix, left).id, b.as(RightMatrix, right).id, b.as(SumMatrix, x).id)
}
