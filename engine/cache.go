package engine

import (
	"container/list"
	"encoding/binary"
	"sync"
	"sync/atomic"

	"github.com/reprise/reprise/internal/event"
	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/internal/tree"
)

// function is the part of a Func that does not depend on its types: its
// settings, and its cache of plans.
type function struct {
	engine   *Engine
	options  funcOptions
	counters exec.Counters
	lease    *exec.Lease // if results are borrowed

	mu        sync.Mutex
	plans     map[string]*list.Element // of *cachedPlan
	recent    list.List                // the last used first
	compiling map[string]chan struct{} // closed when that signature's compile ends

	// closedOver has the IDs of the variables that a trace has used without
	// being passed them. Passing one of those is a signature of its own.
	closedOver map[int]bool

	limits
}

// cachedPlan is the function, compiled for one signature.
type cachedPlan struct {
	key      string
	fields   []tree.Field
	cause    string // why it was compiled
	trace    *trace.Trace
	template any // a *Out, with the trace's tensors

	calls  atomic.Int64
	varies atomic.Bool // a later trace has differed
}

func newFunction(e *Engine, position string, opts []FuncOption) *function {
	f := &function{
		engine: e, options: defaultFuncOptions,
		plans: make(map[string]*list.Element), compiling: make(map[string]chan struct{}), closedOver: make(map[int]bool),
	}
	f.options.name, f.counters.Parent = position, &e.counters
	for _, opt := range opts {
		opt(&f.options)
	}
	f.counters.Function = f.options.name
	if f.options.borrow {
		f.lease = new(exec.Lease)
	}
	e.functions.Store(f, nil)
	return f
}

// retire frees the plans of a function that can no longer be called.
func (f *function) retire() {
	f.engine.functions.Delete(f)
	f.reset(false)
}

// key sets the call's key in the cache. The function is locked.
func (f *function) key(r request) {
	r.key = append(append(r.key[:0], r.signature.Key...), byte(r.training))
	for i, v := range r.signature.Variables {
		if f.closedOver[v.ID()] {
			r.key = binary.AppendUvarint(binary.AppendUvarint(r.key, uint64(i)), uint64(v.ID()))
		}
	}
}

// find returns a reference to the plan for a request, or nil. The function is locked.
func (f *function) find(r request) *cachedPlan {
	f.key(r)
	element := f.plans[string(r.key)]
	if element == nil {
		return nil
	}
	f.recent.MoveToFront(element)
	p := element.Value.(*cachedPlan)
	p.trace.Acquire()
	return p
}

// keep adds a reference to a new plan, and evicts others to make room.
func (f *function) keep(r request, p *cachedPlan) {
	f.mu.Lock()
	for _, id := range p.trace.ClosedOver() {
		f.closedOver[id] = true
	}
	f.key(r)
	var dropped []*cachedPlan
	if old := f.plans[string(r.key)]; old != nil {
		dropped = append(dropped, f.remove(old))
	}
	p.key = string(r.key)
	delete(f.paid, p.key)
	p.trace.Acquire()
	f.plans[p.key] = f.recent.PushFront(p)

	var bytes int64
	for _, element := range f.plans {
		bytes += element.Value.(*cachedPlan).trace.Bytes()
	}
	for len(f.plans) > f.options.maxPlans || len(f.plans) > 1 && bytes > f.options.maxBytes {
		old := f.evict(f.recent.Back())
		bytes, dropped = bytes-old.trace.Bytes(), append(dropped, old)
	}
	f.mu.Unlock()
	release(dropped)
}

// dropIdle evicts the plans that no call is using, when the device is out of memory.
func (e *Engine) dropIdle() {
	for f := range e.functions.Range {
		release(f.(*function).evictIdle())
	}
}

func (f *function) evictIdle() (dropped []*cachedPlan) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for key, element := range f.plans {
		if !element.Value.(*cachedPlan).trace.Shared() {
			dropped = append(dropped, f.evict(element))
			f.credit(key)
		}
	}
	return dropped
}

// evict is remove, for a plan that could have been used again.
func (f *function) evict(element *list.Element) *cachedPlan {
	p := f.remove(element)
	f.counters.Add(exec.Evictions)
	f.engine.rt.Observer.Mark(event.Eviction, f.options.name, summary(p.fields))
	return p
}

func (f *function) remove(element *list.Element) *cachedPlan {
	p := f.recent.Remove(element).(*cachedPlan)
	delete(f.plans, p.key)
	return p
}

// release frees plans, or leaves that to the calls that are still using them.
func release(plans []*cachedPlan) {
	for _, p := range plans {
		p.trace.Release()
	}
}

// reset drops every plan. If afresh, the limits start again, and the arena
// shrinks to what the next plan needs.
func (f *function) reset(afresh bool) {
	f.mu.Lock()
	var dropped []*cachedPlan
	for f.recent.Len() > 0 {
		dropped = append(dropped, f.remove(f.recent.Back()))
	}
	if afresh {
		f.engine.compiled.Add(int64(-f.compiled))
		f.limits = limits{}
	}
	f.mu.Unlock()
	release(dropped)
	if afresh {
		f.engine.rt.Trim()
	}
}

func (f *function) describePlans() []PlanInfo {
	var plans []*cachedPlan
	f.mu.Lock()
	for element := f.recent.Front(); element != nil; element = element.Next() {
		plans = append(plans, element.Value.(*cachedPlan))
	}
	f.mu.Unlock() // Planned waits for a compile, which may need the lock to make room

	var infos []PlanInfo
	for _, p := range plans {
		info := PlanInfo{Signature: summary(p.fields), Cause: p.cause, Bytes: p.trace.Bytes()}
		if built := p.trace.Planned(); built != nil {
			info.Kernels, info.Arena, info.LargestLive = len(built.Steps), int64(built.ArenaBytes()), int64(built.Live)
		}
		infos = append(infos, info)
	}
	return infos
}
