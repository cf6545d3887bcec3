package ir

import (
	"fmt"
	"slices"
	"strings"
)

// Graph is a computation to plan: results and writes, from parameters.
type Graph struct {
	// Params are supplied when the graph runs. They may be nodes of any op:
	// what lies behind one is not part of the graph.
	Params  []*Node
	Results []*Node
	Writes  []Write
}

// Write gives a parameter a new value when the run ends.
type Write struct {
	Param int
	Value *Node
}

// Roots returns the results, then the values written.
func (g *Graph) Roots() []*Node {
	roots := slices.Clone(g.Results)
	for _, w := range g.Writes {
		roots = append(roots, w.Value)
	}
	return roots
}

// Nodes returns the parameters and the nodes that the graph computes, in order of ID.
func (g *Graph) Nodes() []*Node {
	params := g.ParamIndex()
	return Reach(append(g.Roots(), g.Params...), func(n *Node) []*Node {
		if _, ok := params[n]; ok {
			return nil
		}
		return n.Operands()
	})
}

// ParamIndex maps each parameter to its position.
func (g *Graph) ParamIndex() map[*Node]int {
	index := make(map[*Node]int, len(g.Params))
	for i, p := range g.Params {
		index[p] = i
	}
	return index
}

// String prints the graph, a node to a line.
func (g *Graph) String() string {
	var b strings.Builder
	params := g.ParamIndex()
	names := make(map[*Node]int)
	for i, n := range g.Nodes() {
		names[n] = i
		fmt.Fprintf(&b, "n%d %v%v = ", i, n.DType, n.Shape)
		if p, ok := params[n]; ok {
			fmt.Fprintf(&b, "Param %d\n", p)
			continue
		}
		b.WriteString(n.Op.String())
		for _, in := range n.Operands() {
			fmt.Fprintf(&b, " n%d", names[in])
		}
		if n.Op == Const || n.Value != 0 {
			b.WriteString(" " + n.DType.Format(n.Value))
		}
		if len(n.Ints) > 0 {
			fmt.Fprint(&b, " ", n.Ints)
		}
		b.WriteByte('\n')
	}
	for _, r := range g.Results {
		fmt.Fprintf(&b, "result n%d\n", names[r])
	}
	for _, w := range g.Writes {
		fmt.Fprintf(&b, "write %d n%d\n", w.Param, names[w.Value])
	}
	return b.String()
}
