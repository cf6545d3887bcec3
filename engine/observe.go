package engine

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/reprise/reprise/engine/internal/timeline"
	"github.com/reprise/reprise/internal/event"
)

// EventKind says what an [Event] is. Later versions may add kinds.
type EventKind string

// The kinds of event whose Name is a function's.
const (
	EventTrace     EventKind = "trace"     // its Go code ran, for a new signature; Detail says what differed
	EventRetrace   EventKind = "retrace"   // its Go code ran again, to check that it still does what was compiled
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

// TraceFile writes every event, each kernel's included, to a file in Chrome's
// JSON format, which ui.perfetto.dev opens. It grows as path + ".partial", which
// opens too if the program dies, and closing the engine renames it. After 256 MiB,
// events are left out, and a marker says how many.
//
// The default is the environment variable REPRISE_TRACE; "" is for none. Engines
// that share that variable number their files: trace.json, trace-2.json and so on.
func TraceFile(path string) Option { return func(o *options) { o.traceFile = &path } }

// openTrace starts the trace file, if there is to be one.
func (o *options) openTrace() (*timeline.File, error) {
	path, setting := strings.TrimSpace(os.Getenv("REPRISE_TRACE")), "REPRISE_TRACE"
	if o.traceFile != nil {
		path, setting = *o.traceFile, "TraceFile"
	}
	if path == "" {
		return nil, nil
	}
	file, err := timeline.Create(path, o.traceFile == nil)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", setting, err)
	}
	return file, nil
}

// observe sets the observer that the engine and its device report to, unless
// nobody observes, and returns the queue of events for the user's, or nil.
func (o *options) observe(file *timeline.File) (queue *event.Queue) {
	observers, kernels := o.observers, o.timeKernels
	if len(observers) > 0 {
		queue = &event.Queue{Deliver: func(e event.Event) {
			for _, fn := range observers {
				fn(Event{EventKind(e.Kind), e.Name, e.Detail, e.Start, e.Duration, e.FLOPs, e.Bytes})
			}
		}}
	}
	if queue == nil && file == nil {
		return nil
	}
	o.observer = &event.Observer{Kernels: kernels || file != nil, Receive: func(e event.Event) {
		if file != nil {
			file.Add(e)
		}
		if queue != nil && (kernels || e.Kind != event.Kernel) {
			queue.Add(e)
		}
	}}
	return queue
}
