package graph

import (
	"container/list"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
)

const (
	// maxRepeats is how many times over a budget may multiply a plan's kernels.
	maxRepeats = 8
	// To choose a temporary to drop, a simulation takes at most minEffort steps, or
	// a task's share of totalEffort if that is more. So it is linear in the program.
	minEffort, totalEffort = 512, 1 << 23
)

// simulation does greedy rematerialisation. It runs through the tasks with a
// limited memory, evicts temporaries when that is full, and recomputes them when
// they are next read. All that it had to run becomes the tasks of a new planner.
//
// Tokens are never dropped. So no Send is repeated, which one rank could not do by
// itself, and a collective's result comes back by another Receive.
type simulation struct {
	from, to *planner
	target   int
	now      int // the index of the task in hand

	values   []simulated // by the id of a buffer in from
	resident list.List   // of *buffer: the temporaries in memory
	bytes    int         // their size
	touched  []*buffer   // while running the task in hand
	costs    []float64   // by the order of a task in from

	effort   int   // that is left for the choice in hand
	searches int   // by recomputeCost, so far
	visited  []int // by order: the last search that reached each task
}

// simulated is the state of one of the original buffers.
type simulated struct {
	copy *buffer // where it is in the new tasks, or nil if it is not in memory
	uses []int   // the tasks that have yet to read it
	held int     // by tasks that are about to read it

	entry *list.Element // among the resident
}

// withRecomputation returns p with repeated tasks that keep its live set within target.
func withRecomputation(p *planner, target int) (*planner, bool) {
	s := &simulation{
		from: p, to: &planner{opts: p.opts, plan: p.plan}, target: target,
		values: make([]simulated, len(p.buffers)), costs: make([]float64, len(p.tasks)), visited: make([]int, len(p.tasks)),
	}
	for _, b := range p.buffers {
		if b.param != none {
			s.values[b.id].copy = s.to.newBuffer(b.dtype, b.len)
			s.values[b.id].copy.param = b.param
		}
	}
	for i, t := range p.tasks {
		s.costs[i] = t.cost()
		for _, b := range t.reads {
			s.values[b.id].uses = append(s.values[b.id].uses, i)
		}
	}
	for i, t := range p.tasks {
		if s.now = i; !s.run(t, true) {
			return nil, false
		}
		for _, b := range t.reads {
			s.values[b.id].uses = s.values[b.id].uses[1:]
		}
		for _, b := range s.touched {
			if v := s.values[b.id]; len(v.uses) == 0 && v.copy != nil && b.param == none && !b.kept() && !b.isToken() {
				s.drop(b)
			}
		}
		s.touched = s.touched[:0]
	}
	return s.to, true
}

// run emits t, after whatever recomputes its operands. Only its first run
// writes results and parameters.
func (s *simulation) run(t *task, first bool) bool {
	for _, b := range t.reads {
		s.values[b.id].held++
	}
	for _, b := range t.reads {
		if s.values[b.id].copy == nil && !s.run(s.repeat(b), false) {
			return false
		}
	}
	need := 0
	for _, b := range t.writes {
		if !first || !b.kept() {
			need += b.bytes()
		}
	}
	for s.bytes+need > s.target {
		victim := s.victim()
		if victim == nil {
			return false
		}
		s.drop(victim)
	}
	s.emit(t, first)
	s.touched = append(append(s.touched, t.reads...), t.writes...)
	for _, b := range t.reads {
		s.values[b.id].held--
	}
	return len(s.to.tasks) <= maxRepeats*len(s.from.tasks)
}

// repeat returns b's producer without the stores that are not wanted again.
func (s *simulation) repeat(b *buffer) *task {
	return s.from.narrowed(b.producer, func(stored *buffer) bool {
		v := s.values[stored.id]
		return stored == b || v.copy == nil && (len(v.uses) > 0 || v.held > 0)
	})
}

func (s *simulation) emit(t *task, first bool) {
	c := &task{Kernel: t.unshared(), pause: t.pause.clone(), order: len(s.to.tasks), late: t.late, sites: t.sites}
	written := make(map[*buffer]*buffer)
	for _, b := range t.writes {
		written[b] = s.to.newBuffer(b.dtype, b.len)
		written[b].site = b.site
		if b.base != nil {
			written[b].base = s.values[b.base.id].copy
		}
		if first {
			written[b].result, written[b].write = b.result, b.write
		}
	}
	c.eachOperand(func(id *int, write bool) {
		if write {
			*id = written[s.from.buffers[*id]].id
		} else {
			*id = s.values[*id].copy.id
		}
	})
	for _, b := range t.writes {
		if s.values[b.id].copy != nil {
			continue
		}
		if s.values[b.id].copy = written[b]; !b.kept() && !b.isToken() {
			s.values[b.id].entry, s.bytes = s.resident.PushBack(b), s.bytes+b.bytes()
		}
	}
	s.to.findOperands(c)
	c.connect()
	s.to.tasks = append(s.to.tasks, c)
}

