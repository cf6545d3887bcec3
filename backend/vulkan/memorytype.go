package vulkan

import (
	"cmp"
	"math"
	"slices"

	"github.com/reprise/reprise/backend/vulkan/internal/vk"
)

const (
	deviceLocal  = vk.MemoryPropertyDeviceLocalBit
	hostVisible  = vk.MemoryPropertyHostVisibleBit
	hostCoherent = vk.MemoryPropertyHostCoherentBit
	hostCached   = vk.MemoryPropertyHostCachedBit
)

// memoryType is one of the driver's memory types, and how we use it.
type memoryType struct {
	index    int
	largest  int  // bytes in one allocation
	mapped   bool // the host writes it directly
	readable bool // and reads it directly, as staging would be no faster
	coherent bool // without flushing or invalidating
}

// chooseMemory ranks the allowed types, best first: those for memory that
// kernels use, and those for staging.
func chooseMemory(types []vk.MemoryType, allowed uint32, discrete bool) (local, host []memoryType) {
	vram := largestLocalHeap(types)

	host = rankMemory(types, allowed, func(t vk.MemoryType) int {
		if t.Flags&hostVisible == 0 {
			return 0
		}
		// The host reads uncached memory many times more slowly.
		return 1 + weigh(t.Flags&hostCached != 0, 4) + weigh(t.Flags&deviceLocal == 0, 2) + weigh(t.Flags&hostCoherent != 0, 1)
	})
	local = rankMemory(types, allowed, func(t vk.MemoryType) int {
		// A card without a resizable BAR shows the host only a small window,
		// which is a heap of its own. Kernels crawl in that and in system
		// memory, so running out is better. An integrated GPU may use any.
		inVRAM := t.Flags&deviceLocal != 0 && t.HeapSize == vram
		if discrete && !inVRAM {
			return 0
		}
		// On a card, memory that is visible but not coherent is Metal's managed kind:
		// two copies, of which MoltenVK refreshes the host's at each barrier to the host.
		if discrete && t.Flags&(hostVisible|hostCoherent) == hostVisible {
			return 0
		}
		return 1 + weigh(inVRAM, 8) + weigh(t.Flags&hostVisible != 0, 4) +
			weigh(t.Flags&hostCoherent != 0, 2) + weigh(t.Flags&hostCached != 0, 1)
	})

	cachedStaging := len(host) > 0 && types[host[0].index].Flags&hostCached != 0
	for i := range local {
		t := &local[i]
		t.readable = t.mapped && !discrete && (types[t.index].Flags&hostCached != 0 || !cachedStaging)
	}
	return local, host
}

// rankMemory returns the types whose score is above zero, highest first. Among
// equals, the specification has the driver list the faster first.
func rankMemory(types []vk.MemoryType, allowed uint32, score func(vk.MemoryType) int) []memoryType {
	// Other flags mark memory that is protected, lazy, or uncached on the device.
	const ordinary = deviceLocal | hostVisible | hostCoherent | hostCached

	var ranked []memoryType
	for i, t := range types {
		if allowed>>i&1 != 0 && t.Flags&^ordinary == 0 && score(t) > 0 {
			ranked = append(ranked, memoryType{
				index:    i,
				largest:  int(min(t.HeapSize, math.MaxInt)),
				mapped:   t.Flags&hostVisible != 0,
				coherent: t.Flags&hostCoherent != 0,
			})
		}
	}
	slices.SortStableFunc(ranked, func(a, b memoryType) int {
		return cmp.Compare(score(types[b.index]), score(types[a.index]))
	})
	return ranked
}

func weigh(holds bool, weight int) int {
	if holds {
		return weight
	}
	return 0
}

func largestLocalHeap(types []vk.MemoryType) int64 {
	var size int64
	for _, t := range types {
		if t.Flags&deviceLocal != 0 {
			size = max(size, t.HeapSize)
		}
	}
	return size
}
