package vk

const (
	khrPipelineExecutablePropertiesExtensionName = "VK_KHR_pipeline_executable_properties"

	structureTypePhysicalDevicePipelineExecutablePropertiesFeaturesKHR = 1000269000
	structureTypePipelineExecutableInfoKHR                             = 1000269003
	structureTypePipelineExecutableStatisticKHR                        = 1000269004
	structureTypePipelineExecutableInternalRepresentationKHR           = 1000269005

	pipelineCreateCaptureStatisticsBitKHR              = 0x40
	pipelineCreateCaptureInternalRepresentationsBitKHR = 0x80

	pipelineExecutableStatisticFormatInt64KHR  = 1
	pipelineExecutableStatisticFormatUint64KHR = 2
)
