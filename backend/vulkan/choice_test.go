package vulkan

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/backend/vulkan/internal/vk"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/vkshaders/shader"
)

// The tables are modelled on what each kind of driver reports, with sizes
// rounded. They were not read from hardware.

func TestMemoryIsChosenToSuitTheCard(t *testing.T) {
	const (
		mib, gib = 1 << 20, 1 << 30
		vram     = deviceLocal
		combined = hostVisible | hostCoherent
		cached   = combined | hostCached
		lazy     = 0x10
		amd      = 0xc0 // device-coherent and uncached
	)
	of := func(flags uint32, heap int64) vk.MemoryType { return vk.MemoryType{Flags: flags, HeapSize: heap} }
	for name, c := range map[string]struct {
		types            []vk.MemoryType
		forbidden        uint32
		discrete         bool
		local            []int
		mapped, readable bool
		staging          int
	}{
		"NVIDIA with a small BAR": {
			types:    []vk.MemoryType{of(0, 16*gib), of(vram, 8*gib), of(combined, 16*gib), of(cached, 16*gib), of(vram|combined, 246*mib)},
			discrete: true, local: []int{1}, staging: 3,
		},
		"NVIDIA with a resizable BAR": {
			types:    []vk.MemoryType{of(0, 16*gib), of(vram, 8*gib), of(combined, 16*gib), of(cached, 16*gib), of(vram|combined, 8*gib)},
			discrete: true, local: []int{4, 1}, mapped: true, staging: 3,
		},
		"Radeon with types that buffers cannot have": {
			types: []vk.MemoryType{
				of(vram, 16*gib), of(vram, 16*gib), of(combined, 32*gib), of(vram|combined, 16*gib), of(vram|combined, 16*gib),
				of(cached, 32*gib), of(cached, 32*gib), of(vram|amd, 16*gib), of(vram|combined|amd, 16*gib),
			},
			forbidden: 1<<1 | 1<<4 | 1<<6, discrete: true, local: []int{3, 0}, mapped: true, staging: 5,
		},
		"Radeon in an Intel Mac, whose visible memory is a copy": {
			types:    []vk.MemoryType{of(vram, 8*gib), of(cached, 16*gib), of(vram|hostVisible|hostCached, 8*gib)},
			discrete: true, local: []int{0}, staging: 1,
		},
		"AMD APU, which spills from its own heap": {
			types: []vk.MemoryType{of(vram, 2*gib), of(combined, 14*gib), of(vram|combined, 256*mib), of(cached, 14*gib)},
			local: []int{0, 3, 1, 2}, staging: 3,
		},
		"Intel integrated": {
			types: []vk.MemoryType{of(vram, 12*gib), of(vram|combined, 12*gib), of(vram|cached, 12*gib)},
			local: []int{2, 1, 0}, mapped: true, readable: true, staging: 2,
		},
		"Apple silicon": {
			types: []vk.MemoryType{of(vram, 16*gib), of(vram|cached, 16*gib), of(vram|lazy, 16*gib)},
			local: []int{1, 0}, mapped: true, readable: true, staging: 1,
		},
		"Mali, whose cached memory is not coherent": {
			types: []vk.MemoryType{of(vram|combined, 8*gib), of(vram|hostVisible|hostCached, 8*gib), of(vram|lazy, 8*gib)},
			local: []int{0, 1}, mapped: true, staging: 1,
		},
		"Raspberry Pi, which has no cached memory": {
			types: []vk.MemoryType{of(vram|combined, 4*gib)},
			local: []int{0}, mapped: true, readable: true, staging: 0,
		},
	} {
		t.Run(name, func(t *testing.T) {
			local, host := chooseMemory(c.types, ^c.forbidden, c.discrete)
			var order []int
			for _, m := range local {
				order = append(order, m.index)
			}
			assert.Equal(t, c.local, order)
			assert.Equal(t, c.mapped, local[0].mapped, "mapped")
			assert.Equal(t, c.readable, local[0].readable, "readable")
			assert.Equal(t, c.staging, host[0].index, "staging")
			assert.Equal(t, c.types[c.staging].Flags&hostCoherent != 0, host[0].coherent)
		})
	}
}

