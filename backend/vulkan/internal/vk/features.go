package vk

import (
	"slices"
	"unsafe"
)

// minPinnedSubgroups is how many subgroups of a chosen size a workgroup must be
// able to hold, for the choice to be of use.
const minPinnedSubgroups = 16

// Features is what a device has beyond Vulkan 1.1. Open enables all that it reports.
type Features struct {
	// MinSubgroup and MaxSubgroup bound the size of the full subgroups in which
	// a pipeline can be made to run. They are 0 if it cannot.
	MinSubgroup, MaxSubgroup int

	// Matrices has the M, N and K of each cooperative matmul of 16-bit floats, with
	// 32-bit sums, in a subgroup. If there is any, the device also has the Vulkan
	// memory model, and 16-bit floats in arithmetic and storage buffers.
	Matrices [][3]int

	// IntegerMatrices is the same for signed bytes, with 32-bit sums. There are none without Matrices.
	IntegerMatrices [][3]int

	// IntegerDot is the dot product of four packed bytes. The hardware may have an
	// instruction for it with both operands signed, and with only one.
	IntegerDot, FastSignedDot, FastMixedDot bool

	// HalfDot is the dot product of two pairs of 16-bit floats, added to a 32-bit one.
	HalfDot bool

	// These types may be used in arithmetic.
	Float16, Int8, Int64 bool
}

// link puts a struct second in the chain that starts at head.
func link[T any](head *unsafe.Pointer, s *T, next *unsafe.Pointer) {
	*next, *head = *head, unsafe.Pointer(s)
}

// readFeature fills in a struct of features.
func readFeature[T any](p *Physical, s *T) {
	all := physicalDeviceFeatures2{SType: structureTypePhysicalDeviceFeatures2, PNext: unsafe.Pointer(s)}
	p.instance.getFeatures2.call(p.handle, uintptr(unsafe.Pointer(&all)))
}

// readProperty fills in a struct of properties.
func readProperty[T any](p *Physical, s *T) {
	all := physicalDeviceProperties2{SType: structureTypePhysicalDeviceProperties2, PNext: unsafe.Pointer(s)}
	p.instance.getProperties2.call(p.handle, uintptr(unsafe.Pointer(&all)))
}

func (p *Physical) readCoreFeatures() {
	all := physicalDeviceFeatures2{SType: structureTypePhysicalDeviceFeatures2}
	p.instance.getFeatures2.call(p.handle, uintptr(unsafe.Pointer(&all)))
	p.core.ShaderInt64, p.Int64 = all.Features.ShaderInt64, all.Features.ShaderInt64 != 0
}

func (p *Physical) readSubgroupControl(offered []string) {
	if !slices.Contains(offered, extSubgroupSizeControlExtensionName) {
		return
	}
	has := physicalDeviceSubgroupSizeControlFeatures{SType: structureTypePhysicalDeviceSubgroupSizeControlFeatures}
	sizes := physicalDeviceSubgroupSizeControlProperties{SType: structureTypePhysicalDeviceSubgroupSizeControlProperties}
	readFeature(p, &has)
	readProperty(p, &sizes)
	// A device that has only one size need not be told it.
	chooses := sizes.RequiredSubgroupSizeStages&shaderStageComputeBit != 0 && sizes.MaxComputeWorkgroupSubgroups >= minPinnedSubgroups
	if has.SubgroupSizeControl == 0 || has.ComputeFullSubgroups == 0 || !chooses && sizes.MinSubgroupSize != sizes.MaxSubgroupSize {
		return
	}
	p.MinSubgroup, p.MaxSubgroup = int(sizes.MinSubgroupSize), int(sizes.MaxSubgroupSize)
	p.extensions = append(p.extensions, extSubgroupSizeControlExtensionName)
	link(&p.features, &has, &has.PNext)
}

func (p *Physical) readIntegerDot(offered []string) {
	if !slices.Contains(offered, khrShaderIntegerDotProductExtensionName) {
		return
	}
	has := physicalDeviceShaderIntegerDotProductFeatures{SType: structureTypePhysicalDeviceShaderIntegerDotProductFeatures}
	fast := physicalDeviceShaderIntegerDotProductProperties{SType: structureTypePhysicalDeviceShaderIntegerDotProductProperties}
	readFeature(p, &has)
	readProperty(p, &fast)
	if has.ShaderIntegerDotProduct == 0 {
		return
	}
	p.IntegerDot = true
	p.FastSignedDot = fast.IntegerDotProduct4x8BitPackedSignedAccelerated != 0
	p.FastMixedDot = fast.IntegerDotProduct4x8BitPackedMixedSignednessAccelerated != 0
	p.extensions = append(p.extensions, khrShaderIntegerDotProductExtensionName)
	link(&p.features, &has, &has.PNext)
}

