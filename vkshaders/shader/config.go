package shader

import (
	"time"

	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/internal/event"
)

// PlainConfig is the way that Traits.Plain runs a kernel, on a device without it.
const PlainConfig KernelConfig = "plain"

// Config says how to open a Vulkan device. The zero value is for ordinary use.
type Config struct {
	// Plain sets Traits.Plain.
	Plain bool

	// CacheDir, if not empty, is the folder of the disk cache.
	CacheDir string

	// Tune is the most time to spend, in all, on timing kernels. If it is
	// negative, the device's kind decides.
	Tune time.Duration

	// Observer is told of shaders, pipelines, tuning, the disk cache and kernels.
	Observer *event.Observer

	// Validate loads the Khronos validation layer, and turns what it reports
	// into errors. REPRISE_VULKAN_VALIDATE=1 does the same.
	Validate bool

	// Adjust, if not nil, may cut the device's limits and features.
	Adjust func(*Traits)

	// OnCode, if not nil, is given each module that is compiled, whether generated
	// or from the disk cache. It is called from several goroutines at once.
	OnCode func([]uint32)

	// CompileOnly, if not nil, makes the device compile its plans and run nothing.
	CompileOnly *CompileOnly

	// The rest are for tests: they make any driver take the paths that only
	// some hardware needs.

	Staging      bool  // never map the memory that kernels use
	NonCoherent  bool  // flush and invalidate all mapped memory
	MaxWork      int64 // if not 0, the Dispatch.Work that fills a submission, however long that takes
	MaxMemory    int   // if not 0, the bytes beyond which the device is out of memory
	Unchecked    bool  // trust every family of shaders, as on a software driver
	OmitBarriers bool  // record no barrier between dispatches, which is wrong
	NoTimestamps bool  // as on a queue that has none
	TwoQueues    bool  // if the driver has one queue, copies take it for a second

	// Tamper, if not nil, may change each launch, as a faulty compiler would. With
	// the code it must change the Key.
	Tamper func(*kernel.Kernel, *Launch)

	// Takes, if not nil, says how long each choice runs, in place of the tuner's clock.
	Takes func(KernelConfig) time.Duration

	// Refuse, if not nil, says by their keys which dispatches the driver cannot compile.
	Refuse func(key string) bool

	// Driver, if not nil, watches the device's commands.
	Driver *Driver
}
