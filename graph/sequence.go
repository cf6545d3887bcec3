package graph

import (
	"slices"

	"github.com/reprise/reprise/graph/ir"
)

// sequence fixes the order of the collectives, and moves each as early in the
// program as it can go, so that it travels while the device computes.
//
// Every rank must arrive at the same order, though its batch and its device may
// differ. So this pass comes first, and looks at no size: the order is the
// program's, except that a gather of weights is prefetched, from where the gather
// before it is used. Later passes neither merge nor drop a collective.
func sequence(p *planner) error {
	if !p.has((*ir.Node).IsCollective) {
		return nil
	}
	// ready is the last node that does real work for each: the rest can be moved up to it.
	ready := make([]int, len(p.nodes))
	after := make(map[int][]*ir.Node) // the collectives that follow each node
	last, lastGather := none, none
	for _, n := range p.nodes {
		at := none
		for _, in := range n.In {
			at = max(at, ready[in.ID])
		}
		switch {
		case n.IsCollective() && !n.Exchange().Kind.Sums():
			switch {
			case p.opts.Unfused: // where an eager plan begins and ends may differ between ranks
				at = n.ID
			case at == none:
				at = lastGather
			default:
				at = max(at, last)
			}
			after[at] = append(after[at], n)
			last, lastGather, at = max(last, at), n.ID, n.ID
		case n.IsCollective():
			at = max(at, last)
			last, after[at] = at, append(after[at], n)
		case !movable(n):
			at = n.ID
		}
		ready[n.ID] = at
	}

	order := slices.Clone(after[none])
	for i, n := range p.nodes {
		order = append(append(order, n), after[i]...)
	}
	p.nodes = make([]*ir.Node, 0, len(p.nodes))
	for _, n := range order {
		p.adopt(n, nil)
	}
	for _, n := range p.nodes {
		if n.IsCollective() {
			n.SetSerial(n.ID)
		}
	}
	return nil
}

// movable reports whether computing n early takes next to no memory of its own.
func movable(n *ir.Node) bool {
	class := n.Op.Class()
	return inlinable(n) || class == ir.Leaf || class == ir.Marker || class == ir.Reduction && len(n.ReducedAxes()) == len(n.Shape)
}
