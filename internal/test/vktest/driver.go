package vktest

import (
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/reprise/reprise/backend/vulkan"
)

// Result is a VkResult.
type Result int32

// The results that tests have a driver give.
const (
	Success     Result = 0
	OutOfMemory Result = -2
	DeviceLost  Result = -4
	Unknown     Result = -13 // as when a driver cannot compile a valid shader
)

func (r Result) word() uintptr { return uintptr(r) }

// Driver lets a test watch an open device's commands, and make them fail.
type Driver struct {
	// Fault, if not nil, is asked before each command that can fail, such as
	// "vkAllocateMemory", "vkCreateComputePipelines" or "vkQueueSubmit". Unless it
	// returns Success, that is the command's result. Any goroutine may call it.
	Fault func(command string) Result

	// Executes, if not nil, is given the dispatches of each command buffer that is
	// about to be submitted. If it returns false, that one is dropped, and the
	// submission's fence is signalled all the same.
	Executes func([]Dispatched) bool

	// Now, if not nil, is the clock by which submissions are timed.
	Now func() time.Time

	// GPU has the driver say that its device is an integrated GPU.
	GPU bool

	// Objects counts those that were created and not yet destroyed.
	Objects atomic.Int64
}

var (
	// These end work or a recording even when they fail.
	endingCommands = []string{"vkWaitForFences", "vkQueueWaitIdle", "vkEndCommandBuffer"}

	// These can fail too, as can all that make an object.
	fallibleCommands = []string{
		"vkAllocateCommandBuffers", "vkAllocateDescriptorSets", "vkBeginCommandBuffer", "vkBindBufferMemory", "vkMapMemory",
		"vkFlushMappedMemoryRanges", "vkInvalidateMappedMemoryRanges", "vkQueueSubmit", "vkResetFences",
		"vkGetQueryPoolResults", "vkGetPipelineCacheData",
	}
)

// wrap injects faults, and counts objects other than those that go with their pool.
func (d *Driver) wrap(name string, next vulkan.Command) vulkan.Command {
	if d == nil {
		return next
	}
	creates := strings.HasPrefix(name, "vkCreate") || name == "vkAllocateMemory"
	destroys := strings.HasPrefix(name, "vkDestroy") || name == "vkFreeMemory"
	ends := slices.Contains(endingCommands, name)
	fallible := creates || ends || slices.Contains(fallibleCommands, name)
	return func(args []uintptr) uintptr {
		if fallible && d.Fault != nil {
			if fault := d.Fault(name); fault != Success {
				if ends {
					next(args)
				}
				return fault.word()
			}
		}
		r := next(args)
		switch {
		case creates && Result(r) >= 0:
			d.Objects.Add(1)
		case destroys && args[len(args)-2] != 0: // the object comes before the allocator, which is last
			d.Objects.Add(-1)
		}
		return r
	}
}
