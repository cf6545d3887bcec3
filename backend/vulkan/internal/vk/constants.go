package vk

// Each constant here has its name in the specification, without VK_ and in
// camel case. A test checks them all against the registry.

// Kinds of physical device.
const (
	PhysicalDeviceTypeIntegratedGPU = 1
	PhysicalDeviceTypeDiscreteGPU   = 2
	PhysicalDeviceTypeCPU           = 4
)

// Drivers.
const (
	DriverIDAMDProprietary          = 1
	DriverIDAMDOpenSource           = 2
	DriverIDIntelProprietaryWindows = 5
	DriverIDIntelOpenSourceMesa     = 6
	DriverIDQualcommProprietary     = 8
	DriverIDMesaLLVMpipe            = 13
	DriverIDMoltenVK                = 14
)

// What a queue family can do.
const (
	QueueGraphicsBit      = 0x1
	QueueComputeBit       = 0x2
	QueueTransferBit      = 0x4
	QueueSparseBindingBit = 0x8
	QueueProtectedBit     = 0x10
)

// Properties of a memory type.
const (
	MemoryPropertyDeviceLocalBit  = 0x1
	MemoryPropertyHostVisibleBit  = 0x2
	MemoryPropertyHostCoherentBit = 0x4
	MemoryPropertyHostCachedBit   = 0x8
)

// The stages and accesses that a Barrier orders.
const (
	PipelineStageComputeShaderBit = 0x800
	PipelineStageTransferBit      = 0x1000
	PipelineStageHostBit          = 0x4000

	AccessShaderReadBit    = 0x20
	AccessShaderWriteBit   = 0x40
	AccessTransferReadBit  = 0x800
	AccessTransferWriteBit = 0x1000
	AccessHostReadBit      = 0x2000
	AccessHostWriteBit     = 0x4000
)

