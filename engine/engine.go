package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reprise/reprise/engine/internal/timeline"
	"github.com/reprise/reprise/internal/event"
	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/internal/exec/ranks"
	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/tensor"
)

// Engine is an open device, with its memory, its random state and its limits.
type Engine struct {
	rt       *exec.Runtime
	options  options
	mode     Mode
	info     DeviceInfo
	trace    *timeline.File // may be nil
	counters exec.Counters
	compiled atomic.Int64 // plans that count against the engine's compile limit

	mu      sync.Mutex
	closed  bool
	started <-chan struct{} // closed when the last call begun with Start has ended
}

// Option is a setting of an engine.
type Option func(*options)

type options struct {
	device       string
	requireGPU   bool
	seed         uint64
	threads      int
	localRank    int // among the ranks of a job that are on this machine
	plain        bool
	compileLimit int
	logger       *slog.Logger
	cacheDir     *string        // nil for the default
	tune         *time.Duration // likewise
	observers    []func(Event)
	timeKernels  bool
	traceFile    *string         // nil for the default
	observer     *event.Observer // made from those three
	findNaN      bool
}

// Device selects the device, in any letter case:
//
//   - "auto": a discrete GPU, else an integrated one, else the CPU
//   - "cpu"
//   - "vulkan": the best Vulkan device, even if that is a software driver
//   - "vulkan:N": the one that [Devices] lists under that spec
//
// The default is the environment variable REPRISE_DEVICE, or else "auto". After
// dist.Join, "auto" and "vulkan" give the ranks of a machine its best devices in turn.
func Device(spec string) Option { return func(o *options) { o.device = cmp.Or(spec, o.device) } }

// RequireGPU makes Open fail where "auto" would fall back to the CPU.
func RequireGPU() Option { return func(o *options) { o.requireGPU = true } }

// Seed sets the seed of the engine's random numbers. The default is 0. After
// dist.Join, each rank draws other numbers from it.
func Seed(seed uint64) Option { return func(o *options) { o.seed = seed } }

// Threads sets how many threads the CPU backend uses. The default, 0, is
// GOMAXPROCS, or after dist.Join the rank's share of the cores. Results do not depend on it.
func Threads(n int) Option { return func(o *options) { o.threads = n } }

// PlainKernels makes a Vulkan device use the simplest kernel wherever there is
// a choice. It is slow, and serves as a baseline and to rule out a driver's fault.
func PlainKernels() Option { return func(o *options) { o.plain = true } }

// TotalCompileLimit is as [CompileLimit], for all of the engine's functions
// together. The default is 4096.
func TotalCompileLimit(n int) Option { return func(o *options) { o.compileLimit = n } }

// Logger sets where warnings go. The default is slog's.
func Logger(l *slog.Logger) Option { return func(o *options) { o.logger = l } }

// Open opens a device. This is the only point at which the engine may fall back
// to the CPU; [DeviceInfo] then says why.
func Open(opts ...Option) (*Engine, error) {
	e := &Engine{options: options{device: os.Getenv("REPRISE_DEVICE"), compileLimit: 4096}}
	for _, opt := range opts {
		opt(&e.options)
	}
	if o := e.options; o.threads < 0 || o.compileLimit < 0 {
		return nil, fmt.Errorf("the options Threads (%d) and TotalCompileLimit (%d) must not be negative", o.threads, o.compileLimit)
	}
	rank := 0
	if job := ranks.Current(); job != nil {
		rank, e.options.localRank, e.options.threads = job.Rank, job.LocalRank, cmp.Or(e.options.threads, job.Threads)
	}
	e.mode = Captured
	if name := os.Getenv("REPRISE_MODE"); name != "" {
		if err := e.mode.UnmarshalText([]byte(name)); err != nil {
			return nil, fmt.Errorf("REPRISE_MODE: %w", err)
		}
	}
	findNaN, err := findNaNByDefault()
	if err != nil {
		return nil, err
	}
	if e.trace, err = e.options.openTrace(); err != nil {
		return nil, err
	}
	events := e.options.observe(e.trace)
	defer events.Flush()
	dev, fallback, err := openDevice(e.options)
	if err != nil {
		e.trace.Discard()
		return nil, err
	}
	e.rt, e.info = exec.NewRuntime(dev), infoOf(dev.Info())
	e.info.Fallback = fallback
	e.rt.Observe(e.options.observer, events)
	e.rt.Random.Seed.Store(e.options.seed)
	e.rt.Random.Rank = rank
	e.rt.FindNaN = findNaN || e.options.findNaN
	if e.trace != nil {
		e.trace.NameDevice(e.info.Name)
	}
	return e, nil
}

// Device describes the device in use.
func (e *Engine) Device() DeviceInfo { return e.info }

// Close waits for the work in flight, and frees the device and all that is on
// it, and finishes the [TraceFile]. Calling it again does nothing.
func (e *Engine) Close() error {
	e.mu.Lock()
	e.closed = true
	started := e.started
	e.mu.Unlock()
	if started != nil {
		<-started
	}
	return errors.Join(e.rt.Close(), e.trace.Close())
}

// ready says why a call cannot begin, if it cannot.
func (e *Engine) ready(ctx context.Context) error { return e.rt.Use(ctx.Err) }

// RandomState is all that an engine's next random numbers depend on.
type RandomState struct {
	Seed  uint64
	Calls int64 // so far, that drew numbers
}

// RandomState returns the random state, to be saved with a model.
func (e *Engine) RandomState() RandomState {
	return RandomState{e.rt.Random.Seed.Load(), e.rt.Random.Calls.Load()}
}

// SetRandomState restores the random state, between calls.
func (e *Engine) SetRandomState(s RandomState) {
	trace.Must("SetRandomState", trace.OutsideTrace("SetRandomState", "Scope.WithKey"))
	e.rt.Random.Seed.Store(s.Seed)
	e.rt.Random.Calls.Store(s.Calls)
}

// Run runs fn eagerly: it may read its tensors' values, and branch on them. If
// it returns an error, its variables keep their old values.
func Run(ctx context.Context, e *Engine, fn func(*tensor.Scope) error) error {
	if err := trace.OutsideTrace("Run", "the scope that the function was given"); err != nil {
		return err
	}
	if job := ranks.Current(); job != nil {
		return inJob(ctx, job, fn, func(ctx context.Context) error { return e.run(ctx, fn) })
	}
	return e.run(ctx, fn)
}

func (e *Engine) run(ctx context.Context, fn func(*tensor.Scope) error) error {
	if err := e.ready(ctx); err != nil {
		return err
	}
	_, err := e.runEager(ctx, "Run", nil, func(s *trace.Scope, _ []*trace.Tensor) ([]*trace.Tensor, error) {
		return nil, fn((*tensor.Scope)(s))
	})
	return err
}

// runEager runs a function without a plan. The name is for its events.
func (e *Engine) runEager(ctx context.Context, name string, inputs []trace.Argument, fn trace.Function) ([]*trace.Tensor, error) {
	return trace.RunEager(ctx, e.rt, trace.EagerOptions{Name: name, Inputs: inputs, Public: public}, fn)
}
