package vktest

import (
	"time"

	"github.com/reprise/reprise/backend/vulkan"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/vkshaders/shader"
)

// Config says how to open a device, and what to simulate on the driver at hand.
type Config struct {
	vulkan.Config

	Staging      bool  // a card whose memory the host cannot map
	MaxMemory    int   // if not 0, such a card with only so many bytes free
	NonCoherent  bool  // mapped memory has to be flushed and invalidated
	TwoQueues    bool  // each family has at least two queues
	NoTimestamps bool  // no queue has any
	OmitBarriers bool  // the barriers between dispatches never reach the driver
	MaxWork      int64 // if not 0, the Dispatch.Work that fills a submission, however long that takes
	Unchecked    bool  // even with Driver.GPU, no family of shaders is checked

	// Tamper, if not nil, may change each launch, as a faulty compiler would. With
	// the code it must change the Key.
	Tamper func(*kernel.Kernel, *shader.Launch)

	// OnCode, if not nil, is given each module that is compiled, whether generated
	// or from the disk cache. It is called from several goroutines at once.
	OnCode func([]uint32)

	// Rewrite, if not nil, returns what the driver compiles in place of a module.
	Rewrite func([]uint32) []uint32

	// Refuse, if not nil, says by their keys which shaders the driver cannot
	// compile. It then gives Refusal, or Unknown if that is not set.
	Refuse  func(key string) bool
	Refusal Result

	// Takes, if not nil, says how long each dispatch runs. Timestamps and the
	// host's clock then show that time and no other.
	Takes func(Dispatched) time.Duration

	// Driver, if not nil, watches the device's commands.
	Driver *Driver
}

// Layered returns the configuration for one device, with a layer that simulates the rest.
func (c Config) Layered() vulkan.Config {
	opened := c.Config
	opened.Layer = &layer{Config: c}
	return opened
}
