package engine

import (
	"time"

	"github.com/reprise/reprise/internal/event"
)

// EventKind says what an [Event] is. Later versions may add kinds.
type EventKind string

// The kinds of event whose Name is a function's.
const (
	EventTrace     EventKind = "trace"     // its Go code ran, for a new signature; Detail says what differed
	EventPlan      EventKind = "plan"      // a graph of it was fused and placed in memory
	EventCapture   EventKind = "capture"   // a plan was recorded, for one set of variables
	EventReplay    EventKind = "replay"    // a recording ran
	EventRun       EventKind = "run"       // a plan ran without one, in the modes Eager and Compiled
	EventFallback  EventKind = "fallback"  // a call runs eagerly, since a compile limit is spent
	EventEviction  EventKind = "eviction"  // a plan was dropped; Detail is its signature
	EventRecompute EventKind = "recompute" // a checkpoint will compute an application of it again
)

// The kinds of event that come from the device. All but the last are Vulkan's alone.
const (
	EventShader    EventKind = "shader"     // a kernel's code was generated
	EventPipeline  EventKind = "pipeline"   // the driver compiled it
	EventTune      EventKind = "tune"       // the ways to run a kernel were timed
	EventCacheLoad EventKind = "cache load" // the disk cache was read
	EventCacheSave EventKind = "cache save" // the disk cache was written
	EventKernel    EventKind = "kernel"     // a kernel ran; see TimeKernels
)

// Event is something that an engine has done.
type Event struct {
	Kind     EventKind
	Name     string // of the function, or of the kernel, such as "matmul 64×256×784"
	Detail   string // for people to read; the wording may change
	Start    time.Time
	Duration time.Duration // 0 for a fallback, an eviction or a recomputation

	// For an EventKernel: its floating-point operations, and the bytes that it
	// reads and writes if each element moves once.
	FLOPs, Bytes int64
}

// Observe has the engine call fn with each of its events. The option may be
// given several times.
//
// Events are delivered after they end, with no lock held, by the goroutines
// that use the engine. So a program that uses it from one goroutine has a call's
// events by the time the call returns. With several, or with [Func.Start], fn
// must be safe for concurrent use, and may get one call's events from another's
// goroutine. It may ask for statistics, but must not run anything on the engine
// or close it.
func Observe(fn func(Event)) Option {
	return func(o *options) {
		if fn != nil {
			o.observers = append(o.observers, fn)
		}
	}
}

// TimeKernels adds an [EventKernel] for each kernel that runs, timed by the
// device. It slows calls down, and changes no result.
func TimeKernels() Option { return func(o *options) { o.timeKernels = true } }

// observe sets the observer that the engine and its device report to, and returns
// the queue that it fills. Both are nil if nobody observes.
func (o *options) observe() *event.Queue {
	observers := o.observers
	if len(observers) == 0 {
		return nil
	}
	queue := &event.Queue{Deliver: func(e event.Event) {
		for _, fn := range observers {
			fn(Event{EventKind(e.Kind), e.Name, e.Detail, e.Start, e.Duration, e.FLOPs, e.Bytes})
		}
	}}
	o.observer = &event.Observer{Receive: queue.Add, Kernels: o.timeKernels}
	return queue
}
