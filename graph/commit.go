package graph

import (
	"slices"

	"github.com/reprise/reprise/graph/plan"
)

// commit adds the pause at which the ranks agree to go on to their writes, if the
// options ask for one, and puts each Receive off until its value is needed.
func commit(p *planner) error {
	if !p.opts.Commit && p.plan.Collectives == nil {
		return nil
	}
	at := none
	if p.opts.Commit {
		at = p.addCommit()
	}
	end := p.endOfProgram()
	for _, t := range slices.Backward(p.tasks) {
		if !t.pausesTo(plan.Receive) {
			continue
		}
		needed := end
		for _, reader := range t.writes[0].readers {
			if reader = reader.current(); reader.writesParam() {
				needed = min(needed, max(reader.order, at))
			} else {
				needed = min(needed, reader.order)
			}
		}
		t.order = max(t.order, needed)
	}
	return nil
}

// addCommit adds the Commit, and returns its order. The pass schedule makes every
// write wait for it, so a value that it depends on goes to a temporary first.
func (p *planner) addCommit() int {
	c := &task{pause: &pause{kind: plan.Commit, writes: []int{p.newToken().id}}, order: p.endOfProgram()}
	lastSend := none
	for _, t := range p.tasks {
		if t.pausesTo(plan.Send) {
			c.pause.reads, lastSend = []int{t.writes[0].id}, t.order
		}
	}
	for _, b := range p.buffers {
		if b.result >= len(p.Results)-len(p.plan.Checks) {
			c.pause.reads = append(c.pause.reads, b.id)
		}
	}
	p.findOperands(c)

	before := c.ancestors()
	for _, b := range p.buffers { // those that copyOf adds are not visited
		first := b
		for first.base != nil && first.base.param == none {
			first = first.base
		}
		if b.write != none && before[first.producer] {
			p.postponeWrite(b)
		}
	}
	for _, t := range p.tasks {
		if t.order > lastSend && !t.late && t.writesParam() {
			c.order = min(c.order, t.order)
		}
	}
	c.connect()
	p.tasks = append(p.tasks, c)
	return c.order
}

// endOfProgram returns an order that is after every task's.
func (p *planner) endOfProgram() (order int) {
	for _, t := range p.tasks {
		order = max(order, t.order+1)
	}
	return order
}

func (t *task) writesParam() bool {
	return slices.ContainsFunc(t.writes, func(b *buffer) bool { return b.write != none })
}

// ancestors returns the tasks that t depends on.
func (t *task) ancestors() map[*task]bool {
	found := make(map[*task]bool)
	for queue := []*task{t}; len(queue) > 0; queue = queue[1:] {
		for _, b := range queue[0].reads {
			if b.producer != nil && !found[b.producer] {
				found[b.producer] = true
				queue = append(queue, b.producer)
			}
		}
	}
	return found
}
