package graph

import (
	"cmp"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/plan"
)

// newPlanner copies what g computes.
func newPlanner(g *ir.Graph, opts plan.Options) *planner {
	p := &planner{opts: opts}
	params := g.ParamIndex()
	nodes := g.Nodes()
	copies := make(map[*ir.Node]*ir.Node, len(nodes))
	copyAll := func(nodes []*ir.Node) []*ir.Node {
		out := make([]*ir.Node, len(nodes))
		for i, n := range nodes {
			out[i] = copies[n]
		}
		return out
	}
	for i, n := range nodes {
		c := &ir.Node{Op: ir.Param, DType: n.DType, Shape: n.Shape, ID: i}
		if _, ok := params[n]; !ok {
			c.Become(n)
			c.In, c.Site = copyAll(n.Operands()), n.Site
		}
		copies[n] = c
		p.nodes = append(p.nodes, c)
	}
	p.Params, p.Results = copyAll(g.Params), copyAll(g.Results)
	for _, w := range g.Writes {
		p.Writes = append(p.Writes, ir.Write{Param: w.Param, Value: copies[w.Value]})
	}
	return p
}

// rewrite replaces each node, in order, with what rule returns for it. The
// rule sees operands that are already replaced, and may make new nodes, which
// take the old one's place in the order, and its site.
func (p *planner) rewrite(rule func(*ir.Node) *ir.Node) {
	old := p.nodes
	replaced := make([]*ir.Node, len(old))
	// IDs change as nodes are adopted, so the edges are noted first.
	var edges []int
	for _, n := range old {
		for _, in := range n.In {
			edges = append(edges, in.ID)
		}
	}
	for _, root := range p.Roots() {
		edges = append(edges, root.ID)
	}
	next := func() *ir.Node {
		n := replaced[edges[0]]
		edges = edges[1:]
		return n
	}

	p.nodes = make([]*ir.Node, 0, len(old))
	for i, n := range old {
		for j := range n.In {
			n.In[j] = next()
		}
		replaced[i] = p.adopt(rule(n), n.Site)
	}
	for i := range p.Results {
		p.Results[i] = next()
	}
	for i := range p.Writes {
		p.Writes[i].Value = next()
	}
}

// adopt appends root, and those of its operands that are new, to the order.
// Those that have no site get the one given.
func (p *planner) adopt(root *ir.Node, site *ir.Site) *ir.Node {
	ir.PostOrder(root, func(n *ir.Node) bool { return n.ID < len(p.nodes) && p.nodes[n.ID] == n }, func(n *ir.Node) {
		n.ID, n.Site = len(p.nodes), cmp.Or(n.Site, site)
		p.nodes = append(p.nodes, n)
	})
	return root
}

// has reports whether any node satisfies is.
func (p *planner) has(is func(*ir.Node) bool) bool { return slices.ContainsFunc(p.nodes, is) }
