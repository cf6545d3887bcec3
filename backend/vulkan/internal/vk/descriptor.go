package vk

import "unsafe"

// Set is a descriptor set.
type Set uintptr

// SetPool owns one batch of descriptor sets at a time. The zero value is empty.
type SetPool struct {
	handle uintptr
	sets   int // capacity
	room   Shape
}

// WriteSets replaces the pool's sets by one for each layout. The sets take their
// bindings from ranges, in order.
func (d *Device) WriteSets(pool *SetPool, layouts []*Layout, ranges []Range) ([]Set, error) {
	if len(layouts) == 0 {
		return nil, nil
	}
	var total Shape
	handles := make([]uintptr, len(layouts))
	for i, l := range layouts {
		handles[i] = l.set
		total.Storage += l.shape.Storage
		total.Uniform += l.shape.Uniform
	}
	if err := d.emptySetPool(pool, len(layouts), total); err != nil {
		return nil, err
	}
	sets := make([]Set, len(layouts))
	info := descriptorSetAllocateInfo{
		SType:              structureTypeDescriptorSetAllocateInfo,
		DescriptorPool:     pool.handle,
		DescriptorSetCount: uint32(len(sets)),
		PSetLayouts:        &handles[0],
	}
	if err := d.allocateSets.try(d.handle, uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&sets[0]))); err != nil {
		return nil, err
	}
	writes := descriptorWrites(sets, layouts, ranges)
	d.updateSets.call(d.handle, uintptr(len(writes)), uintptr(unsafe.Pointer(unsafe.SliceData(writes))), 0, 0)
	return sets, nil
}

// descriptorWrites returns a write for each binding. One may run on through
// several, but MoltenVK has got that wrong.
func descriptorWrites(sets []Set, layouts []*Layout, ranges []Range) []writeDescriptorSet {
	buffers := make([]descriptorBufferInfo, len(ranges))
	writes := make([]writeDescriptorSet, 0, len(ranges))
	for i, l := range layouts {
		for binding := range l.shape.Storage + l.shape.Uniform {
			n := len(writes)
			buffers[n] = descriptorBufferInfo{ranges[n].Buffer.handle, uint64(ranges[n].Offset), uint64(ranges[n].Bytes)}
			writes = append(writes, writeDescriptorSet{
				SType:           structureTypeWriteDescriptorSet,
				DstSet:          uintptr(sets[i]),
				DstBinding:      uint32(binding),
				DescriptorCount: 1,
				DescriptorType:  l.shape.descriptorType(binding),
				PBufferInfo:     &buffers[n],
			})
		}
	}
	return writes
}

// emptySetPool frees the pool's sets, and sees that it has room for new ones.
func (d *Device) emptySetPool(pool *SetPool, sets int, total Shape) error {
	if sets <= pool.sets && total.Storage <= pool.room.Storage && total.Uniform <= pool.room.Uniform {
		return d.resetSetPool.try(d.handle, pool.handle, 0)
	}
	sets = max(sets, pool.sets)
	room := Shape{Storage: max(total.Storage, pool.room.Storage, 1), Uniform: max(total.Uniform, pool.room.Uniform, 1)}
	d.FreeSets(pool)
	sizes := []descriptorPoolSize{
		{descriptorTypeStorageBuffer, uint32(room.Storage)},
		{descriptorTypeUniformBuffer, uint32(room.Uniform)},
	}
	handle, err := create(&d.createSetPool, d.handle, &descriptorPoolCreateInfo{
		SType:         structureTypeDescriptorPoolCreateInfo,
		MaxSets:       uint32(sets),
		PoolSizeCount: uint32(len(sizes)),
		PPoolSizes:    &sizes[0],
	})
	if err != nil {
		return err
	}
	*pool = SetPool{handle, sets, room}
	return nil
}

// FreeSets gives back a pool's sets and its memory.
func (d *Device) FreeSets(pool *SetPool) {
	d.destroySetPool.call(d.handle, pool.handle, 0)
	*pool = SetPool{}
}
