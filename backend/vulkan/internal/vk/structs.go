package vk

import "unsafe"

// Each struct here has its name in the specification, without Vk. Blank fields
// stand for runs of members that we have no use for. A test checks every size
// and offset against the registry.

type applicationInfo struct {
	SType                     uint32
	PNext                     unsafe.Pointer
	PApplicationName          *byte
	ApplicationVersion        uint32
	PEngineName               *byte
	EngineVersion, APIVersion uint32
}

type instanceCreateInfo struct {
	SType                   uint32
	PNext                   unsafe.Pointer
	Flags                   uint32
	PApplicationInfo        *applicationInfo
	EnabledLayerCount       uint32
	PpEnabledLayerNames     **byte
	EnabledExtensionCount   uint32
	PpEnabledExtensionNames **byte
}

type extensionProperties struct {
	ExtensionName [256]byte
	SpecVersion   uint32
}

type layerSettingEXT struct {
	PLayerName, PSettingName *byte
	Type, ValueCount         uint32
	PValues                  *uint32
}

type layerSettingsCreateInfoEXT struct {
	SType        uint32
	PNext        unsafe.Pointer
	SettingCount uint32
	PSettings    *layerSettingEXT
}

type debugUtilsMessengerCreateInfoEXT struct {
	SType                               uint32
	PNext                               unsafe.Pointer
	Flags, MessageSeverity, MessageType uint32
	PfnUserCallback, PUserData          uintptr
}

type debugUtilsMessengerCallbackDataEXT struct {
	SType           uint32
	PNext           unsafe.Pointer
	Flags           uint32
	PMessageIDName  *byte
	MessageIDNumber int32
	PMessage        *byte
	_               [6]uint64
}

type physicalDeviceLimits struct {
	_                                   [7]uint32
	MaxStorageBufferRange               uint32
	_                                   [11]uint32
	MaxPerStageDescriptorStorageBuffers uint32
	_                                   [3]uint32
	MaxPerStageResources                uint32
	_                                   [3]uint32
	MaxDescriptorSetStorageBuffers      uint32
	_                                   [26]uint32
	MaxComputeSharedMemorySize          uint32
	MaxComputeWorkGroupCount            [3]uint32
	MaxComputeWorkGroupInvocations      uint32
	MaxComputeWorkGroupSize             [3]uint32
	_                                   [9]uint64
	MinUniformBufferOffsetAlignment     uint64
	MinStorageBufferOffsetAlignment     uint64
	_                                   [11]uint64
	TimestampPeriod                     float32
	_                                   [19]uint32
}

type physicalDeviceProperties struct {
	APIVersion, DriverVersion      uint32
	VendorID, DeviceID, DeviceType uint32
	DeviceName                     [256]byte
	PipelineCacheUUID              [16]byte
	Limits                         physicalDeviceLimits
	SparseProperties               [5]uint32
}

type physicalDeviceProperties2 struct {
	SType      uint32
	PNext      unsafe.Pointer
	Properties physicalDeviceProperties
}

type physicalDeviceSubgroupProperties struct {
	SType                         uint32
	PNext                         unsafe.Pointer
	SubgroupSize, SupportedStages uint32
	SupportedOperations           uint32
	QuadOperationsInAllStages     uint32
}

type physicalDeviceMaintenance3Properties struct {
	SType                   uint32
	PNext                   unsafe.Pointer
	MaxPerSetDescriptors    uint32
	MaxMemoryAllocationSize uint64
}

type physicalDeviceMaintenance4Properties struct {
	SType         uint32
	PNext         unsafe.Pointer
	MaxBufferSize uint64
}

type physicalDeviceDriverProperties struct {
	SType                  uint32
	PNext                  unsafe.Pointer
	DriverID               uint32
	DriverName, DriverInfo [256]byte
	ConformanceVersion     [4]byte
}

type physicalDeviceFloatControlsProperties struct {
	SType                                 uint32
	PNext                                 unsafe.Pointer
	DenormBehaviorIndependence            uint32
	_                                     uint32
	ShaderSignedZeroInfNanPreserveFloat16 uint32
	ShaderSignedZeroInfNanPreserveFloat32 uint32
	_                                     uint32
	ShaderDenormPreserveFloat16           uint32
	_                                     [5]uint32
	ShaderRoundingModeRTEFloat16          uint32
	ShaderRoundingModeRTEFloat32          uint32
	_                                     [4]uint32
}

