package graph

import (
	"slices"

	"github.com/reprise/reprise/graph/kernel"
)

// overwrite is an in-place write, which puts a new buffer in the memory of an old
// one: an update in its base's, or a parameter's new value in the parameter's. The
// new buffer's producer must then run after the old one's other readers.
type overwrite struct {
	old, new *buffer
	write    *buffer // if old is a parameter that new replaces whole: its final value
}

// overwrites returns the in-place writes, after adding copies instead of any that
// no order of tasks could make safe.
func (p *planner) overwrites() []overwrite {
	var list []overwrite
	// An update may overwrite its base if that is a temporary, or the parameter
	// that this chain of updates is written to in the end.
	taken := make(map[*buffer]bool)
	becomes := make(map[*buffer]int) // the parameter that a chain of updates ends as
	for _, t := range slices.Backward(slices.Clone(p.tasks)) {
		b := t.writes[0]
		if b.base == nil {
			continue
		}
		param, ok := becomes[b]
		if !ok {
			param = b.write
		}
		usable := !taken[b.base] && !b.base.kept() && (b.base.param == none || b.base.param == param)
		if o := (overwrite{old: b.base, new: b}); !usable || !o.safeWithin() {
			p.avoid(o)
		}
		taken[b.base], becomes[b.base] = true, param
		list = append(list, overwrite{old: b.base, new: b})
	}
	for i := 0; i < len(p.buffers); i++ { //nolint:intrange // avoid adds buffers
		b := p.buffers[i]
		if b.write == none {
			continue
		}
		first := b
		for first.base != nil {
			first = first.base
		}
		// The graph's parameters are the first buffers.
		switch o := (overwrite{old: p.buffers[b.write], new: first, write: b}); {
		case first == o.old:
		case o.safeWithin():
			list = append(list, o)
		default:
			p.avoid(o)
		}
	}
	return list
}

// safeWithin reports whether the new buffer's producer reads the old one only
// at the elements that it is about to replace.
func (o overwrite) safeWithin() bool {
	t := o.new.producer
	if !slices.Contains(t.reads, o.old) {
		return true
	}
	if t.Attention != nil {
		return false
	}
	store := t.Stores[slices.IndexFunc(t.Stores, func(s kernel.Store) bool { return s.Operand == o.new.id })]
	inStep := t.Kind == kernel.Map || t.Kind == kernel.MatMul || t.Kind == kernel.Reduce && !t.SeveralPasses()
	return !slices.ContainsFunc(t.Values, func(v kernel.Value) bool {
		return v.Reads(o.old.id) && (!inStep || !loadsElement(&v, store.Access))
	})
}

// avoid adds a copy that makes an overwrite needless.
func (p *planner) avoid(o overwrite) {
	if o.write != nil {
		p.copyOf(o.write, o.write.producer.order).write = o.write.write
		o.write.write = none
		return
	}
	t := o.new.producer
	o.new.base = p.copyOf(o.old, t.order)
	p.findOperands(t)
}
