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
// floats. That shape holds until the next call.
//
// It changes the memory model, so it must come before any access to memory.
// Whatever involves a matrix must be done by whole subgroups, with equal operands.
func (b *Builder) UseMatrices(m, n, k int) { b.useMatrices(m, n, k, b.typeID(half)) }

// UseByteMatrices is as UseMatrices, but the LeftMatrix and RightMatrix hold signed
// bytes, which [ByteProduct] multiplies.
func (b *Builder) UseByteMatrices(m, n, k int) {
	b.require(capabilityInt8, "")
	b.useMatrices(m, n, k, b.declare(opTypeInt, 8, 1))
	b.declareMatrix(dotMatrix, b.declare(opTypeInt, 32, 1), m, n, cooperativeMatrixUseMatrixAccumulatorKHR)
}

func (b *Builder) useMatrices(m, n, k int, operand uint32) {
	b.vulkanModel = true
	b.require(capabilityVulkanMemoryModel, "SPV_KHR_vulkan_memory_model")
	b.require(capabilityCooperativeMatrixKHR, "SPV_KHR_cooperative_matrix")
	b.declareMatrix(LeftMatrix, operand, m, k, cooperativeMatrixUseMatrixAKHR)
	b.declareMatrix(RightMatrix, operand, k, n, cooperativeMatrixUseMatrixBKHR)
	b.declareMatrix(SumMatrix, b.typeID(Float), m, n, cooperativeMatrixUseMatrixAccumulatorKHR)
}

func (b *Builder) declareMatrix(t Type, element uint32, rows, cols, use int) {
	b.declared[matrixKey(t)] = b.declare(opTypeCooperativeMatrixKHR, element, b.Uint(scopeSubgroup).id, b.Uint(rows).id, b.Uint(cols).id, b.Uint(use).id)
}

// ZeroMatrix returns a SumMatrix of zeros.
func (b *Builder) ZeroMatrix() Value { return b.zeroMatrix(SumMatrix, b.typeID(Float)) }

func (b *Builder) zeroMatrix(t Type, element uint32) Value {
	id := b.once(identify(opConstantComposite, b.typeID(t)), func() uint32 {
		return b.result(&b.globals, opConstantComposite, b.typeID(t), b.result(&b.globals, opConstant, element, 0))
	})
	return Value{b: b, id: id, typ: t}
}

// LoadMatrix returns the matrix whose rows, or else whose columns, start at the
// elements i, i+stride, ... of a. Those must lie at multiples of 16 bytes.
// A stride of 0 repeats one row or column.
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

// ByteProduct returns the sum of the products of some pairs of matrices of bytes, as a
// SumMatrix. It is exact below 2²⁴.
func ByteProduct(lefts, rights []Value) Value {
	const signed = cooperativeMatrixOperandsMatrixASignedComponentsKHR | cooperativeMatrixOperandsMatrixBSignedComponentsKHR |
		cooperativeMatrixOperandsMatrixCSignedComponentsKHR | cooperativeMatrixOperandsMatrixResultSignedComponentsKHR
	b := lefts[0].b
	sum := b.zeroMatrix(dotMatrix, b.declare(opTypeInt, 32, 1))
	for i, left := range lefts {
		sum = b.effect(opCooperativeMatrixMulAddKHR, dotMatrix, b.as(LeftMatrix, left).id, b.as(RightMatrix, rights[i]).id, sum.id, signed)
	}
	return b.effect(opConvertSToF, SumMatrix, sum.id)
}

// Times returns the SumMatrix whose elements are the products of x's and y's.
func (x Value) Times(y Value) Value {
	b := x.b
	return b.effect(opFMul, SumMatrix, b.as(SumMatrix, x).id, b.as(SumMatrix, y).id)
}

// Plus returns the sum of two SumMatrix values. A driver may fuse it with a [Value.Times],
// since matrices have no multiply-add of their elements.
func (x Value) Plus(y Value) Value {
	b := x.b
	return b.effect(opFAdd, SumMatrix, b.as(SumMatrix, x).id, b.as(SumMatrix, y).id)
}