func (p *Physical) readNarrowTypes(offered []string) {
	if !slices.Contains(offered, khrShaderFloat16Int8ExtensionName) {
		return
	}
	has := physicalDeviceShaderFloat16Int8Features{SType: structureTypePhysicalDeviceShaderFloat16Int8Features}
	readFeature(p, &has)
	p.Float16, p.Int8 = has.ShaderFloat16 != 0, has.ShaderInt8 != 0
	p.extensions = append(p.extensions, khrShaderFloat16Int8ExtensionName)
	link(&p.features, &has, &has.PNext)
}

// readMatrices comes last, since cooperative matrices need full subgroups and narrow types,
// and attention on them needs shuffles.
func (p *Physical) readMatrices(offered []string) {
	needed := []string{khrCooperativeMatrixExtensionName, khrVulkanMemoryModelExtensionName}
	if p.MaxSubgroup == 0 || !p.subgroupShuffle || !p.Float16 || p.instance.getMatrices.addr == 0 || len(among(offered, slices.Clone(needed)...)) < len(needed) {
		return
	}
	var (
		matrix  = physicalDeviceCooperativeMatrixFeaturesKHR{SType: structureTypePhysicalDeviceCooperativeMatrixFeaturesKHR}
		model   = physicalDeviceVulkanMemoryModelFeatures{SType: structureTypePhysicalDeviceVulkanMemoryModelFeatures}
		storage = physicalDevice16BitStorageFeatures{SType: structureTypePhysicalDevice16BitStorageFeatures}
		stages  = physicalDeviceCooperativeMatrixPropertiesKHR{SType: structureTypePhysicalDeviceCooperativeMatrixPropertiesKHR}
	)
	readFeature(p, &matrix)
	readFeature(p, &model)
	readFeature(p, &storage)
	readProperty(p, &stages)
	// Once the memory model is enabled, every shader's atomics need a feature for the device's scope.
	if matrix.CooperativeMatrix == 0 || model.VulkanMemoryModel == 0 || model.VulkanMemoryModelDeviceScope == 0 ||
		storage.StorageBuffer16BitAccess == 0 || stages.CooperativeMatrixSupportedStages&shaderStageComputeBit == 0 {
		return
	}
	if p.Matrices = p.matrixShapes(componentTypeFloat16KHR, componentTypeFloat32KHR); len(p.Matrices) == 0 {
		return
	}
	if p.Int8 {
		p.IntegerMatrices = p.matrixShapes(componentTypeSint8KHR, componentTypeSint32KHR)
	}
	matrix.CooperativeMatrixRobustBufferAccess = 0 // it costs speed
	p.extensions = append(p.extensions, needed...)
	link(&p.features, &matrix, &matrix.PNext)
	link(&p.features, &model, &model.PNext)
	link(&p.features, &storage, &storage.PNext)
}

// matrixShapes returns those with some types of operands and sums, or none if the driver fails to list them.
func (p *Physical) matrixShapes(operands, sums uint32) (shapes [][3]int) {
	all, _ := enumerate(func(count *uint32, items *cooperativeMatrixPropertiesKHR) error {
		if items != nil {
			list := unsafe.Slice(items, *count)
			for i := range list {
				list[i].SType = structureTypeCooperativeMatrixPropertiesKHR
			}
		}
		return p.instance.getMatrices.try(p.handle, uintptr(unsafe.Pointer(count)), uintptr(unsafe.Pointer(items)))
	})
	for _, m := range all {
		shape := [3]int{int(m.MSize), int(m.NSize), int(m.KSize)}
		if m.AType == operands && m.BType == operands && m.CType == sums && m.ResultType == sums &&
			m.SaturatingAccumulation == 0 && m.Scope == scopeSubgroupKHR && !slices.Contains(shapes, shape) {
			shapes = append(shapes, shape)
		}
	}
	return shapes
}
