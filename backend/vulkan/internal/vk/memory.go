package vk

import (
	"sync"
	"unsafe"
)

// Buffer is an allocation of memory, and a buffer of any use over all of it.
type Buffer struct {
	Mapped []byte // after Map

	device         *Device
	handle, memory uintptr
	size           int

	mu     sync.Mutex
	mapped mappedMemoryRange // an argument, kept here to save allocating it
}

// Range is part of a buffer.
type Range struct {
	Buffer        *Buffer
	Offset, Bytes int
}

// newUnbound returns a buffer without memory, and what it needs.
func (d *Device) newUnbound(size int) (uintptr, *memoryRequirements, error) {
	info := bufferCreateInfo{
		SType: structureTypeBufferCreateInfo,
		Size:  uint64(size),
		Usage: bufferUsageTransferSrcBit | bufferUsageTransferDstBit | bufferUsageUniformBufferBit | bufferUsageStorageBufferBit,
	}
	if len(d.families) > 1 {
		info.SharingMode = sharingModeConcurrent
		info.QueueFamilyIndexCount, info.PQueueFamilyIndices = uint32(len(d.families)), &d.families[0]
	}
	handle, err := create(&d.createBuffer, d.handle, &info)
	if err != nil {
		return 0, nil, err
	}
	needs := new(memoryRequirements)
	d.getRequirements.call(d.handle, handle, uintptr(unsafe.Pointer(needs)))
	return handle, needs, nil
}

// BufferTypes returns a bit for each memory type that a Buffer can have. The
// specification makes that the same for buffers of all sizes.
func (d *Device) BufferTypes() (uint32, error) {
	handle, needs, err := d.newUnbound(1)
	if err != nil {
		return 0, err
	}
	d.destroyBuffer.call(d.handle, handle, 0)
	return needs.MemoryTypeBits, nil
}

// NewBuffer allocates memory of one type.
func (d *Device) NewBuffer(size, memoryType int) (*Buffer, error) {
	handle, needs, err := d.newUnbound(size)
	if err != nil {
		return nil, err
	}
	b := &Buffer{device: d, handle: handle, size: size}
	b.memory, err = create(&d.allocateMemory, d.handle, &memoryAllocateInfo{
		SType:           structureTypeMemoryAllocateInfo,
		AllocationSize:  needs.Size,
		MemoryTypeIndex: uint32(memoryType),
	})
	if err == nil {
		err = d.bindMemory.try(d.handle, b.handle, b.memory, 0)
	}
	if err != nil {
		b.Destroy()
		return nil, err
	}
	return b, nil
}

// Map sets Mapped, for the life of the buffer.
func (b *Buffer) Map() error {
	var p *byte
	if err := b.device.mapMemory.try(b.device.handle, b.memory, 0, uintptr(b.size), 0, uintptr(unsafe.Pointer(&p))); err != nil {
		return err
	}
	b.Mapped = unsafe.Slice(p, b.size)
	return nil
}

// Flush shows the device what the host wrote to a range of whole atoms.
func (b *Buffer) Flush(offset, bytes int) error { return b.sync(&b.device.flush, offset, bytes) }

// Invalidate shows the host what the device wrote to a range of whole atoms.
func (b *Buffer) Invalidate(offset, bytes int) error {
	return b.sync(&b.device.invalidate, offset, bytes)
}

func (b *Buffer) sync(p *proc, offset, bytes int) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.mapped = mappedMemoryRange{SType: structureTypeMappedMemoryRange, Memory: b.memory, Offset: uint64(offset), Size: uint64(bytes)}
	return p.check(p.quick(b.device.handle, 1, uintptr(unsafe.Pointer(&b.mapped))))
}

// Destroy frees the buffer and its memory.
func (b *Buffer) Destroy() {
	d := b.device
	d.destroyBuffer.call(d.handle, b.handle, 0)
	d.freeMemory.call(d.handle, b.memory, 0)
	b.Mapped = nil
}
