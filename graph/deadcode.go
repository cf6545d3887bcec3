package graph

import (
	"slices"

	"github.com/reprise/reprise/graph/ir"
)

// deadcode drops the nodes that no result or write needs. Parameters stay, and so
// do collectives, since another rank may need what this one has simplified away.
func deadcode(p *planner) error {
	live := make([]bool, len(p.nodes))
	for _, n := range append(p.Roots(), p.Params...) {
		live[n.ID] = true
	}
	for _, n := range slices.Backward(p.nodes) {
		if live[n.ID] = live[n.ID] || n.IsCollective(); live[n.ID] {
			for _, in := range n.In {
				live[in.ID] = true
			}
		}
	}
	p.nodes = slices.DeleteFunc(p.nodes, func(n *ir.Node) bool { return !live[n.ID] })
	for i, n := range p.nodes {
		n.ID = i
	}
	return nil
}
