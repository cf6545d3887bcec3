package graph

import (
	"math"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/plan"
)

// guard turns each Check into a result that the caller reads, and makes every
// write conditional on the checks, so that a run with a bad index changes
// nothing.
//
// A parameter that is updated in part, like a cache, is not rewritten whole:
// the condition goes on the update. If an index is computed from that update,
// it cannot wait for the check, so it is made and then undone.
func guard(p *planner) error {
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
	var indices []*ir.Node
	ok := ir.NewConst(ir.Bool, nil, 1)
	for _, n := range p.nodes {
		if n.Op != ir.Check {
			continue
		}
		since := ir.NextID()
		worst, inRange := check(n.In[0], n.Limit())
		ir.Stamp(worst, since, n.Site)
		p.Results = append(p.Results, worst)
		p.plan.Checks = append(p.plan.Checks, plan.Check{Limit: n.Limit(), Site: n.CheckSite()})
		indices, ok = append(indices, n.In[0]), ir.Apply(ir.And, ok, inRange)
	}
	checked := make([]bool, len(p.nodes))
	for _, n := range ir.Reach(indices, (*ir.Node).Operands) {
		checked[n.ID] = true
	}

	for i, w := range p.Writes {
		updates, partial := updatesOf(w.Value, p.Params[w.Param])
		switch {
		case partial && !slices.ContainsFunc(updates, func(n *ir.Node) bool { return checked[n.ID] }):
			for _, update := range updates {
				guardUpdate(update, ok)
			}
		case partial && !slices.ContainsFunc(updates, func(n *ir.Node) bool { return n.Op == ir.ScatterAdd }):
			p.Writes[i].Value = undoneUnless(ok, updates)
		default: // a sum of floats cannot be undone exactly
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

// updatesOf returns the chain of updates that ends in value, the last first, and
// whether it starts from param.
func updatesOf(value, param *ir.Node) (updates []*ir.Node, partial bool) {
	for ; isUpdate(value) && value.Op != ir.ScatterLast; value = value.In[0] { // which has no harmless update
		updates = append(updates, value)
	}
	return updates, value == param
}

func isUpdate(n *ir.Node) bool { return n.Op == ir.UpdateSlice || isScatter(n) }

func isScatter(n *ir.Node) bool { return n.Op == ir.ScatterAdd || n.Op == ir.ScatterLast }

// check returns an index that is out of range if any is, and whether none is.
func check(index *ir.Node, limit int) (worst, inRange *ir.Node) {
	flat := index.Reshape(index.Len())
	if flat.DType == ir.Uint64 { // one that would wrap around is reported as the greatest Int64
		flat = ir.Apply(ir.Min, flat, ir.NewConst(ir.Uint64, flat.Shape, math.MaxInt64))
	}
	lo := flat.Reduce(ir.ReduceMin, 0).Reshape().Cast(ir.Int64)
	hi := flat.Reduce(ir.ReduceMax, 0).Reshape().Cast(ir.Int64)
	negative := ir.Apply(ir.Less, lo, lo.Like(0))
	return ir.Apply(ir.Where, negative, lo, hi),
		ir.Apply(ir.And, ir.Apply(ir.Not, negative), ir.Apply(ir.Less, hi, hi.Like(float64(limit))))
}

// guardUpdate makes an update change nothing unless ok.
func guardUpdate(update, ok *ir.Node) {
	u := update.In[2]
	ok, harmless := ok.Broadcast(u.Shape), u.Like(math.Copysign(0, -1))
	if update.Op == ir.UpdateSlice {
		if !update.HasStart() { // bad indices may collide, and an element that is being written cannot be read
			update.In[1] = ir.Apply(ir.Where, ok, update.In[1], ir.Coordinate(u.Shape, update.Axis()))
		}
		harmless = update.Replaced(update.In[0])
	}
	update.In[2] = ir.Apply(ir.Where, ok, u, harmless)
}

// undoneUnless returns the end of a chain of UpdateSlices, with what each one
// replaced put back unless ok.
func undoneUnless(ok *ir.Node, updates []*ir.Node) *ir.Node {
	value := updates[0]
	for _, update := range updates {
		since := ir.NextID()
		axis, start, shape := update.Axis(), update.In[1], update.In[2].Shape
		replaced := update.Replaced(update.In[0]).Mark(ir.Fence) // copied out before it is overwritten
		value = value.UpdateSlice(axis, start, ir.Apply(ir.Where, ok.Broadcast(shape), update.Replaced(value), replaced))
		ir.Stamp(value, since, update.Site)
	}
	return value
}

// reorder restores dependency order after operands were changed by hand,
// moving as little as it can.
func (p *planner) reorder() {
	old := append(p.nodes, p.Roots()...) //nolint:gocritic // p.nodes is rebuilt
	p.nodes = make([]*ir.Node, 0, len(old))
	for _, n := range old {
		p.adopt(n, nil)
	}
}
