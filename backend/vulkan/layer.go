package vulkan

import (
	"time"

	"github.com/reprise/reprise/backend/vulkan/internal/vk"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/internal/event"
	"github.com/reprise/reprise/vkshaders/shader"
)

// Layer stands between one device and its driver, as a layer of Vulkan's does. It
// is the backend's one seam for tests, which use it to simulate other hardware
// and faulty drivers. Any goroutine may call its methods.
type Layer interface {
	// Describe comes first. It may change what the driver says of the device, and
	// the policy for it. It must replace slices, and not write to them.
	Describe(*Physical, *Policy)

	// Wrap returns what to call for a device's command, such as "vkQueueSubmit".
	Wrap(name string, driver Command) Command

	// Lowered may change a kernel's launch. If the code changes, so must the key.
	Lowered(*kernel.Kernel, *shader.Launch)

	// Module returns the SPIR-V that the driver gets for the dispatches with a key.
	Module(key string, code []uint32) []uint32

	// Now reads the clock by which submissions are timed.
	Now() time.Time
}

// What a Layer sees of the binding.
type (
	// Physical is what a driver reports of a device.
	Physical = vk.Physical
	// MemoryType is one of that device's kinds of memory.
	MemoryType = vk.MemoryType
	// Command is one of the driver's entry points.
	Command = vk.Command
)

// noLayer changes nothing.
type noLayer struct{}

func (noLayer) Describe(*Physical, *Policy)             {}
func (noLayer) Wrap(_ string, driver Command) Command   { return driver }
func (noLayer) Lowered(*kernel.Kernel, *shader.Launch)  {}
func (noLayer) Module(_ string, code []uint32) []uint32 { return code }
func (noLayer) Now() time.Time                          { return event.Now() }
