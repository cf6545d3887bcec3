package vk

import (
	"slices"
	"strings"
	"sync"

	"github.com/reprise/reprise/vkshaders/shader"
)

// watch stands between one of a device's commands and the driver, in tests.
type watch struct {
	driver   *shader.Driver
	fallible bool // it returns a VkResult
	ends     bool // it ends work or a recording, even when it fails
	objects  int64
	serial   *sync.Mutex // if not nil, is held while the driver has the command
}

var (
	endingCommands   = []string{"vkWaitForFences", "vkQueueWaitIdle", "vkEndCommandBuffer"}
	fallibleCommands = []string{
		"vkAllocateCommandBuffers", "vkAllocateDescriptorSets", "vkBeginCommandBuffer", "vkBindBufferMemory", "vkMapMemory",
		"vkFlushMappedMemoryRanges", "vkInvalidateMappedMemoryRanges", "vkQueueSubmit", "vkResetFences",
		"vkGetQueryPoolResults", "vkGetPipelineCacheData",
	}
)

// watchAll has a test's hooks, unless they are nil, see some commands. Objects
// that go with their pool are not counted.
func watchAll(driver *shader.Driver, procs map[string]*proc) {
	if driver == nil {
		return
	}
	for name, p := range procs {
		w := &watch{driver: driver, ends: slices.Contains(endingCommands, name)}
		switch {
		case strings.HasPrefix(name, "vkCreate") || name == "vkAllocateMemory":
			w.objects = 1
		case strings.HasPrefix(name, "vkDestroy") || name == "vkFreeMemory":
			w.objects = -1
		}
		w.fallible = w.objects > 0 || w.ends || slices.Contains(fallibleCommands, name)
		p.watch = w
	}
}

// executes reports whether commands reach the driver, as they do unless a test drops them.
func (d *Device) executes(c *Commands) bool {
	return d.hooks == nil || d.hooks.Executes == nil || d.hooks.Executes(c.watched)
}

// Twin returns a second queue for a test, on a device that has only one. The two
// have a lock each, so that one's submissions can overtake the other's, and meet
// only below the test's hooks.
func (d *Device) Twin(of QueueID) QueueID {
	serial := new(sync.Mutex)
	for _, p := range []*proc{&d.submit, &d.queueWaitIdle} {
		if p.watch == nil {
			p.watch = new(watch)
		}
		p.watch.serial = serial
	}
	twin := QueueID{of.Family, of.Index + 1}
	d.queues[twin] = &queue{handle: d.queues[of].handle}
	return twin
}

func (w *watch) invoke(p *proc, args []uintptr) uintptr {
	var fault int32
	if w.fallible && w.driver.Fault != nil {
		fault = int32(w.driver.Fault(p.name))
	}
	if fault != 0 && !w.ends {
		return uintptr(fault)
	}
	if w.serial != nil {
		w.serial.Lock()
		defer w.serial.Unlock()
	}
	r := invoke(p.addr, args)
	if fault != 0 {
		return uintptr(fault)
	}
	// An object is the argument before the allocator, which is last.
	if w.objects > 0 && result(r) >= 0 || w.objects < 0 && args[len(args)-2] != 0 {
		w.driver.Objects.Add(w.objects)
	}
	return r
}
