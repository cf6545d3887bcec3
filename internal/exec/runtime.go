package exec

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/internal/event"
)

// Runtime is an open device, made safe for many goroutines.
type Runtime struct {
	Device backend.Device
	Random Random

	// Observer fills Events, which whoever holds no lock flushes. Both may be nil.
	Observer *event.Observer
	Events   *event.Queue

	// FindNaN says that calls are to fail with a *NaNError rather than let a NaN out.
	FindNaN bool

	// direct says that the device reads Go memory as it is.
	direct bool

	// turn is a lock, as a channel so that a wait for it can be cancelled. It is
	// held while a plan runs, and while a variable is read or replaced.
	turn chan struct{}

	recent recentPlans
	cached sync.Map // whose keys are each an evictable

	mu        sync.Mutex
	idle      sync.Cond
	users     int // of the device, which Close waits for
	closed    bool
	blobs     map[*memory]weak.Pointer[Blob]
	held      int // bytes in blobs
	collectAt int // the value of held at which to look for dropped blobs
}

// collectSlack is how much device memory may be dropped before it is collected.
const collectSlack = 32 << 20

// NewRuntime takes over a device.
func NewRuntime(dev backend.Device) *Runtime {
	r := &Runtime{
		Device: dev, direct: dev.Info().Kind == backend.CPU, turn: make(chan struct{}, 1),
		blobs: make(map[*memory]weak.Pointer[Blob]), collectAt: collectSlack,
	}
	r.idle.L = &r.mu
	return r
}

// Observe sets where events go, before the runtime is used.
func (r *Runtime) Observe(o *event.Observer, events *event.Queue) {
	r.Observer, r.Events = o, events
	if source, ok := r.Device.(event.Source); ok {
		source.ReportTo(o)
	}
}

// enter keeps the device open until leave.
func (r *Runtime) enter() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return ErrClosed
	}
	r.users++
	return nil
}

func (r *Runtime) leave() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.users--; r.users == 0 {
		r.idle.Broadcast()
	}
}

// lost returns the failure that has put the device out of use, if one has.
func (r *Runtime) lost() error {
	if d, ok := r.Device.(backend.Driven); ok {
		return d.Lost()
	}
	return nil
}

// Use calls fn with the device kept open, unless it is closed or lost.
func (r *Runtime) Use(fn func() error) error {
	if err := r.enter(); err != nil {
		return err
	}
	defer r.leave()
	if err := r.lost(); err != nil {
		return err
	}
	return fn()
}

// IfOpen calls fn unless the device is closed, which has freed everything. It is
// for what a lost device can still do.
func (r *Runtime) IfOpen(fn func()) {
	if r.enter() == nil {
		defer r.leave()
		fn()
	}
}

// exclusively is Use, while no plan runs.
func (r *Runtime) exclusively(ctx context.Context, fn func() error) error {
	return r.Use(func() error {
		select {
		case r.turn <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		}
		defer func() { <-r.turn }()
		if err := cmp.Or(r.lost(), ctx.Err()); err != nil {
			return err
		}
		return fn()
	})
}

// Trim gives the device's idle memory back.
func (r *Runtime) Trim() {
	releasePlans(r.recent.clear())
	r.IfOpen(r.Device.Trim)
}

// Close waits for the work in flight, then frees everything. Later calls do nothing.
func (r *Runtime) Close() error {
	r.mu.Lock()
	first := !r.closed
	r.closed = true
	for r.users > 0 {
		r.idle.Wait()
	}
	r.mu.Unlock()
	if !first {
		return nil
	}
	defer r.Events.Flush()
	return r.Device.Close()
}

// alloc returns device memory. Go's collector does not see how much of that
// the blobs hold, so it is asked to run as the total grows.
func (r *Runtime) alloc(bytes int) (*Blob, error) {
	if bytes == 0 {
		return &Blob{}, nil
	}
	r.mu.Lock()
	due := r.held > r.collectAt
	r.mu.Unlock()
	if due {
		r.collect()
	}
	m := &memory{rt: r, bytes: bytes}
	if err := r.try(func() (err error) {
		m.buffer, err = r.Device.Alloc(bytes)
		return err
	}); err != nil {
		return nil, err
	}
	m.refs.Store(1)
	b := &Blob{mem: m}
	m.cleanup = runtime.AddCleanup(b, (*memory).free, m)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.blobs[m] = weak.Make(b)
	r.held += bytes
	return b, nil
}

// try is Use for what may run out of memory, and can be done again.
func (r *Runtime) try(fn func() error) error {
	return r.Use(func() error { return r.retrying(fn) })
}

// retrying calls fn again if it runs out of memory: first without what is cheap
// to get back, and then without the idle plans too.
func (r *Runtime) retrying(fn func() error) error {
	err := fn()
	if errors.Is(err, backend.ErrOutOfMemory) {
		r.collect()
		r.Device.Trim()
		err = fn()
	}
	if errors.Is(err, backend.ErrOutOfMemory) {
		for c := range r.cached.Range {
			c.(evictable).evict(true)
		}
		r.collect()
		r.Trim()
		err = fn()
	}
	return err
}

// collect frees the blobs that the program has dropped, without waiting for
// their clean-ups to get a turn.
func (r *Runtime) collect() {
	runtime.GC()
	var dropped []*memory
	r.mu.Lock()
	for m, blob := range r.blobs {
		if blob.Value() == nil {
			dropped = append(dropped, m)
		}
	}
	r.mu.Unlock()
	for _, m := range dropped {
		m.free()
	}
	r.mu.Lock()
	r.collectAt = r.held + r.held/2 + collectSlack
	r.mu.Unlock()
}

// memory is a buffer on a device, and the count of those who need it.
type memory struct {
	rt      *Runtime
	buffer  backend.Buffer
	bytes   int
	refs    atomic.Int32
	cleanup runtime.Cleanup
}

// free may be called more than once.
func (m *memory) free() {
	r := m.rt
	r.mu.Lock()
	_, held := r.blobs[m]
	if held {
		delete(r.blobs, m)
		r.held -= m.bytes
	}
	r.mu.Unlock()
	if held {
		r.IfOpen(m.buffer.Free)
	}
}