func (s *simulation) drop(b *buffer) {
	s.values[b.id].copy = nil
	s.resident.Remove(s.values[b.id].entry)
	s.bytes -= b.bytes()
}

// victim returns the temporary to drop: the one that frees the most bytes for
// the longest time, for the work of getting it back. If there are too many to
// weigh them all, it goes on round-robin from where it last stopped.
func (s *simulation) victim() *buffer {
	var best *buffer
	var bestScore float64
	s.effort = max(minEffort, totalEffort/len(s.from.tasks))
	for range s.resident.Len() {
		if s.effort--; s.effort < 0 && best != nil {
			break
		}
		next := s.resident.Front()
		s.resident.MoveToBack(next)
		b := next.Value.(*buffer)
		v := &s.values[b.id]
		if v.held > 0 {
			continue
		}
		idle := len(s.from.tasks)
		if len(v.uses) > 0 {
			idle = v.uses[0] - s.now + 1
		}
		gain := float64(b.bytes()) * float64(idle)
		if gain/s.costs[b.producer.order] <= bestScore {
			continue // recomputing it costs at least its own task
		}
		if score := gain / s.recomputeCost(b, gain/bestScore); score > bestScore {
			best, bestScore = b, score
		}
	}
	return best
}

// recomputeCost returns the work of withRecomputation b, and the dropped values on either
// side of it, which would then be recomputed together with it. It stops counting
// once that is more than enough.
func (s *simulation) recomputeCost(b *buffer, enough float64) float64 {
	work := 0.0
	s.searches++
	count := 0
	// visit reports whether t is new to this search, and then adds its work.
	visit := func(t *task) bool {
		if s.visited[t.order] == s.searches || count == searchLimit || work > enough {
			return false
		}
		s.visited[t.order], count, work = s.searches, count+1, work+s.costs[t.order]
		return true
	}
	var back, forward func(*buffer)
	back = func(b *buffer) {
		if t := b.producer; visit(t) {
			for _, in := range t.reads {
				if s.values[in.id].copy == nil {
					back(in)
				}
			}
		}
	}
	forward = func(b *buffer) {
		for _, t := range b.readers[:min(len(b.readers), searchLimit)] {
			for _, out := range t.writes {
				// A value has been computed if its producer is before the task in hand.
				v := s.values[out.id]
				if t.order < s.now && v.copy == nil && len(v.uses) > 0 && visit(t) {
					forward(out)
				}
			}
		}
	}
	back(b)
	forward(b)
	s.effort -= count
	return work
}

// narrowed returns t with only some of its stores, unless that would change
// what kind of kernel it is.
func (p *planner) narrowed(t *task, wanted func(*buffer) bool) *task {
	c := &task{Kernel: t.unshared(), sites: t.sites}
	c.Stores = slices.DeleteFunc(c.Stores, func(s kernel.Store) bool { return !wanted(p.buffers[s.Operand]) })
	if len(c.Stores) == len(t.Stores) {
		return t
	}
	normalize(&c.Kernel)
	anchored := slices.ContainsFunc(c.Values, func(v kernel.Value) bool { return v.Op == ir.MatMul || v.Op.Class() == ir.Reduction })
	if t.Kind != kernel.Map && !anchored {
		return t
	}
	p.findOperands(c)
	return c
}

// cost estimates t's time, in that of one elementwise addition.
func (t *task) cost() float64 {
	const multiplyAdd = 0.125 // in a GEMM, which keeps its operands in registers
	work := 0.0
	for _, b := range slices.Concat(t.reads, t.writes) {
		work += float64(b.len)
	}
	if a := t.Attention; a != nil {
		scores := float64(a.Batch*a.Heads*a.Queries) * float64(a.KeysInSight(1))
		return work + scores*(float64(a.Width+a.ValueWidth)*multiplyAdd+float64(ir.Exp.Cost()))
	}
	points := float64(t.Extent(kernel.Batch) * t.Extent(kernel.Row) * t.Extent(kernel.Col))
	k := float64(t.Extent(kernel.K))
	if t.Kind == kernel.MatMul {
		work, k = work+points*k*multiplyAdd, 1
	}
	for _, v := range t.Values {
		work += points * k * float64(v.Op.Cost()) / 4 // fused, so from the cache
	}
	return work
}
