package trace

import (
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/exec"
)

// evaluateFree computes nodes that belong to no function: on the CPU, unless
// some of their data is on a GPU.
//
// What lies between is fused, and not kept. But a tensor that is computed for a
// second time is kept, or else a loop that reads only x.Sum() would start from
// the beginning in each round.
func evaluateFree(roots []*ir.Node) ([]*exec.Blob, error) {
	if len(roots) == 0 {
		return nil, nil
	}
	g := &ir.Graph{Results: slices.Clone(roots)}
	var operands []exec.Operand
	stored := make(map[*ir.Node]bool)
	nodes := ir.Reach(roots, func(n *ir.Node) []*ir.Node {
		b := valueOf(n)
		if b == nil {
			return n.Operands()
		}
		g.Params, operands, stored[n] = append(g.Params, n), append(operands, exec.Operand{Blob: b}), true
		return nil
	})
	largest := cacheBytes // a broadcast may be far larger than memory, and yet be summed
	for _, n := range g.Params {
		largest += n.Bytes()
	}
	ir.Reach(roots, func(n *ir.Node) []*ir.Node {
		switch m := memoOf(n); {
		case stored[n]:
		case m == nil || !m.computed.Load() || n.In == nil || n.Bytes() > largest || slices.Contains(roots, n):
			return n.Operands()
		default:
			g.Results = append(g.Results, n)
		}
		return nil
	})

	values, err := exec.RunFree(g, operands)
	if err != nil {
		return nil, located(err)
	}
	for i, n := range g.Results[len(roots):] {
		remember(n, values[len(roots)+i])
	}
	for _, n := range nodes {
		if m := memoOf(n); m != nil {
			m.computed.Store(true)
		}
	}
	return values[:len(roots)], nil
}
