package exec

import (
	"sync"
	"sync/atomic"

	"github.com/reprise/reprise/internal/event"
)

// Group is executables that are freed together, when the last reference to them
// is released: the plans of one traced function, and of its gradients.
type Group struct {
	refs atomic.Int32

	mu          sync.Mutex
	executables []*Executable
}

// Add takes over an executable.
func (g *Group) Add(e *Executable) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.executables = append(g.executables, e)
}

// Acquire takes a reference.
func (g *Group) Acquire() { g.refs.Add(1) }

// Release gives up a reference.
func (g *Group) Release() {
	if g.refs.Add(-1) == 0 {
		for _, e := range g.executables {
			e.Release()
		}
		g.executables = nil // an evicted entry still points here, and plans point to their constants
	}
}

// Cached is a cache's reference to a Group, and to a value that goes with it. When
// the device is out of memory, the runtime evicts each whose group nobody else
// is using. The cache is not told: it finds the value gone when it next looks.
type Cached[T any] struct {
	rt       *Runtime
	group    *Group
	counters *Counters
	detail   string // of the eviction's event

	mu    sync.Mutex
	value *T // nil once evicted or released
}

// Cache takes a reference to a group, on behalf of a cache.
func Cache[T any](r *Runtime, g *Group, value *T, counters *Counters, detail string) *Cached[T] {
	g.Acquire()
	c := &Cached[T]{rt: r, group: g, counters: counters, detail: detail, value: value}
	r.cached.Store(c, nil)
	return c
}

// Value returns the value, or nil if it is gone.
func (c *Cached[T]) Value() *T {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.value
}

// Acquire is Value, with a reference to the group unless the value is gone.
func (c *Cached[T]) Acquire() *T {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.value != nil {
		c.group.Acquire()
	}
	return c.value
}

// Release gives up the cache's reference, if it still has it.
func (c *Cached[T]) Release() { c.drop(false) }

// Evict is Release, and is counted and reported.
func (c *Cached[T]) Evict() { c.evict(false) }

// evictable is a Cached of any type.
type evictable interface{ evict(onlyIfIdle bool) }

func (c *Cached[T]) evict(onlyIfIdle bool) {
	if c.drop(onlyIfIdle) {
		c.counters.Add(Evictions)
		c.rt.Observer.Mark(event.Eviction, c.counters.Name(), c.detail)
	}
}

func (c *Cached[T]) drop(onlyIfIdle bool) (dropped bool) {
	c.mu.Lock()
	if dropped = c.value != nil && (!onlyIfIdle || c.group.refs.Load() == 1); dropped {
		c.value = nil
	}
	c.mu.Unlock()
	if dropped {
		c.rt.cached.Delete(c)
		c.group.Release()
	}
	return dropped
}
