package vk

import (
	"slices"
	"strings"

	"github.com/reprise/reprise/internal/shader"
)

// watch stands between one of a device's commands and the driver, in tests.
type watch struct {
	driver   *shader.Driver
	fallible bool // it returns a VkResult
	waits    bool // work is running, which even a lost device must be seen to end
	objects  int64
}

var (
	waitingCommands  = []string{"vkWaitForFences", "vkQueueWaitIdle"}
	fallibleCommands = []string{
		"vkAllocateCommandBuffers", "vkAllocateDescriptorSets", "vkBeginCommandBuffer", "vkBindBufferMemory", "vkMapMemory",
		"vkFlushMappedMemoryRanges", "vkInvalidateMappedMemoryRanges", "vkQueueSubmit", "vkGetQueryPoolResults",
	}
)

// Watch has a test's hooks see the device's commands, from now on. Objects that
// go with their pool are not counted.
func (d *Device) Watch(driver *shader.Driver) {
	driver.Objects.Add(1) // the device
	for name, p := range d.procs() {
		w := &watch{driver: driver, waits: slices.Contains(waitingCommands, name)}
		switch {
		case strings.HasPrefix(name, "vkCreate") || name == "vkAllocateMemory":
			w.objects = 1
		case strings.HasPrefix(name, "vkDestroy") || name == "vkFreeMemory":
			w.objects = -1
		}
		w.fallible = w.objects > 0 || w.waits || slices.Contains(fallibleCommands, name)
		p.watch = w
	}
}

func (w *watch) invoke(p *proc, args []uintptr) uintptr {
	var fault int32
	if w.fallible && w.driver.Fault != nil {
		fault = int32(w.driver.Fault(p.name))
	}
	if fault != 0 {
		if w.waits {
			invoke(p.addr, args)
		}
		return uintptr(fault)
	}
	r := invoke(p.addr, args)
	// An object is the argument before the allocator, which is last.
	if w.objects > 0 && result(r) >= 0 || w.objects < 0 && args[len(args)-2] != 0 {
		w.driver.Objects.Add(w.objects)
	}
	return r
}