type queueFamilyProperties struct {
	QueueFlags, QueueCount      uint32
	TimestampValidBits          uint32
	MinImageTransferGranularity [3]uint32
}

type memoryType struct {
	PropertyFlags, HeapIndex uint32
}

type memoryHeap struct {
	Size  uint64
	Flags uint32
}

type physicalDeviceMemoryProperties struct {
	MemoryTypeCount uint32
	MemoryTypes     [32]memoryType
	MemoryHeapCount uint32
	MemoryHeaps     [16]memoryHeap
}

type deviceQueueCreateInfo struct {
	SType                               uint32
	PNext                               unsafe.Pointer
	Flags, QueueFamilyIndex, QueueCount uint32
	PQueuePriorities                    *float32
}

type deviceCreateInfo struct {
	SType                       uint32
	PNext                       unsafe.Pointer
	Flags, QueueCreateInfoCount uint32
	PQueueCreateInfos           *deviceQueueCreateInfo
	EnabledLayerCount           uint32
	PpEnabledLayerNames         **byte
	EnabledExtensionCount       uint32
	PpEnabledExtensionNames     **byte
	PEnabledFeatures            *physicalDeviceFeatures
}

type bufferCreateInfo struct {
	SType                 uint32
	PNext                 unsafe.Pointer
	Flags                 uint32
	Size                  uint64
	Usage, SharingMode    uint32
	QueueFamilyIndexCount uint32
	PQueueFamilyIndices   *uint32
}

type memoryRequirements struct {
	Size, Alignment uint64
	MemoryTypeBits  uint32
}

type memoryAllocateInfo struct {
	SType           uint32
	PNext           unsafe.Pointer
	AllocationSize  uint64
	MemoryTypeIndex uint32
}

type mappedMemoryRange struct {
	SType        uint32
	PNext        unsafe.Pointer
	Memory       uintptr
	Offset, Size uint64
}

type shaderModuleCreateInfo struct {
	SType    uint32
	PNext    unsafe.Pointer
	Flags    uint32
	CodeSize uintptr
	PCode    *uint32
}

type pipelineCacheCreateInfo struct {
	SType           uint32
	PNext           unsafe.Pointer
	Flags           uint32
	InitialDataSize uintptr
	PInitialData    *byte
}

type pipelineShaderStageCreateInfo struct {
	SType               uint32
	PNext               unsafe.Pointer
	Flags, Stage        uint32
	Module              uintptr
	PName               *byte
	PSpecializationInfo unsafe.Pointer
}

type computePipelineCreateInfo struct {
	SType                      uint32
	PNext                      unsafe.Pointer
	Flags                      uint32
	Stage                      pipelineShaderStageCreateInfo
	Layout, BasePipelineHandle uintptr
	BasePipelineIndex          int32
}

type descriptorSetLayoutBinding struct {
	Binding, DescriptorType     uint32
	DescriptorCount, StageFlags uint32
	PImmutableSamplers          unsafe.Pointer
}

type descriptorSetLayoutCreateInfo struct {
	SType               uint32
	PNext               unsafe.Pointer
	Flags, BindingCount uint32
	PBindings           *descriptorSetLayoutBinding
}

type pipelineLayoutCreateInfo struct {
	SType                  uint32
	PNext                  unsafe.Pointer
	Flags, SetLayoutCount  uint32
	PSetLayouts            *uintptr
	PushConstantRangeCount uint32
	PPushConstantRanges    *pushConstantRange
}

type pushConstantRange struct {
	StageFlags, Offset, Size uint32
}

type descriptorPoolSize struct {
	Type, DescriptorCount uint32
}

type descriptorPoolCreateInfo struct {
	SType                         uint32
	PNext                         unsafe.Pointer
	Flags, MaxSets, PoolSizeCount uint32
	PPoolSizes                    *descriptorPoolSize
}

type descriptorSetAllocateInfo struct {
	SType              uint32
	PNext              unsafe.Pointer
	DescriptorPool     uintptr
	DescriptorSetCount uint32
	PSetLayouts        *uintptr
}

type descriptorBufferInfo struct {
	Buffer        uintptr
	Offset, Range uint64
}

type writeDescriptorSet struct {
	SType                           uint32
	PNext                           unsafe.Pointer
	DstSet                          uintptr
	DstBinding, DstArrayElement     uint32
	DescriptorCount, DescriptorType uint32
	PImageInfo                      unsafe.Pointer
	PBufferInfo                     *descriptorBufferInfo
	PTexelBufferView                unsafe.Pointer
}

