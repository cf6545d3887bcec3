package vk

import (
	"slices"
	"unsafe"
)

// Device is an open device.
type Device struct {
	handle   uintptr
	families []uint32 // that have a queue in use
	queues   map[QueueID]*queue
	pins     bool // it has several sizes of subgroup, and a pipeline may choose

	pipelineFlags uint32

	destroy, getQueue proc

	createBuffer, destroyBuffer, getRequirements, bindMemory proc
	allocateMemory, freeMemory, mapMemory, flush, invalidate proc

	createSetLayout, destroySetLayout, createLayout, destroyLayout proc
	createModule, destroyModule, createPipeline, destroyPipeline   proc
	createCache, destroyCache, getCacheData                        proc
	createSetPool, destroySetPool, resetSetPool                    proc
	allocateSets, updateSets                                       proc

	createCommandPool, destroyCommandPool, allocateCommands, freeCommands proc
	begin, end, bindPipeline, bindSets, dispatch, barrier, copyBuffer     proc
	pushConstants                                                         proc

	createFence, destroyFence, resetFences, waitForFences, submit, queueWaitIdle, waitIdle proc

	createQueries, destroyQueries, getQueries, resetQueries, writeTimestamp proc
}

// QueueID names a queue: its family, and its number within that.
type QueueID struct {
	Family, Index int
}

// Open opens the device with the given queues, which may repeat. Each of its
// commands is what wrap makes of the driver's.
func (p *Physical) Open(wrap func(name string, driver Command) Command, ids ...QueueID) (*Device, error) {
	d := &Device{queues: map[QueueID]*queue{}, pins: p.MinSubgroup < p.MaxSubgroup, pipelineFlags: p.pipelineFlags}
	counts := make([]int, len(p.Families))
	for _, id := range ids {
		counts[id.Family] = max(counts[id.Family], id.Index+1)
	}
	var queues []deviceQueueCreateInfo
	for family, count := range counts {
		if count == 0 {
			continue
		}
		d.families = append(d.families, uint32(family))
		queues = append(queues, deviceQueueCreateInfo{
			SType:            structureTypeDeviceQueueCreateInfo,
			QueueFamilyIndex: uint32(family),
			QueueCount:       uint32(count),
			PQueuePriorities: &slices.Repeat([]float32{0.5}, count)[0],
		})
	}
	createDevice := p.instance.createDevice
	createDevice.run = wrap(createDevice.name, createDevice.run)
	var err error
	d.handle, err = create(&createDevice, p.handle, &deviceCreateInfo{
		SType:                   structureTypeDeviceCreateInfo,
		PNext:                   p.features,
		QueueCreateInfoCount:    uint32(len(queues)),
		PQueueCreateInfos:       &queues[0],
		EnabledExtensionCount:   uint32(len(p.extensions)),
		PpEnabledExtensionNames: cStrings(p.extensions),
		PEnabledFeatures:        &p.core,
	})
	if err != nil {
		return nil, err
	}
	if err := resolve(&p.instance.getDeviceProcAddr, d.handle, d.procs()); err != nil {
		d.Destroy()
		return nil, err
	}
	for name, command := range d.procs() {
		command.run = wrap(name, command.run)
	}
	for _, id := range ids {
		q := new(queue)
		d.getQueue.call(d.handle, uintptr(id.Family), uintptr(id.Index), uintptr(unsafe.Pointer(&q.handle)))
		d.queues[id] = q
	}
	return d, nil
}

func (d *Device) procs() map[string]*proc {
	return map[string]*proc{
		"vkDestroyDevice":                &d.destroy,
		"vkGetDeviceQueue":               &d.getQueue,
		"vkCreateBuffer":                 &d.createBuffer,
		"vkDestroyBuffer":                &d.destroyBuffer,
		"vkGetBufferMemoryRequirements":  &d.getRequirements,
		"vkBindBufferMemory":             &d.bindMemory,
		"vkAllocateMemory":               &d.allocateMemory,
		"vkFreeMemory":                   &d.freeMemory,
		"vkMapMemory":                    &d.mapMemory,
		"vkFlushMappedMemoryRanges":      &d.flush,
		"vkInvalidateMappedMemoryRanges": &d.invalidate,
		"vkCreateDescriptorSetLayout":    &d.createSetLayout,
		"vkDestroyDescriptorSetLayout":   &d.destroySetLayout,
		"vkCreatePipelineLayout":         &d.createLayout,
		"vkDestroyPipelineLayout":        &d.destroyLayout,
		"vkCreateShaderModule":           &d.createModule,
		"vkDestroyShaderModule":          &d.destroyModule,
		"vkCreateComputePipelines":       &d.createPipeline,
		"vkDestroyPipeline":              &d.destroyPipeline,
		"vkCreatePipelineCache":          &d.createCache,
		"vkDestroyPipelineCache":         &d.destroyCache,
		"vkGetPipelineCacheData":         &d.getCacheData,
		"vkCreateDescriptorPool":         &d.createSetPool,
		"vkDestroyDescriptorPool":        &d.destroySetPool,
		"vkResetDescriptorPool":          &d.resetSetPool,
		"vkAllocateDescriptorSets":       &d.allocateSets,
		"vkUpdateDescriptorSets":         &d.updateSets,
		"vkCreateCommandPool":            &d.createCommandPool,
		"vkDestroyCommandPool":           &d.destroyCommandPool,
		"vkAllocateCommandBuffers":       &d.allocateCommands,
		"vkFreeCommandBuffers":           &d.freeCommands,
		"vkBeginCommandBuffer":           &d.begin,
		"vkEndCommandBuffer":             &d.end,
		"vkCmdBindPipeline":              &d.bindPipeline,
		"vkCmdBindDescriptorSets":        &d.bindSets,
		"vkCmdPushConstants":             &d.pushConstants,
		"vkCmdDispatch":                  &d.dispatch,
		"vkCmdPipelineBarrier":           &d.barrier,
		"vkCmdCopyBuffer":                &d.copyBuffer,
		"vkCreateFence":                  &d.createFence,
		"vkDestroyFence":                 &d.destroyFence,
		"vkResetFences":                  &d.resetFences,
		"vkWaitForFences":                &d.waitForFences,
		"vkQueueSubmit":                  &d.submit,
		"vkDeviceWaitIdle":               &d.waitIdle,
		"vkQueueWaitIdle":                &d.queueWaitIdle,
		"vkCreateQueryPool":              &d.createQueries,
		"vkDestroyQueryPool":             &d.destroyQueries,
		"vkGetQueryPoolResults":          &d.getQueries,
		"vkCmdResetQueryPool":            &d.resetQueries,
		"vkCmdWriteTimestamp":            &d.writeTimestamp,
	}
}

// Destroy closes the device, after all that was made from it is destroyed. It waits first,
// since a layer may have queued work of its own after our last fence.
func (d *Device) Destroy() {
	d.waitIdle.call(d.handle) // a device that is lost must be destroyed too
	d.destroy.call(d.handle, 0)
}
