package run

import (
	"fmt"
	"maps"
	"slices"

	"github.com/reprise/reprise/onnx/internal/ops"
)

// subgraphs returns a node's graphs, always in the same order.
func subgraphs(n *ops.Node) (graphs []*ops.Graph) {
	for _, name := range slices.Sorted(maps.Keys(n.Graphs)) {
		graphs = append(graphs, n.Graphs[name])
	}
	return graphs
}

// eachGraph visits g, and then the graphs inside it.
func eachGraph(g *ops.Graph, visit func(*ops.Graph)) {
	visit(g)
	for _, n := range g.Nodes {
		for _, inner := range subgraphs(n) {
			eachGraph(inner, visit)
		}
	}
}

// uses returns the values that a node needs: its inputs, and what its graphs capture.
func uses(n *ops.Node) []string {
	names := slices.Clone(n.Inputs)
	for _, g := range subgraphs(n) {
		names = append(names, g.Captures...)
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}

// sort puts each node after those that it needs, and otherwise keeps their order. It drops
// the nodes that no output needs, and finds what each graph captures.
func (p *Program) sort(g *ops.Graph) error {
	producers := make(map[string]*ops.Node)
	for _, n := range g.Nodes {
		for _, inner := range subgraphs(n) {
			if err := p.sort(inner); err != nil {
				return err
			}
		}
		for _, name := range n.Outputs {
			producers[name] = n
		}
	}
	needed := p.needed(g, producers)

	var sorted []*ops.Node
	placed := make(map[*ops.Node]bool) // false while its inputs are being placed
	var place func(n *ops.Node) error
	place = func(n *ops.Node) error {
		if done, begun := placed[n]; done || !needed[n] {
			return nil
		} else if begun {
			return fmt.Errorf("node %q depends on its own result", n.Name)
		}
		placed[n] = false
		for _, name := range uses(n) {
			if err := place(producers[name]); err != nil {
				return err
			}
		}
		placed[n], sorted = true, append(sorted, n)
		return nil
	}
	for _, n := range g.Nodes {
		if err := place(n); err != nil {
			return err
		}
	}
	g.Nodes = sorted
	return nil
}

// needed returns the nodes that g's outputs depend on, and sets its captures.
func (p *Program) needed(g *ops.Graph, producers map[string]*ops.Node) map[*ops.Node]bool {
	needed, seen := make(map[*ops.Node]bool), map[string]bool{"": true}
	for _, name := range g.Inputs {
		seen[name] = true
	}
	g.Captures = nil
	for pending := slices.Clone(g.Outputs); len(pending) > 0; pending = pending[1:] {
		name := pending[0]
		switch n := producers[name]; {
		case seen[name] || needed[n] || p.Facts.Initializers[name] != nil:
		case n == nil:
			seen[name], g.Captures = true, append(g.Captures, name)
		default:
			needed[n], pending = true, append(pending, uses(n)...)
		}
	}
	return needed
}

// dropIdentities makes what uses the result of an Identity use its input. The graph is sorted.
func dropIdentities(g *ops.Graph, same map[string]string) {
	rename := func(names []string) {
		for i, name := range names {
			if original, ok := same[name]; ok {
				names[i] = original
			}
		}
	}
	for _, n := range g.Nodes {
		rename(n.Inputs)
		for _, inner := range subgraphs(n) {
			dropIdentities(inner, same)
		}
		if isPlain(n, "Identity", 1, 0) && n.HasInput(0) {
			same[n.Outputs[0]] = n.Inputs[0]
		}
	}
	rename(g.Outputs)
}
