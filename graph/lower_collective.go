package graph

import (
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/plan"
)

// pause is what a task does instead of a kernel, if the host does it. Besides its
// operands it reads and writes tokens: empty buffers, which only order tasks.
type pause struct {
	kind          plan.PauseKind
	collective    int
	reads, writes []int // the ids of buffers
}

func (p *pause) clone() *pause {
	if p == nil {
		return nil
	}
	return &pause{p.kind, p.collective, slices.Clone(p.reads), slices.Clone(p.writes)}
}

func (t *task) pausesTo(kind plan.PauseKind) bool { return t.pause != nil && t.pause.kind == kind }

func (p *planner) newToken() *buffer { return p.newBuffer(ir.Bool, 0) }

func (b *buffer) isToken() bool { return b.len == 0 && b.param == none }

// listCollectives describes the collectives in the plan, and gives each the token of its Send.
func (l *lowering) listCollectives() {
	for _, n := range l.nodes {
		if n.IsCollective() {
			l.bufferOf(n) // the other ranks need it to happen, even if this one has no use for it
			l.sent = append(l.sent, l.newToken())
			l.plan.Collectives = append(l.plan.Collectives, plan.Collective{Exchange: n.Exchange(), DType: n.DType, Shape: n.In[0].Shape, Site: n.Site})
		}
	}
}

// collective adds the Send and the Receive of n, the last collective that is not
// yet lowered. Each Send reads the token of the one before, which keeps their order.
func (l *lowering) collective(n *ir.Node) {
	i := len(l.sent) - 1
	send := &builder{task: &task{pause: &pause{kind: plan.Send, collective: i, writes: []int{l.sent[i].id}}}, lowering: l}
	for _, in := range n.In {
		send.pause.reads = append(send.pause.reads, l.bufferOf(send.inMemory(in)).id)
	}
	if i > 0 {
		send.pause.reads = append(send.pause.reads, l.sent[i-1].id)
	}
	receive := &task{pause: &pause{kind: plan.Receive, collective: i, reads: []int{l.sent[i].id}, writes: []int{l.bufferOf(n).id}}}
	for _, t := range []*task{send.task, receive} {
		l.findOperands(t)
		l.add(t, n)
	}
	l.sent = l.sent[:i]
}
