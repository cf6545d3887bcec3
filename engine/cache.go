package engine

import (
	"container/list"
	"encoding/binary"
	"reflect"
	"sync"
	"sync/atomic"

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
	plans     map[string]*list.Element // of *cacheEntry
	recent    list.List                // the last used first
	compiling map[string]chan struct{} // closed when that signature's compile ends

	// closedOver has the IDs of the variables that a trace has used without
	// being passed them. Passing one of those is a signature of its own.
	closedOver map[int]bool

	// collective says that a trace has had collectives. No compile limit then applies,
	// since one rank may reach it before the others, and all must run in one mode.
	collective bool

	limits
}

// cachedPlan is the function, compiled for one signature.
type cachedPlan struct {
	cause    string // why it was compiled
	trace    *trace.Trace
	template reflect.Value // the function's result, with the trace's tensors

	calls  atomic.Int64
	varies atomic.Bool // a later trace has differed
}

// cacheEntry is a signature's place in the cache. The runtime takes its plan away
// if memory is short.
type cacheEntry struct {
	*exec.Cached[cachedPlan]
	key    string
	fields []tree.Field
}

func (e *cacheEntry) bytes() int64 {
	if p := e.Value(); p != nil {
		return p.trace.Bytes()
	}
	return 0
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
	return f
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
	if element := f.plans[string(r.key)]; element != nil {
		if p := element.Value.(*cacheEntry).Acquire(); p != nil {
			f.recent.MoveToFront(element)
			return p
		}
	}
	f.forgetEvicted()
	return nil
}

// forgetEvicted removes the entries whose plans went for lack of memory. Those may
// be compiled again, whatever is left of the limits. The function is locked.
func (f *function) forgetEvicted() {
	for key, element := range f.plans {
		if element.Value.(*cacheEntry).Value() == nil {
			f.remove(element)
			f.credit(key)
		}
	}
}

// keep adds a reference to a new plan, and evicts others to make room. Plans are
// freed with the function unlocked, since that waits for the device.
func (f *function) keep(r request, p *cachedPlan, fields []tree.Field) {
	f.mu.Lock()
	f.forgetEvicted()
	f.collective = f.collective || p.trace.HasCollectives()
	for _, id := range p.trace.ClosedOver() {
		f.closedOver[id] = true
	}
	f.key(r)
	key := string(r.key)
	if old := f.plans[key]; old != nil {
		defer f.remove(old).Release()
	}
	delete(f.paid, key)
	f.plans[key] = f.recent.PushFront(&cacheEntry{exec.Cache(f.engine.rt, p.trace.Group, p, &f.counters, summary(fields)), key, fields})

	var bytes int64
	for _, element := range f.plans {
		bytes += element.Value.(*cacheEntry).bytes()
	}
	var evicted []*cacheEntry
	for len(f.plans) > f.options.maxPlans || len(f.plans) > 1 && bytes > f.options.maxBytes {
		old := f.remove(f.recent.Back())
		bytes, evicted = bytes-old.bytes(), append(evicted, old)
	}
	f.mu.Unlock()
	for _, old := range evicted {
		old.Evict()
	}
}

func (f *function) remove(element *list.Element) *cacheEntry {
	entry := f.recent.Remove(element).(*cacheEntry)
	delete(f.plans, entry.key)
	return entry
}

// reset drops every plan. If afresh, the limits start again, and the arena
// shrinks to what the next plan needs.
func (f *function) reset(afresh bool) {
	f.mu.Lock()
	var dropped []*cacheEntry
	for f.recent.Len() > 0 {
		dropped = append(dropped, f.remove(f.recent.Back()))
	}
	if afresh {
		f.engine.compiled.Add(int64(-f.compiled))
		f.limits = limits{}
	}
	f.mu.Unlock()
	for _, entry := range dropped {
		entry.Release()
	}
	if afresh {
		f.engine.rt.Trim()
	}
}

func (f *function) describePlans() []PlanInfo {
	var entries []*cacheEntry
	f.mu.Lock()
	for element := f.recent.Front(); element != nil; element = element.Next() {
		entries = append(entries, element.Value.(*cacheEntry))
	}
	f.mu.Unlock() // Planned waits for a compile

	var infos []PlanInfo
	for _, entry := range entries {
		p := entry.Value()
		if p == nil {
			continue
		}
		info := PlanInfo{Signature: summary(entry.fields), Cause: p.cause, Bytes: p.trace.Bytes()}
		if built := p.trace.Planned(); built != nil {
			info.Kernels, info.Arena, info.LargestLive = len(built.Steps), int64(built.ArenaBytes()), int64(built.Live)
		}
		infos = append(infos, info)
	}
	return infos
}
