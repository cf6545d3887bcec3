package vk

import (
	"unsafe"

	"github.com/reprise/reprise/vkshaders/shader"
)

// Commands is a command buffer. Recording allocates nothing.
type Commands struct {
	device *Device
	handle uintptr
	bound  *Pipeline

	receipts receipts
	slot     int

	// Arguments, kept here to save allocating them.
	begin   commandBufferBeginInfo
	region  bufferCopy
	barrier memoryBarrier
	set     Set
	pushed  [shader.PushedWords]uint32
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

// End finishes recording with a receipt, and reports any failure since Begin.
// Later copies and the host will see all that the commands write.
func (c *Commands) End() error {
	c.receipts.record(c)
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

// Push records the push constants for the next run of a pipeline that has them.
func (c *Commands) Push(p *Pipeline, words [shader.PushedWords]uint32) {
	c.pushed = words
	c.device.pushConstants.quick(c.handle, p.Layout.pipeline, shaderStageComputeBit, 0, unsafe.Sizeof(words), uintptr(unsafe.Pointer(&c.pushed)))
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
