package vktest

import (
	"github.com/reprise/reprise/backend/vulkan"
)

// VkMemoryPropertyFlagBits.
const (
	deviceLocal = 1 << iota
	hostVisible
	hostCoherent
	hostCached
)

// memory shows the backend made-up types of memory, and serves them from real ones.
type memory struct {
	real, shown []vulkan.MemoryType // the first that is shown is for kernels
	allowed     uint32              // a bit for each real type that a buffer can have

	held map[uintptr]int // the size of each allocation of the first type
	used int
}

func (l *layer) describeMemory(p *vulkan.Physical, policy *vulkan.Policy) {
	if !l.Staging && !l.NonCoherent && l.MaxMemory == 0 {
		return
	}
	var heap int64
	for _, t := range p.Memory {
		heap = max(heap, t.HeapSize)
	}
	mapped := uint32(hostVisible | hostCached | hostCoherent)
	if l.NonCoherent {
		mapped &^= hostCoherent
	}
	l.shown = []vulkan.MemoryType{{Flags: deviceLocal | mapped, HeapSize: heap}}
	if policy.OwnVRAM = policy.OwnVRAM || l.Staging || l.MaxMemory != 0; policy.OwnVRAM {
		l.shown = []vulkan.MemoryType{{Flags: deviceLocal, HeapSize: heap}, {Flags: mapped, HeapSize: heap}}
	}
	// Vulkan promises a coherent type. This one is too small to hide a failure in another.
	l.shown = append(l.shown, vulkan.MemoryType{Flags: hostVisible | hostCoherent, HeapSize: 1})
	l.memory.real, p.Memory, l.held = p.Memory, l.shown, map[uintptr]int{}
}

// realType returns the first type that has all the properties of one that is
// shown, or else the first that is coherent.
func (m *memory) realType(shown uint32) uint32 {
	for _, flags := range []uint32{m.shown[shown].Flags, hostVisible | hostCoherent} {
		for i, t := range m.real {
			if m.allowed>>i&1 != 0 && t.Flags&flags == flags {
				return uint32(i)
			}
		}
	}
	panic("the driver has no coherent memory that suits a buffer")
}

func (l *layer) wrapMemory(name string, next vulkan.Command) vulkan.Command {
	type requirements struct {
		_, _  uint64
		types uint32
	}
	type allocateInfo struct {
		_          header
		size       uint64
		memoryType uint32
	}
	if l.shown == nil {
		return next
	}
	switch name {
	case "vkGetBufferMemoryRequirements":
		return func(args []uintptr) uintptr {
			next(args)
			l.mu.Lock()
			defer l.mu.Unlock()
			needs := at[requirements](args[2])
			l.allowed, needs.types = needs.types, 1<<len(l.shown)-1
			return 0
		}
	case "vkAllocateMemory":
		return func(args []uintptr) uintptr {
			info, size := at[allocateInfo](args[1]), 0
			if info.memoryType == 0 {
				size = int(info.size)
			}
			l.mu.Lock()
			info.memoryType, l.used = l.realType(info.memoryType), l.used+size
			fits := size == 0 || l.MaxMemory == 0 || l.used <= l.MaxMemory
			l.mu.Unlock()

			r := OutOfMemory.word()
			if fits {
				r = next(args)
			}
			l.mu.Lock()
			defer l.mu.Unlock()
			if Result(r) == Success {
				l.held[*at[uintptr](args[3])] = size
			} else {
				l.used -= size
			}
			return r
		}
	case "vkFreeMemory":
		return func(args []uintptr) uintptr {
			l.mu.Lock()
			l.used -= l.held[args[1]]
			delete(l.held, args[1])
			l.mu.Unlock()
			return next(args)
		}
	}
	return next
}
