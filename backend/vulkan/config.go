package vulkan

import (
	"sync/atomic"
	"time"

	"github.com/reprise/reprise/internal/event"
	"github.com/reprise/reprise/vkshaders/shader"
)

// Config says how to open a device. The zero value is for ordinary use.
type Config struct {
	// Plain sets [shader.Traits.Plain].
	Plain bool

	// CacheDir, if not empty, is the folder of the disk cache.
	CacheDir string

	// Tune is the most time to spend, in all, on timing kernels. If it is
	// negative, the device's kind decides.
	Tune time.Duration

	// Observer is told of shaders, pipelines, tuning, the disk cache and kernels.
	Observer *event.Observer

	// Adjust, if not nil, may change the traits for which kernels are generated.
	Adjust func(*shader.Traits)

	// CompileOnly, if not nil, makes the device compile its plans and run nothing.
	CompileOnly *CompileOnly

	// Layer, if not nil, stands between the device and its driver.
	Layer Layer
}

var override atomic.Pointer[func(*Config)]

// Override has change edit the Config of each device that is opened, even by an
// engine, until undo is called. For that time it replaces any earlier change.
func Override(change func(*Config)) (undo func()) {
	previous := override.Swap(&change)
	return func() { override.Store(previous) }
}
