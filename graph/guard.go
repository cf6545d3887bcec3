package graph

import (
	"math"

	"github.com/reprise/reprise/internal/ir"
	"github.com/reprise/reprise/internal/plan"
)

// guard turns each Check into a result that the caller reads, and makes every
// write conditional on the checks, so that a run with a bad index changes
// nothing.
//
// A parameter that is updated in part, like a cache, is not rewritten whole:
// the condition goes on the update. An index computed from such an update
// cannot guard it, and is only reported.
func guard(p *program) error {
	if !p.has(func(n *ir.Node) bool { return n.Op == ir.Check }) {
		return nil
	}
	// Equal checks are made once, and those of unused values not at all.
	if err := cse(p); err != nil {
		return err
	}
	if err := deadcode(p); err != nil {
		return err
	}
	updates, partial := p.partialUpdates()
	late := make([]bool, len(p.nodes))
	ok := ir.NewConst(ir.Bool, nil, 1)
	for _, n := range p.nodes {
		late[n.ID] = updates[n]
		for _, in := range n.In {
			late[n.ID] = late[n.ID] || late[in.ID]
		}
		if n.Op != ir.Check {
			continue
		}
		since := ir.NextID()
		worst, inRange := check(n.In[0], n.Ints[0])
		ir.Stamp(worst, since, n.Site)
		site, _ := n.Ref.(*ir.Site)
		p.Results = append(p.Results, worst)
		p.plan.Checks = append(p.plan.Checks, plan.Check{Limit: n.Ints[0], Site: site})
		if !late[n.ID] {
			ok = ir.Apply(ir.And, ok, inRange)
		}
	}

	for update := range updates {
		update.In[2] = guardedUpdate(update, ok)
	}
	for i, w := range p.Writes {
		if !partial[i] {
			p.Writes[i].Value = ir.Apply(ir.Where, ok.Broadcast(w.Value.Shape), w.Value, p.Params[w.Param])
			p.Writes[i].Value.Site = w.Value.Site
		}
	}
	p.reorder()
	p.rewrite(func(n *ir.Node) *ir.Node {
		if n.Op == ir.Check {
			return n.In[0]
		}
		return n
	})
	return nil
}

// partialUpdates returns the nodes of each chain of updates that leads from a
// parameter to its own new value, and which of the writes are of that kind.
func (p *program) partialUpdates() (updates map[*ir.Node]bool, partial []bool) {
	updates, partial = make(map[*ir.Node]bool), make([]bool, len(p.Writes))
	for i, w := range p.Writes {
		var chain []*ir.Node
		n := w.Value
		for ; isUpdate(n); n = n.In[0] {
			chain = append(chain, n)
		}
		if partial[i] = n == p.Params[w.Param]; partial[i] {
			for _, update := range chain {
				updates[update] = true
			}
		}
	}
	return updates, partial
}

func isUpdate(n *ir.Node) bool { return n.Op == ir.UpdateSlice || n.Op == ir.ScatterAdd }

// check returns an index that is out of range if any is, and whether none is.
func check(index *ir.Node, limit int) (worst, inRange *ir.Node) {
	flat := index.Reshape(index.Len())
	lo := flat.Reduce(ir.ReduceMin, 0).Reshape().Cast(ir.Int64)
	hi := flat.Reduce(ir.ReduceMax, 0).Reshape().Cast(ir.Int64)
	negative := ir.Apply(ir.Less, lo, lo.Like(0))
	return ir.Apply(ir.Where, negative, lo, hi),
		ir.Apply(ir.And, ir.Apply(ir.Not, negative), ir.Apply(ir.Less, hi, hi.Like(float64(limit))))
}

// guardedUpdate returns the update's operand if ok, and otherwise one that
// changes nothing.
func guardedUpdate(update, ok *ir.Node) *ir.Node {
	x, u, axis := update.In[0], update.In[2], update.Ints[0]
	harmless := u.Like(math.Copysign(0, -1))
	if update.Op == ir.UpdateSlice {
		harmless = x.SliceAt(axis, update.In[1], u.Shape[axis])
	}
	return ir.Apply(ir.Where, ok.Broadcast(u.Shape), u, harmless)
}

// reorder restores dependency order after operands were changed by hand,
// moving as little as it can.
func (p *program) reorder() {
	old := append(p.nodes, p.Roots()...) //nolint:gocritic // p.nodes is rebuilt
	p.nodes = make([]*ir.Node, 0, len(old))
	for _, n := range old {
		p.adopt(n, nil)
	}
}
