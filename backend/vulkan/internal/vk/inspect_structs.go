package vk

import "unsafe"

type physicalDevicePipelineExecutablePropertiesFeaturesKHR struct {
	SType                  uint32
	PNext                  unsafe.Pointer
	PipelineExecutableInfo uint32
}

type pipelineExecutableInfoKHR struct {
	SType           uint32
	PNext           unsafe.Pointer
	Pipeline        uintptr
	ExecutableIndex uint32
}

type pipelineExecutableStatisticKHR struct {
	SType             uint32
	PNext             unsafe.Pointer
	Name, Description [256]byte
	Format            uint32
	Value             int64 // a union
}

type pipelineExecutableInternalRepresentationKHR struct {
	SType             uint32
	PNext             unsafe.Pointer
	Name, Description [256]byte
	IsText            uint32
	DataSize          uintptr
	PData             *byte
}
