package vk

import "unsafe"

// Commands is a command buffer. Recording allocates nothing.
type Commands struct {
	device *Device
	handle uintptr
	bound  *Pipeline

	// Arguments, kept here to save allocating them.
	begin   commandBufferBeginInfo
	region  bufferCopy
	barrier memoryBarrier
	set     Set
}

// Barrier orders accesses to all memory.
type Barrier struct {
	SrcStages, SrcAccess uint32
	DstStages, DstAccess uint32
}

// Begin forgets what was recorded, and starts again. Commands recorded for once
// cannot be submitted twice.
func (c *Commands) Begin(once bool) error {
	c.bound = nil
	c.begin = commandBufferBeginInfo{SType: structureTypeCommandBufferBeginInfo}
	if once {
		c.begin.Flags = commandBufferUsageOneTimeSubmitBit
	}
	p := &c.device.begin
	return p.check(p.quick(c.handle, uintptr(unsafe.Pointer(&c.begin))))
}

// End finishes recording, and reports any failure since Begin.
func (c *Commands) End() error {
	p := &c.device.end
	return p.check(p.quick(c.handle))
}

// Copy records a copy of all of src, which is not empty, to the start of dst.
func (c *Commands) Copy(dst, src Range) {
	c.region = bufferCopy{uint64(src.Offset), uint64(dst.Offset), uint64(src.Bytes)}
	c.device.copyBuffer.quick(c.handle, src.Buffer.handle, dst.Buffer.handle, 1, uintptr(unsafe.Pointer(&c.region)))
}

// Barrier records a barrier.
func (c *Commands) Barrier(b Barrier) {
	c.barrier = memoryBarrier{SType: structureTypeMemoryBarrier, SrcAccessMask: b.SrcAccess, DstAccessMask: b.DstAccess}
	c.device.barrier.quick(c.handle, uintptr(b.SrcStages), uintptr(b.DstStages), 0,
		1, uintptr(unsafe.Pointer(&c.barrier)), 0, 0, 0, 0)
}

// Dispatch records a run of a pipeline.
func (c *Commands) Dispatch(p *Pipeline, set Set, groups [3]int) {
	d := c.device
	if p != c.bound {
		c.bound = p
		d.bindPipeline.quick(c.handle, pipelineBindPointCompute, p.handle)
	}
	c.set = set
	d.bindSets.quick(c.handle, pipelineBindPointCompute, p.Layout.pipeline, 0, 1, uintptr(unsafe.Pointer(&c.set)), 0, 0)
	d.dispatch.quick(c.handle, uintptr(groups[0]), uintptr(groups[1]), uintptr(groups[2]))
}
