package vk

import (
	"unsafe"

	"github.com/reprise/reprise/vkshaders/shader"
)

// Shape is what a shader binds in set 0: storage buffers, then uniform buffers.
type Shape struct {
	Storage, Uniform int
	Pushed           bool // it also has shader.PushedWords of push constants
}

func (s Shape) descriptorType(binding int) uint32 {
	if binding < s.Storage {
		return descriptorTypeStorageBuffer
	}
	return descriptorTypeUniformBuffer
}

// Layout is the descriptor set layout and the pipeline layout of one shape.
type Layout struct {
	shape         Shape
	set, pipeline uintptr
}

// NewLayout makes the layouts for a shape.
func (d *Device) NewLayout(shape Shape) (*Layout, error) {
	bindings := make([]descriptorSetLayoutBinding, shape.Storage+shape.Uniform)
	for i := range bindings {
		bindings[i] = descriptorSetLayoutBinding{uint32(i), shape.descriptorType(i), 1, shaderStageComputeBit, nil}
	}
	l := &Layout{shape: shape}
	var err error
	l.set, err = create(&d.createSetLayout, d.handle, &descriptorSetLayoutCreateInfo{
		SType:        structureTypeDescriptorSetLayoutCreateInfo,
		BindingCount: uint32(len(bindings)),
		PBindings:    unsafe.SliceData(bindings),
	})
	if err != nil {
		return nil, err
	}
	info := pipelineLayoutCreateInfo{SType: structureTypePipelineLayoutCreateInfo, SetLayoutCount: 1, PSetLayouts: &l.set}
	if shape.Pushed {
		info.PushConstantRangeCount = 1
		info.PPushConstantRanges = &pushConstantRange{StageFlags: shaderStageComputeBit, Size: 4 * shader.PushedWords}
	}
	if l.pipeline, err = create(&d.createLayout, d.handle, &info); err != nil {
		d.DestroyLayout(l)
		return nil, err
	}
	return l, nil
}

// DestroyLayout frees a layout.
func (d *Device) DestroyLayout(l *Layout) {
	d.destroyLayout.call(d.handle, l.pipeline, 0)
	d.destroySetLayout.call(d.handle, l.set, 0)
}

// Pipeline is a compiled compute shader.
type Pipeline struct {
	Layout *Layout
	handle uintptr
}

// NewPipeline compiles a SPIR-V module whose entry point is "main". If subgroup
// is not 0, it will run in full subgroups of that size.
func (d *Device) NewPipeline(code []uint32, subgroup int, layout *Layout, cache PipelineCache) (*Pipeline, error) {
	module, err := create(&d.createModule, d.handle, &shaderModuleCreateInfo{
		SType:    structureTypeShaderModuleCreateInfo,
		CodeSize: uintptr(4 * len(code)),
		PCode:    unsafe.SliceData(code),
	})
	if err != nil {
		return nil, err
	}
	defer d.destroyModule.call(d.handle, module, 0)

	info := computePipelineCreateInfo{
		SType: structureTypeComputePipelineCreateInfo,
		Flags: d.pipelineFlags,
		Stage: pipelineShaderStageCreateInfo{
			SType:  structureTypePipelineShaderStageCreateInfo,
			Stage:  shaderStageComputeBit,
			Module: module,
			PName:  cString("main"),
		},
		Layout:            layout.pipeline,
		BasePipelineIndex: -1,
	}
	if subgroup != 0 {
		info.Stage.Flags = pipelineShaderStageCreateRequireFullSubgroupsBit
		if d.pins {
			info.Stage.PNext = unsafe.Pointer(&pipelineShaderStageRequiredSubgroupSizeCreateInfo{
				SType:                structureTypePipelineShaderStageRequiredSubgroupSizeCreateInfo,
				RequiredSubgroupSize: uint32(subgroup),
			})
		}
	}
	var handle uintptr
	r := d.createPipeline.call(d.handle, cache.handle, 1, uintptr(unsafe.Pointer(&info)), 0, uintptr(unsafe.Pointer(&handle)))
	if handle, err = d.createPipeline.created(r, handle); err != nil {
		return nil, err
	}
	return &Pipeline{layout, handle}, nil
}

// DestroyPipeline frees a pipeline.
func (d *Device) DestroyPipeline(p *Pipeline) { d.destroyPipeline.call(d.handle, p.handle, 0) }
