package graph

import (
	"cmp"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
)

const (
	// nearby is how many tasks apart two may be and still be merged freely.
	nearby = 24
	// searchLimit bounds the search for a cycle, which keeps merging linear in
	// the size of the graph. Past it, two tasks stay apart.
	searchLimit = 256
)

// merger is the state of the pass merge.
type merger struct {
	*planner
	reached     int // the order of the task in hand; later ones are untouched
	lastReducer map[*buffer]*task
}

// merge joins each task with those that produce what it reads, wherever their
// points correspond one to one, and with a reduction of the same input. This
// is what gives a matmul its epilogue, and makes one kernel of a norm.
func merge(p *planner) error {
	if p.opts.Unfused {
		return nil
	}
	m := &merger{planner: p, lastReducer: make(map[*buffer]*task)}
	for i, t := range p.tasks {
		m.reached = i
		for mergeable(t) && m.mergeOnce(t) {
			t = t.current()
		}
		if t.Kind == kernel.Reduce {
			for _, b := range t.reads {
				m.lastReducer[b] = t
			}
		}
	}
	p.tasks = slices.DeleteFunc(p.tasks, func(t *task) bool { return t.into != nil })
	return nil
}

func mergeable(t *task) bool {
	return t.pause == nil && (t.Kind == kernel.Map || t.Kind == kernel.Reduce || t.Kind == kernel.MatMul) && t.writes[0].base == nil
}

// mergeOnce merges t into one other task, if it can.
func (m *merger) mergeOnce(t *task) bool {
	if t.Kind == kernel.MatMul && t.order == m.reached {
		return false // it has no epilogue yet, and only an epilogue can take in an earlier task
	}
	reads := slices.DeleteFunc(slices.Clone(t.reads), func(b *buffer) bool { return b.producer == nil })
	slices.SortStableFunc(reads, func(a, b *buffer) int { return cmp.Compare(b.producer.order, a.producer.order) })
	for _, b := range reads {
		if m.join(b.producer, t, b) {
			return true
		}
	}
	if t.Kind == kernel.Reduce {
		for _, b := range t.reads {
			if sibling := m.lastReducer[b]; sibling != nil && sibling.current() != t && m.join(sibling.current(), t, b) {
				return true
			}
		}
	}
	return false
}

// join merges second into first, lined up on their accesses to a buffer that
// second reads, and reports whether it did.
func (m *merger) join(first, second *task, shared *buffer) bool {
	siblings := shared.producer != first
	if !mergeable(first) || second.Kind == kernel.MatMul && first.Kind != kernel.Map ||
		first.Kind == kernel.MatMul && second.Kind != kernel.Map ||
		slices.ContainsFunc(second.recalls, func(b *buffer) bool { return b == shared || b.producer == first }) {
		return false
	}
	a, b, ok := align(&first.Kernel, &second.Kernel, shared.id)
	if !ok || !m.mayJoin(first, second, siblings) {
		return false
	}
	joined, ok := concatenate(a, b)
	if !ok {
		return false
	}
	joined.Stores = slices.DeleteFunc(joined.Stores, func(s kernel.Store) bool {
		return !m.buffers[s.Operand].usedBeyond(first, second)
	})
	merged := &task{Kernel: joined}
	normalize(&merged.Kernel)
	m.findOperands(merged)
	if !m.fits(merged) {
		return false
	}

	for _, b := range second.writes {
		b.producer = first
	}
	first.Kernel, first.reads, first.writes = merged.Kernel, merged.reads, merged.writes
	first.recalls, first.sites = append(first.recalls, second.recalls...), joinedSites(first, second)
	if first.Kind == second.Kind && second.order < first.order || second.Kind == kernel.MatMul {
		first.order = second.order
	}
	*second = task{into: first, order: second.order}
	return true
}

// usedBeyond reports whether anything but two tasks needs b.
func (b *buffer) usedBeyond(first, second *task) bool {
	return b.kept() || slices.ContainsFunc(b.readers, func(t *task) bool {
		return t.current() != first && t.current() != second
	})
}

// mayJoin reports whether two tasks can run as one without a cycle, and without
// holding memory for long.
func (m *merger) mayJoin(first, second *task, siblings bool) bool {
	far := max(second.order-first.order, first.order-second.order) > nearby
	if siblings {
		after, ok := m.downstream(second, nil)
		if far || !ok || after[first] {
			return false
		}
	}
	after, ok := m.downstream(first, second)
	if !ok {
		return false
	}
	for _, b := range second.reads {
		if b.producer == nil || b.producer == first {
			continue
		}
		if after[b.producer] || far && b.bytes() > tinyBytes {
			return false
		}
	}
	// Distant tasks merge only if nothing between them reads first's results, as
	// with a gradient and the optimizer's update.
	return !far || len(after) == 0
}

// downstream returns the tasks reached so far that depend on t other than
// through skip. It fails if there are too many.
func (m *merger) downstream(t, skip *task) (map[*task]bool, bool) {
	found := make(map[*task]bool)
	budget := searchLimit
	for queue := []*task{t}; len(queue) > 0; queue = queue[1:] {
		for _, b := range queue[0].writes {
			for _, reader := range b.readers {
				if budget--; budget < 0 {
					return nil, false
				}
				if r := reader.current(); r != t && r != skip && r.order <= m.reached && !found[r] {
					found[r] = true
					queue = append(queue, r)
				}
			}
		}
	}
	return found, true
}

// concatenate returns one kernel that does the work of a, then of b, which has
// the same dimensions. It fails unless b reads a's results at the points that
// make them, and not in a matmul's prologue.
func concatenate(a, b kernel.Kernel) (kernel.Kernel, bool) {
	var table valueTable
	index := make([]int, len(a.Values))
	for i, v := range a.Values {
		index[i] = table.add(renumbered(v, index))
	}
	var stores []kernel.Store
	for _, s := range a.Stores {
		stores = append(stores, renumberedStore(s, index))
	}

	index = make([]int, len(b.Values))
	fromA := make([]bool, len(b.Values))
	for i, v := range b.Values {
		at := slices.IndexFunc(stores, func(s kernel.Store) bool { return v.Reads(s.Operand) })
		fromA[i] = at != none || slices.ContainsFunc(v.Inputs(), func(in int) bool { return fromA[in] })
		switch {
		case v.Op == ir.MatMul && fromA[i], at != none && !loadsElement(&v, stores[at].Access):
			return a, false
		case at != none:
			index[i] = stores[at].Value
		default:
			index[i] = table.add(renumbered(v, index))
		}
	}
	for _, s := range b.Stores {
		stores = append(stores, renumberedStore(s, index))
	}
	if a.Kind == kernel.Map {
		a = b
	}
	a.Values, a.Stores = table.values, stores
	return a, true
}

// fits reports whether the device can run t.
func (p *planner) fits(t *task) bool {
	target := p.opts.Target
	return t.operands() <= target.MaxOperands && t.Size() <= target.MaxValues &&
		(!t.SeveralPasses() || t.Inner && t.Extent(kernel.K) <= target.MaxRow)
}
