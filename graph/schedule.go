package graph

import (
	"container/heap"
	"math"
	"slices"

	"github.com/reprise/reprise/graph/plan"
)

// schedule orders the tasks: as the program wrote them, as far as their
// operands and overwrites allow, except that tiny ones run as soon as they can.
// So the scalars of an optimizer are ready when the first gradient is, and a
// recomputation does not start before its gradient is due. Postponed writes
// come last, and no parameter is written before the ranks commit.
func schedule(p *planner) error {
	for {
		order, blocked := p.orderTasks(p.overwrites())
		if blocked == nil {
			p.tasks = order
			for i, t := range order {
				t.order = i
			}
			return nil
		}
		for _, o := range blocked {
			p.avoid(o)
		}
	}
}

// waiting is what a task waits for, and what waits for it.
type waiting struct {
	*task
	rank     int // lower runs first
	serial   int // breaks ties
	operands int // producers that have not run
	readers  int // tasks that have yet to read what it overwrites
	done     bool

	consumers, overwriters []*waiting
	overwrites             []overwrite
}

// orderTasks sorts tasks. If overwrites wait for each other, as when two
// parameters are swapped, it returns some to do without instead.
func (p *planner) orderTasks(overwrites []overwrite) (order []*task, blocked []overwrite) {
	all := make(map[*task]*waiting, len(p.tasks))
	for _, b := range p.buffers {
		b.readers = nil
	}
	for i, t := range p.tasks {
		t.connect()
		all[t] = &waiting{task: t, rank: t.order, serial: i}
		switch {
		case t.late:
			all[t].rank = math.MaxInt
		case t.tiny():
			all[t].rank = -1
		}
	}
	for _, t := range p.tasks {
		for _, b := range t.reads {
			if b.producer != nil {
				all[t].operands++
				all[b.producer].consumers = append(all[b.producer].consumers, all[t])
			}
		}
	}
	commit := slices.IndexFunc(p.tasks, func(t *task) bool { return t.pausesTo(plan.Commit) })
	for _, o := range overwrites {
		w := all[o.new.producer]
		if commit != none && o.old.param != none {
			w.operands++
			all[p.tasks[commit]].consumers = append(all[p.tasks[commit]].consumers, w)
		}
		w.overwrites = append(w.overwrites, o)
		for _, reader := range o.old.readers {
			if reader != w.task {
				w.readers++
				all[reader].overwriters = append(all[reader].overwriters, w)
			}
		}
	}

	// A task enters held once it has its operands, and ready once it waits for nothing.
	var ready, held queue
	offer := func(w *waiting) {
		if w.operands == 0 && w.readers == 0 {
			heap.Push(&ready, w)
		} else if w.operands == 0 {
			heap.Push(&held, w)
		}
	}
	for _, t := range p.tasks {
		offer(all[t])
	}
	for len(order) < len(p.tasks) {
		from := &ready
		if len(ready) == 0 {
			from = &held
		}
		w := heap.Pop(from).(*waiting)
		if w.done {
			continue
		}
		for _, o := range w.overwrites {
			if slices.ContainsFunc(o.old.readers, func(t *task) bool { return t != w.task && !all[t].done }) {
				blocked = append(blocked, o)
			}
		}
		w.done = true
		order = append(order, w.task)
		for _, next := range w.consumers {
			next.operands--
			offer(next)
		}
		for _, next := range w.overwriters {
			if next.readers--; next.readers == 0 {
				offer(next)
			}
		}
	}
	return order, blocked
}

// queue is a heap of tasks, by rank.
type queue []*waiting

func (q queue) Len() int      { return len(q) }
func (q queue) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q *queue) Push(w any)   { *q = append(*q, w.(*waiting)) }

func (q queue) Less(i, j int) bool {
	return q[i].rank < q[j].rank || q[i].rank == q[j].rank && q[i].serial < q[j].serial
}

func (q *queue) Pop() any {
	w := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return w
}
