package vk

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestEachBindingHasADescriptorWriteOfItsOwn(t *testing.T) {
	const uniform, storage = 6, 7 // VkDescriptorType
	a, b := &Buffer{handle: 0xa}, &Buffer{handle: 0xb}
	type write struct {
		set                  uintptr
		binding, count, kind uint32
		buffer               descriptorBufferInfo
	}
	var got []write
	for _, w := range descriptorWrites(
		[]Set{1, 2},
		[]*Layout{{shape: Shape{Storage: 2, Uniform: 1}}, {shape: Shape{Storage: 1}}},
		[]Range{{a, 0, 4}, {b, 256, 8}, {a, 512, 16}, {b, 768, 12}},
	) {
		got = append(got, write{w.DstSet, w.DstBinding, w.DescriptorCount, w.DescriptorType, *w.PBufferInfo})
	}
	assert.Equal(t, []write{
		{1, 0, 1, storage, descriptorBufferInfo{0xa, 0, 4}},
		{1, 1, 1, storage, descriptorBufferInfo{0xb, 256, 8}},
		{1, 2, 1, uniform, descriptorBufferInfo{0xa, 512, 16}},
		{2, 0, 1, storage, descriptorBufferInfo{0xb, 768, 12}},
	}, got)
}