func TestCopiesGetAQueueOfTheirOwnIfThereIsOne(t *testing.T) {
	const (
		dma     = vk.QueueTransferBit | vk.QueueSparseBindingBit
		compute = vk.QueueComputeBit | dma
		all     = vk.QueueGraphicsBit | compute
		video   = 0x20 | dma
	)
	of := func(flags uint32, queues int) vk.Family { return vk.Family{Flags: flags, Queues: queues} }
	for name, c := range map[string]struct {
		families    []vk.Family
		run, copies vk.QueueID
	}{
		"a copy engine":    {[]vk.Family{of(all, 16), of(video, 1), of(dma, 2), of(compute, 8)}, vk.QueueID{Family: 3}, vk.QueueID{Family: 2}},
		"compute queues":   {[]vk.Family{of(all, 1), of(compute, 4), of(vk.QueueSparseBindingBit, 1)}, vk.QueueID{Family: 1}, vk.QueueID{Family: 1, Index: 1}},
		"several families": {[]vk.Family{of(all, 1), of(all, 1)}, vk.QueueID{}, vk.QueueID{Family: 1}},
		"one queue":        {[]vk.Family{of(all, 1), of(video, 1)}, vk.QueueID{}, vk.QueueID{}},
	} {
		run, copies := chooseQueues(c.families)
		assert.Equal(t, c.run, run, name)
		assert.Equal(t, c.copies, copies, name)
	}
}

func TestUnderPortabilityOnlyApplesSubgroupsAreTrusted(t *testing.T) {
	const amd, apple, intel, nvidia = 0x1002, 0x106b, 0x8086, 0x10de
	for _, vendor := range []uint32{amd, apple, intel, nvidia} {
		assert.True(t, traitsOf(&vk.Physical{SubgroupArithmetic: true, VendorID: vendor}).Subgroups)
		assert.Equal(t, vendor == apple, traitsOf(&vk.Physical{SubgroupArithmetic: true, VendorID: vendor, Portability: true}).Subgroups)
	}
	assert.False(t, traitsOf(&vk.Physical{VendorID: apple}).Subgroups)
}

func TestMoltenVKIsBelievedToPreserveSpecialValuesFromVersion1Point4(t *testing.T) {
	for version, want := range map[uint32]bool{10211: false, 10300: false, 10400: true, 20000: true} {
		p := vk.Physical{PreserveSpecials: true, DriverID: vk.DriverIDMoltenVK, DriverVersion: version}
		assert.Equal(t, want, traitsOf(&p).PreserveSpecials, version)
	}
	assert.True(t, traitsOf(&vk.Physical{PreserveSpecials: true, DriverID: vk.DriverIDMesaLLVMpipe, DriverVersion: 1}).PreserveSpecials)
}

func TestMoltenVKIsTimedByTheHostAndKeepsASlotForTheUniform(t *testing.T) {
	p := vk.Physical{MaxStorageBuffers: 31, TimestampPeriod: 1, Families: []vk.Family{{TimestampBits: 64}}}
	assert.Equal(t, []int{31, 64}, []int{traitsOf(&p).MaxStorageBuffers, clockOf(&p, 0).bits})
	p.Portability = true
	assert.Equal(t, []int{30, 0}, []int{traitsOf(&p).MaxStorageBuffers, clockOf(&p, 0).bits})
}

