package run

import (
	"maps"
	"slices"

	"github.com/reprise/reprise/onnx/internal/ops"
)

// A pattern describes the nodes that compute a value. It calls accept for each way in which it fits, until that returns true.
type pattern func(m match, value string, accept func(match) bool) bool

// match is what a pattern has found so far. It is copied, and never changed.
type match struct {
	producers map[string]*ops.Node
	values    map[string]string // by their names in the pattern
	nodes     []*ops.Node       // the last one to run comes first
}

// operand fits any value, but the same one wherever its name is repeated.
func operand(name string) pattern {
	return shared(name, func(m match, _ string, accept func(match) bool) bool { return accept(m) })
}

// shared fits what p does, but the same value wherever its name is repeated.
func shared(name string, p pattern) pattern {
	return func(m match, value string, accept func(match) bool) bool {
		if bound, ok := m.values[name]; ok || value == "" {
			return ok && bound == value && accept(m)
		}
		m.values = maps.Clone(m.values)
		m.values[name] = value
		return p(m, value, accept)
	}
}

// either fits what any of some patterns does, and prefers the earlier.
func either(choices ...pattern) pattern {
	return func(m match, value string, accept func(match) bool) bool {
		return slices.ContainsFunc(choices, func(p pattern) bool { return p(m, value, accept) })
	}
}

// op fits the result of an op of the default domain. The inputs of Add and Mul may be in either order.
func op(name string, inputs ...pattern) pattern {
	if name == "Add" || name == "Mul" {
		return either(orderedOp(name, inputs), orderedOp(name, []pattern{inputs[1], inputs[0]}))
	}
	return orderedOp(name, inputs)
}

func orderedOp(name string, inputs []pattern) pattern {
	const numpyBroadcasting = 7 // the opset that brought it
	return func(m match, value string, accept func(match) bool) bool {
		n := m.producers[value]
		if n == nil || n.Op != name || n.Domain != "" || n.Opset < numpyBroadcasting || len(n.Outputs) != 1 || len(n.Inputs) != len(inputs) {
			return false
		}
		if !slices.Contains(m.nodes, n) {
			m.nodes = append(slices.Clip(m.nodes), n)
		}
		return matchEach(m, inputs, n.Inputs, accept)
	}
}

func matchEach(m match, patterns []pattern, values []string, accept func(match) bool) bool {
	if len(patterns) == 0 {
		return accept(m)
	}
	return patterns[0](m, values[0], func(m match) bool { return matchEach(m, patterns[1:], values[1:], accept) })
}

// private reports whether only the matched nodes use each other's results, but for the last one's.
func (m match) private(useCounts map[string]int) bool {
	inside := make(map[string]int)
	for _, n := range m.nodes {
		for _, name := range n.Inputs {
			inside[name]++
		}
	}
	return !slices.ContainsFunc(m.nodes[1:], func(n *ops.Node) bool { return inside[n.Outputs[0]] != useCounts[n.Outputs[0]] })
}

// inputs returns the values that the matched nodes take from other nodes.
func (m match) inputs() (names []string) {
	for _, n := range m.nodes {
		for _, name := range n.Inputs {
			if !slices.Contains(m.nodes, m.producers[name]) && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}
