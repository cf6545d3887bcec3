package vktest

import (
	"slices"
	"sync"
	"time"
	"unsafe"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/backend/vulkan"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/vkshaders/shader"
)

// layer simulates a Config for one device. Each of its parts wraps only the
// commands that it needs, so a zero Config wraps none.
type layer struct {
	Config
	mu sync.Mutex // guards the parts; it is never held while a test's function runs
	memory
	queues
	shaders
	timeline
}

func (l *layer) Describe(p *vulkan.Physical, policy *vulkan.Policy) {
	// On a real GPU, probes would add to what tests count and inject faults into.
	policy.Check = false
	if l.Driver != nil && l.Driver.GPU {
		const integratedGPU = 1 // VkPhysicalDeviceType
		ownVRAM := policy.OwnVRAM
		p.Type, *policy = integratedGPU, vulkan.PolicyFor(backend.Integrated)
		policy.Check, policy.OwnVRAM = !l.Unchecked, ownVRAM
	}
	if l.MaxWork != 0 {
		policy.FirstPace, policy.Watchdog = l.MaxWork, false
	}
	if l.Takes != nil {
		p.TimestampPeriod = float64(time.Nanosecond)
	}
	l.describeMemory(p, policy)
	l.describeQueues(p)
}

// Wrap lists the parts from the driver outwards.
func (l *layer) Wrap(name string, command vulkan.Command) vulkan.Command {
	for _, wrap := range []func(string, vulkan.Command) vulkan.Command{l.wrapQueues, l.Driver.wrap, l.wrapMemory, l.wrapShaders, l.wrapTimeline} {
		command = wrap(name, command)
	}
	if name == "vkCmdPipelineBarrier" && l.OmitBarriers {
		return func(args []uintptr) uintptr {
			const computeStage = 0x800
			if args[1] == computeStage && args[2] == computeStage {
				return 0
			}
			return command(args)
		}
	}
	return command
}

func (l *layer) Lowered(k *kernel.Kernel, launch *shader.Launch) {
	if l.Tamper != nil {
		l.Tamper(k, launch)
	}
}

// at returns what a command's argument points to. The binding keeps that alive,
// and where it is, until the command returns. The structs that this package reads
// so have the layout of the specification's, up to the last field that it needs.
func at[T any](arg uintptr) *T { return *(**T)(unsafe.Pointer(&arg)) }

// header starts each of Vulkan's Info structs.
type header struct {
	_ uint32
	_ uintptr
}

// queues presents a family's only queue as two. The backend has a lock for each,
// so one's submissions can overtake the other's until they meet here.
type queues struct {
	real   []int // how many each family has
	shared sync.Mutex
}

func (l *layer) describeQueues(p *vulkan.Physical) {
	p.Families = slices.Clone(p.Families)
	for i := range p.Families {
		f := &p.Families[i]
		if l.queues.real = append(l.queues.real, f.Queues); l.TwoQueues {
			f.Queues = max(f.Queues, 2)
		}
		if l.NoTimestamps {
			f.TimestampBits = 0
		}
	}
}

func (l *layer) wrapQueues(name string, next vulkan.Command) vulkan.Command {
	type queueCreateInfo struct {
		_                header
		_, family, count uint32
		_                uintptr
	}
	type deviceCreateInfo struct {
		_        header
		_, count uint32
		queues   *queueCreateInfo
	}
	if !l.TwoQueues {
		return next
	}
	switch name {
	case "vkCreateDevice":
		return func(args []uintptr) uintptr {
			info := at[deviceCreateInfo](args[1])
			all := unsafe.Slice(info.queues, info.count)
			for i, q := range all {
				all[i].count = min(q.count, uint32(l.queues.real[q.family]))
			}
			return next(args)
		}
	case "vkGetDeviceQueue":
		return func(args []uintptr) uintptr {
			args[2] = min(args[2], uintptr(l.queues.real[args[1]]-1))
			return next(args)
		}
	case "vkQueueSubmit", "vkQueueWaitIdle":
		return func(args []uintptr) uintptr {
			l.shared.Lock()
			defer l.shared.Unlock()
			return next(args)
		}
	}
	return next
}