func TestOnlyAttentionThatWasRefusedForMemoryIsOfferedAgain(t *testing.T) {
	var w withheld
	offered := func(keys int) bool {
		return w.narrow(func(*kernel.AttentionSpec) bool { return true })(&kernel.AttentionSpec{Keys: keys})
	}
	w.add(&kernel.AttentionSpec{Keys: 1, Scale: float32(math.NaN()), Q: kernel.View{Offset: 4}}, false)
	w.add(&kernel.AttentionSpec{Keys: 2}, true)
	assert.Equal(t, []bool{false, false, true}, []bool{offered(1), offered(2), offered(3)})
	w.forgive()
	assert.Equal(t, []bool{false, true, true}, []bool{offered(1), offered(2), offered(3)})
}

func TestMatricesAreLeftOutWhereTheyCrashOrAreEmulated(t *testing.T) {
	const radv = 3
	onWindows := func(kind uint32, subgroup int) vk.Physical {
		return vk.Physical{DriverID: vk.DriverIDIntelProprietaryWindows, Type: kind, Features: vk.Features{MinSubgroup: subgroup}}
	}
	for name, c := range map[string]struct {
		device vk.Physical
		want   bool
	}{
		"lavapipe at 256 bits":       {vk.Physical{DriverID: vk.DriverIDMesaLLVMpipe, SubgroupSize: 8}, true},
		"lavapipe at 512 bits":       {vk.Physical{DriverID: vk.DriverIDMesaLLVMpipe, SubgroupSize: 16}, false},
		"RADV":                       {vk.Physical{DriverID: radv}, true},
		"RDNA2, on AMD's driver":     {vk.Physical{DriverID: vk.DriverIDAMDProprietary}, false},
		"RDNA3, on AMD's driver":     {vk.Physical{DriverID: vk.DriverIDAMDProprietary, Features: vk.Features{FastMixedDot: true}}, true},
		"Alchemist, on Mesa":         {vk.Physical{DriverID: vk.DriverIDIntelOpenSourceMesa, Features: vk.Features{MinSubgroup: 8}}, false},
		"Xe2, on Mesa":               {vk.Physical{DriverID: vk.DriverIDIntelOpenSourceMesa, Features: vk.Features{MinSubgroup: 16}}, true},
		"Arc A-series, on Windows":   {onWindows(vk.PhysicalDeviceTypeDiscreteGPU, 8), false},
		"Xe1 integrated, on Windows": {onWindows(vk.PhysicalDeviceTypeIntegratedGPU, 8), true},
		"Xe2, on Windows":            {onWindows(vk.PhysicalDeviceTypeDiscreteGPU, 16), true},
		"Adreno":                     {vk.Physical{DriverID: vk.DriverIDQualcommProprietary}, false},
	} {
		c.device.Matrices = [][3]int{{8, 16, 32}}
		assert.Equal(t, c.want, len(traitsOf(&c.device).Matrices) > 0, name)
	}
}

func TestIntegerMatricesNeedFloatSumsOfTheirSize(t *testing.T) {
	const nvidia = 4
	device := vk.Physical{DriverID: nvidia, Features: vk.Features{
		Matrices: [][3]int{{16, 8, 16}}, IntegerMatrices: [][3]int{{16, 16, 32}, {16, 8, 32}, {8, 8, 32}},
	}}
	assert.Equal(t, []shader.MatrixShape{{M: 16, N: 8, K: 32}}, traitsOf(&device).IntegerMatrices)
}

func TestByDefaultOnlyAGPUWithADiskCacheIsTuned(t *testing.T) {
	assert.Equal(t, 10*time.Second, tuneBudget(&Config{Tune: -1, CacheDir: "dir"}, backend.Integrated))
	assert.Zero(t, tuneBudget(&Config{Tune: -1}, backend.Discrete))
	assert.Zero(t, tuneBudget(&Config{Tune: -1, CacheDir: "dir"}, backend.Software))
	assert.Zero(t, tuneBudget(&Config{CacheDir: "dir"}, backend.Discrete))
	assert.Equal(t, time.Second, tuneBudget(&Config{Tune: time.Second}, backend.Software))
}
