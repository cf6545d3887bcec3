package run

import (
	"math"
	"slices"

	"github.com/reprise/reprise/onnx/internal/ops"
	"github.com/reprise/reprise/tensor"
)

// spelledOut is the attribute in which a recognised node keeps those that it replaced.
const spelledOut = "spelled out"

// recognize replaces each idiom in a graph with one node.
//
// Ranks, types and computed constants are not known at load. So the node keeps what it
// replaced as a subgraph, and runs that wherever our op turns out to mean something else.
func recognize(g *ops.Graph, _ *ops.Facts) {
	producers, useCounts := make(map[string]*ops.Node), make(map[string]int)
	for _, name := range g.Outputs {
		useCounts[name]++
	}
	for _, n := range g.Nodes {
		for _, name := range uses(n) {
			useCounts[name]++
		}
		for _, name := range n.Outputs {
			producers[name] = n
		}
	}
	for _, n := range g.Nodes {
		for _, i := range idioms {
			i.pattern(match{producers: producers, values: map[string]string{}}, n.Outputs[0], func(m match) bool {
				found := m.private(useCounts)
				if found {
					i.replace(m)
				}
				return found
			})
		}
	}
}

// replace turns the last node of a match into the idiom's. Nothing uses the others any more.
func (i idiom) replace(m match) {
	last, inputs := m.nodes[0], m.inputs()
	original := *last
	body := &ops.Graph{Nodes: append([]*ops.Node{&original}, m.nodes[1:]...), Outputs: last.Outputs}
	nodes, values := slices.Clone(body.Nodes), m.values
	*last = ops.Node{
		Name: last.Name, Domain: "reprise", Op: i.name, Facts: last.Facts, Inputs: inputs, Outputs: last.Outputs,
		Graphs: map[string]*ops.Graph{spelledOut: body},
		Row: &ops.Row{Name: i.name, Run: func(c *ops.Call) *tensor.Tensor {
			if y := i.run(instance{c, nodes, values}); y != nil {
				return y
			}
			return c.RunGraph(body)[0].Tensor
		}},
	}
}

// instance is an idiom's match, while its node runs.
type instance struct {
	call   *ops.Call
	nodes  []*ops.Node
	values map[string]string
}

// has reports whether the match has an operand, which may be optional.
func (in instance) has(name string) bool { return in.values[name] != "" }

// input returns a value of the graph, or nil if it is not a tensor that the node takes.
func (in instance) input(value string) *tensor.Tensor {
	if at := slices.Index(in.call.Inputs, value); at >= 0 {
		return in.call.Arg(at).Tensor
	}
	return nil
}

// floats returns an operand if it is float32 and has axes and elements, and otherwise nil.
// In narrower types the spelled-out steps round too much to be left out.
func (in instance) floats(name string) *tensor.Tensor {
	if t := in.input(in.values[name]); t != nil && t.DType() == tensor.Float32 && t.Rank() > 0 && t.Len() > 0 {
		return t
	}
	return nil
}

// number returns an operand if it is one known number that does not add axes to x, and otherwise NaN. One that is trained is not known.
func (in instance) number(name string, x *tensor.Tensor) float64 {
	t := in.input(in.values[name])
	if t == nil || !ops.Known(t) || t.Len() != 1 || t.Rank() > x.Rank() || t.DType() != x.DType() && name != "exponent" {
		return math.NaN()
	}
	return in.call.Read(t).Float64s()[0]
}

// numbersAre reports whether those of some operands that the match has are these numbers, once rounded to float32.
func (in instance) numbersAre(x *tensor.Tensor, wanted map[string]float64) bool {
	for name, want := range wanted {
		if in.has(name) && in.number(name, x) != float64(float32(want)) {
			return false
		}
	}
	return true
}

// every reports whether all of the match's nodes of some op pass a test.
func (in instance) every(op string, test func(*ops.Node) bool) bool {
	return !slices.ContainsFunc(in.nodes, func(n *ops.Node) bool { return n.Op == op && !test(n) })
}