const (
	errorOutOfHostMemory      = -1
	errorOutOfDeviceMemory    = -2
	errorInitializationFailed = -3
	errorDeviceLost           = -4
	errorMemoryMapFailed      = -5
	errorLayerNotPresent      = -6
	errorIncompatibleDriver   = -9
	errorTooManyObjects       = -10
	errorFragmentedPool       = -12
	errorOutOfPoolMemory      = -1000069000

	instanceCreateEnumeratePortabilityBitKHR = 0x1
	layerSettingTypeBool32EXT                = 0
	debugUtilsMessageSeverityWarningBitEXT   = 0x100
	debugUtilsMessageSeverityErrorBitEXT     = 0x1000
	debugUtilsMessageTypeValidationBitEXT    = 0x2
	debugUtilsMessageTypePerformanceBitEXT   = 0x4

	subgroupFeatureBasicBit      = 0x1
	subgroupFeatureArithmeticBit = 0x4
	subgroupFeatureShuffleBit    = 0x10
	shaderStageComputeBit        = 0x20
	pipelineBindPointCompute     = 1
	descriptorTypeUniformBuffer  = 6
	descriptorTypeStorageBuffer  = 7

	pipelineShaderStageCreateRequireFullSubgroupsBit = 0x2

	shaderFloatControlsIndependenceNone = 2

	componentTypeFloat16KHR = 0
	componentTypeFloat32KHR = 1
	componentTypeSint8KHR   = 3
	componentTypeSint32KHR  = 5
	scopeSubgroupKHR        = 3

	pipelineStageAllCommandsBit = 0x10000
	accessMemoryWriteBit        = 0x10000

	pipelineStageBottomOfPipeBit = 0x2000
	queryTypeTimestamp           = 2
	queryResult64Bit             = 0x1
	queryResultWaitBit           = 0x2

	bufferUsageTransferSrcBit   = 0x1
	bufferUsageTransferDstBit   = 0x2
	bufferUsageUniformBufferBit = 0x10
	bufferUsageStorageBufferBit = 0x20
	sharingModeConcurrent       = 1

	commandPoolCreateResetCommandBufferBit = 0x2
	commandBufferUsageOneTimeSubmitBit     = 0x1

	structureTypeApplicationInfo                       = 0
	structureTypeInstanceCreateInfo                    = 1
	structureTypeDeviceQueueCreateInfo                 = 2
	structureTypeDeviceCreateInfo                      = 3
	structureTypeSubmitInfo                            = 4
	structureTypeMemoryAllocateInfo                    = 5
	structureTypeMappedMemoryRange                     = 6
	structureTypeFenceCreateInfo                       = 8
	structureTypeQueryPoolCreateInfo                   = 11
	structureTypeBufferCreateInfo                      = 12
	structureTypeShaderModuleCreateInfo                = 16
	structureTypePipelineCacheCreateInfo               = 17
	structureTypePipelineShaderStageCreateInfo         = 18
	structureTypeComputePipelineCreateInfo             = 29
	structureTypePipelineLayoutCreateInfo              = 30
	structureTypeDescriptorSetLayoutCreateInfo         = 32
	structureTypeDescriptorPoolCreateInfo              = 33
	structureTypeDescriptorSetAllocateInfo             = 34
	structureTypeWriteDescriptorSet                    = 35
	structureTypeCommandPoolCreateInfo                 = 39
	structureTypeCommandBufferAllocateInfo             = 40
	structureTypeCommandBufferBeginInfo                = 42
	structureTypeMemoryBarrier                         = 46
	structureTypePhysicalDeviceProperties2             = 1000059001
	structureTypePhysicalDeviceSubgroupProperties      = 1000094000
	structureTypeDebugUtilsMessengerCreateInfoEXT      = 1000128004
	structureTypePhysicalDeviceMaintenance3Properties  = 1000168000
	structureTypePhysicalDeviceDriverProperties        = 1000196000
	structureTypePhysicalDeviceFloatControlsProperties = 1000197000
	structureTypePhysicalDeviceMaintenance4Properties  = 1000413001
	structureTypeLayerSettingsCreateInfoEXT            = 1000496000

	structureTypePhysicalDeviceFeatures2                           = 1000059000
	structureTypePhysicalDeviceShaderFloat16Int8Features           = 1000082000
	structureTypePhysicalDevice16BitStorageFeatures                = 1000083000
	structureTypePhysicalDeviceVulkanMemoryModelFeatures           = 1000211000
	structureTypePhysicalDeviceSubgroupSizeControlProperties       = 1000225000
	structureTypePipelineShaderStageRequiredSubgroupSizeCreateInfo = 1000225001
	structureTypePhysicalDeviceSubgroupSizeControlFeatures         = 1000225002
	structureTypePhysicalDeviceShaderIntegerDotProductFeatures     = 1000280000
	structureTypePhysicalDeviceShaderIntegerDotProductProperties   = 1000280001
	structureTypePhysicalDeviceCooperativeMatrixFeaturesKHR        = 1000506000
	structureTypeCooperativeMatrixPropertiesKHR                    = 1000506001
	structureTypePhysicalDeviceCooperativeMatrixPropertiesKHR      = 1000506002

	extDebugUtilsExtensionName              = "VK_EXT_debug_utils"
	extLayerSettingsExtensionName           = "VK_EXT_layer_settings"
	extSubgroupSizeControlExtensionName     = "VK_EXT_subgroup_size_control"
	khrCooperativeMatrixExtensionName       = "VK_KHR_cooperative_matrix"
	khrDriverPropertiesExtensionName        = "VK_KHR_driver_properties"
	khrMaintenance4ExtensionName            = "VK_KHR_maintenance4"
	khrPortabilityEnumerationExtensionName  = "VK_KHR_portability_enumeration"
	khrPortabilitySubsetExtensionName       = "VK_KHR_portability_subset"
	khrShaderFloatControlsExtensionName     = "VK_KHR_shader_float_controls"
	khrShaderFloat16Int8ExtensionName       = "VK_KHR_shader_float16_int8"
	khrShaderIntegerDotProductExtensionName = "VK_KHR_shader_integer_dot_product"
	khrVulkanMemoryModelExtensionName       = "VK_KHR_vulkan_memory_model"
)