type commandPoolCreateInfo struct {
	SType                   uint32
	PNext                   unsafe.Pointer
	Flags, QueueFamilyIndex uint32
}

type commandBufferAllocateInfo struct {
	SType                     uint32
	PNext                     unsafe.Pointer
	CommandPool               uintptr
	Level, CommandBufferCount uint32
}

type commandBufferBeginInfo struct {
	SType            uint32
	PNext            unsafe.Pointer
	Flags            uint32
	PInheritanceInfo unsafe.Pointer
}

type bufferCopy struct {
	SrcOffset, DstOffset, Size uint64
}

type memoryBarrier struct {
	SType                        uint32
	PNext                        unsafe.Pointer
	SrcAccessMask, DstAccessMask uint32
}

type fenceCreateInfo struct {
	SType uint32
	PNext unsafe.Pointer
	Flags uint32
}

type submitInfo struct {
	SType                              uint32
	PNext                              unsafe.Pointer
	WaitSemaphoreCount                 uint32
	PWaitSemaphores, PWaitDstStageMask unsafe.Pointer
	CommandBufferCount                 uint32
	PCommandBuffers                    *uintptr
	SignalSemaphoreCount               uint32
	PSignalSemaphores                  unsafe.Pointer
}

type queryPoolCreateInfo struct {
	SType                          uint32
	PNext                          unsafe.Pointer
	Flags, QueryType               uint32
	QueryCount, PipelineStatistics uint32
}

type physicalDeviceFeatures2 struct {
	SType    uint32
	PNext    unsafe.Pointer
	Features physicalDeviceFeatures
}

type physicalDeviceFeatures struct {
	_           [40]uint32
	ShaderInt64 uint32
	_           [14]uint32
}

type physicalDeviceSubgroupSizeControlFeatures struct {
	SType                                     uint32
	PNext                                     unsafe.Pointer
	SubgroupSizeControl, ComputeFullSubgroups uint32
}

type physicalDeviceSubgroupSizeControlProperties struct {
	SType                            uint32
	PNext                            unsafe.Pointer
	MinSubgroupSize, MaxSubgroupSize uint32
	MaxComputeWorkgroupSubgroups     uint32
	RequiredSubgroupSizeStages       uint32
}

type pipelineShaderStageRequiredSubgroupSizeCreateInfo struct {
	SType                uint32
	PNext                unsafe.Pointer
	RequiredSubgroupSize uint32
}

type physicalDeviceShaderIntegerDotProductFeatures struct {
	SType                   uint32
	PNext                   unsafe.Pointer
	ShaderIntegerDotProduct uint32
}

type physicalDeviceShaderIntegerDotProductProperties struct {
	SType                                                   uint32
	PNext                                                   unsafe.Pointer
	_                                                       [4]uint32
	IntegerDotProduct4x8BitPackedSignedAccelerated          uint32
	IntegerDotProduct4x8BitPackedMixedSignednessAccelerated uint32
	_                                                       [24]uint32
}

type physicalDeviceCooperativeMatrixFeaturesKHR struct {
	SType                                                  uint32
	PNext                                                  unsafe.Pointer
	CooperativeMatrix, CooperativeMatrixRobustBufferAccess uint32
}

type physicalDeviceCooperativeMatrixPropertiesKHR struct {
	SType                            uint32
	PNext                            unsafe.Pointer
	CooperativeMatrixSupportedStages uint32
}

type cooperativeMatrixPropertiesKHR struct {
	SType                           uint32
	PNext                           unsafe.Pointer
	MSize, NSize, KSize             uint32
	AType, BType, CType, ResultType uint32
	SaturatingAccumulation, Scope   uint32
}

type physicalDeviceVulkanMemoryModelFeatures struct {
	SType                        uint32
	PNext                        unsafe.Pointer
	VulkanMemoryModel            uint32
	VulkanMemoryModelDeviceScope uint32
	_                            uint32
}

type physicalDeviceShaderFloat16Int8Features struct {
	SType                     uint32
	PNext                     unsafe.Pointer
	ShaderFloat16, ShaderInt8 uint32
}

type physicalDevice16BitStorageFeatures struct {
	SType                    uint32
	PNext                    unsafe.Pointer
	StorageBuffer16BitAccess uint32
	_                        [3]uint32
}
