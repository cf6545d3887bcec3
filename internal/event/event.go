// Package event is how the engine and the backends report what they do.
package event

import "time"

// Kind says what happened.
type Kind string

// The kinds, as package engine describes them.
const (
	Trace     Kind = "trace"
	Retrace   Kind = "retrace"
	Plan      Kind = "plan"
	Shader    Kind = "shader"
	Pipeline  Kind = "pipeline"
	Tune      Kind = "tune"
	CacheLoad Kind = "cache load"
	CacheSave Kind = "cache save"
	Capture   Kind = "capture"
	Replay    Kind = "replay"
	Run       Kind = "run"
	Fallback  Kind = "fallback"
	Eviction  Kind = "eviction"
	Recompute Kind = "recompute"
	Kernel    Kind = "kernel"
)

// Event is one thing that has happened.
type Event struct {
	Kind     Kind
	Name     string // of the function or the kernel
	Detail   string // for people to read
	Start    time.Time
	Duration time.Duration

	// A Kernel is timed by the device. It does so many floating-point operations,
	// on operands of so many bytes.
	FLOPs, Bytes int64
}

// Observer receives events, from any goroutine. A nil one ignores them.
type Observer struct {
	Receive func(Event)
	Kernels bool // wants an event for each kernel that runs
}

// TimesKernels reports whether a device must time each kernel.
func (o *Observer) TimesKernels() bool { return o != nil && o.Kernels }

// Now returns the start of an event, without reading the clock if nobody observes.
func (o *Observer) Now() time.Time {
	if o == nil {
		return time.Time{}
	}
	return Now()
}

// Since reports an event that ends now.
func (o *Observer) Since(start time.Time, kind Kind, name, detail string) {
	if o != nil {
		o.Receive(Event{Kind: kind, Name: name, Detail: detail, Start: start, Duration: Now().Sub(start)})
	}
}

// Mark reports an event that takes no time.
func (o *Observer) Mark(kind Kind, name, detail string) {
	if o != nil {
		o.Receive(Event{Kind: kind, Name: name, Detail: detail, Start: Now()})
	}
}

// Source is a device that takes its observer after it is opened.
type Source interface{ ReportTo(*Observer) }
