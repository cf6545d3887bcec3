package graph

import (
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
)

// none is an index that refers to nothing.
const none = -1

// buffer is a value in memory, written once. Which buffers share memory is
// decided last.
type buffer struct {
	id       int
	dtype    ir.DType
	len      int
	producer *task   // nil for a parameter
	readers  []*task // a superset of them, until the tasks are scheduled

	param  int // the plan's parameter that it is
	result int // the plan's result that it is
	write  int // the parameter whose new value it is

	// base is what the buffer holds before its producer updates part of it.
	base *buffer

	site *ir.Site // of the op whose value it is, if known
}

func (b *buffer) bytes() int { return b.len * b.dtype.Size() }

// kept reports whether the buffer outlives the run.
func (b *buffer) kept() bool { return b.result != none || b.write != none }

func (p *planner) newBuffer(dt ir.DType, length int) *buffer {
	b := &buffer{id: len(p.buffers), dtype: dt, len: length, param: none, result: none, write: none}
	p.buffers = append(p.buffers, b)
	return b
}

// task is a kernel under construction. Until it is placed it has no Operands,
// and its accesses name buffers by their ids.
type task struct {
	kernel.Kernel
	pause   *pause    // or nil; if it has one, its kernel is empty
	order   int       // where the program put it
	late    bool      // it is a postponed write
	reads   []*buffer // with the base of what it updates
	writes  []*buffer
	recalls []*buffer  // what it reads through a Recall or a Fence, whose producers it must not merge with
	into    *task      // the task that it was merged into
	sites   []*ir.Site // the user's ops that it does
}

// current returns the task that now does t's work.
func (t *task) current() *task {
	for t.into != nil {
		if t.into.into != nil {
			t.into = t.into.into
		}
		t = t.into
	}
	return t
}

// tinyBytes is the size of a buffer that does not count towards memory.
const tinyBytes = 1024

// tiny reports whether running t early costs next to no memory.
func (t *task) tiny() bool {
	return t.pause == nil && len(t.recalls) == 0 && !slices.ContainsFunc(t.writes, func(b *buffer) bool { return b.bytes() > tinyBytes })
}

// eachOperand calls visit with the operand of each of t's loads and stores.
func (t *task) eachOperand(visit func(operand *int, write bool)) {
	for i := range t.Values {
		v := &t.Values[i]
		if v.Op == ir.Load {
			visit(&v.Operand, false)
		}
		for j := range v.Planes() {
			visit(&v.Planes()[j], false)
		}
	}
	for i := range t.Stores {
		visit(&t.Stores[i].Operand, true)
	}
	if t.Attention != nil {
		read, written := t.Attention.Views(t.Kind)
		for _, v := range read {
			visit(&v.Operand, false)
		}
		for _, v := range written {
			visit(&v.Operand, true)
		}
	}
	if t.pause != nil {
		for i := range t.pause.reads {
			visit(&t.pause.reads[i], false)
		}
		for i := range t.pause.writes {
			visit(&t.pause.writes[i], true)
		}
	}
}

// unshared returns a copy of t's kernel whose operands can be changed.
func (t *task) unshared() kernel.Kernel {
	k := t.Kernel
	k.Values, k.Stores = slices.Clone(k.Values), slices.Clone(k.Stores)
	if k.Attention != nil {
		k.Attention = new(*k.Attention)
	}
	return k
}

// findOperands sets t's reads and writes from its kernel.
func (p *planner) findOperands(t *task) {
	t.reads, t.writes = nil, nil
	t.eachOperand(func(id *int, write bool) {
		b := p.buffers[*id]
		if !write {
			t.reads = appendNew(t.reads, b)
			return
		}
		t.writes = appendNew(t.writes, b)
		if b.base != nil {
			t.reads = appendNew(t.reads, b.base)
		}
	})
}

// operands returns how many buffers t may have to bind.
func (t *task) operands() int {
	if len(t.writes) == 1 && t.writes[0].base != nil {
		return len(t.reads) // an update happens in its base
	}
	return len(t.reads) + len(t.writes)
}

// connect records t as the reader and producer of its buffers.
func (t *task) connect() {
	for _, b := range t.reads {
		b.readers = append(b.readers, t)
	}
	for _, b := range t.writes {
		b.producer = t
	}
}

// copyOf adds a task that copies b to a new buffer, which it returns.
func (p *planner) copyOf(b *buffer, order int) *buffer {
	c := p.newBuffer(b.dtype, b.len)
	t := &task{order: order}
	if c.site = b.site; b.site != nil {
		t.sites = []*ir.Site{b.site}
	}
	t.Dims = []kernel.Dim{{Size: b.len, Role: kernel.Row}}
	each := func(b *buffer) kernel.Access {
		return kernel.Access{Operand: b.id, Index: kernel.Affine{Strides: []int{1}}}
	}
	t.Values = []kernel.Value{{Op: ir.Load, DType: b.dtype, Access: each(b)}}
	t.Stores = []kernel.Store{{Access: each(c)}}
	normalize(&t.Kernel)
	p.findOperands(t)
	t.connect()
	p.tasks = append(p.tasks, t)
	return c
}

func appendNew[T comparable](list []T, x T) []T {
	if slices.Contains(list, x) {
		return list
	}
	return append(list, x)
}
