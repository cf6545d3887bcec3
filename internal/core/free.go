package core

import (
	"context"
	"slices"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/backend/cpu"
	"github.com/reprise/reprise/backend/hostmem"
	"github.com/reprise/reprise/graph"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/plan"
)

// evaluateFree computes nodes that belong to no function: on the CPU, unless
// some of their data is on a GPU.
//
// What lies between is fused, and not kept. But a tensor that is computed for a
// second time is kept, or else a loop that reads only x.Sum() would start from
// the beginning in each round.
func evaluateFree(roots []*ir.Node) ([]*Blob, error) {
	if len(roots) == 0 {
		return nil, nil
	}
	g := &ir.Graph{Results: slices.Clone(roots)}
	var operands []Operand
	stored := make(map[*ir.Node]bool)
	nodes := ir.Reach(roots, func(n *ir.Node) []*ir.Node {
		b := valueOf(n)
		if b == nil {
			return n.Operands()
		}
		g.Params, operands, stored[n] = append(g.Params, n), append(operands, Operand{Blob: b}), true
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

	values, err := runFree(g, operands)
	if err != nil {
		return nil, err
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

func runFree(g *ir.Graph, operands []Operand) ([]*Blob, error) {
	for _, o := range operands {
		if m := o.Blob.mem; m != nil && !m.rt.direct {
			return m.rt.runOnce(context.Background(), "eager", g, operands, nil)
		}
	}
	params := make([][]byte, len(operands))
	for i, o := range operands {
		var err error
		if params[i], err = o.Blob.Bytes(); err != nil {
			return nil, err
		}
	}
	results, err := runOnHost(context.Background(), g, params)
	if err != nil {
		return nil, err
	}
	values := make([]*Blob, len(g.Results))
	for i := range values {
		values[i] = HostBlob(results[i])
	}
	return values, nil
}

// runOnHost runs a graph without writes on the CPU, from and to Go memory.
func runOnHost(ctx context.Context, g *ir.Graph, params [][]byte) ([][]byte, error) {
	dev := cpu.Open(0)
	defer dev.Close()
	p, err := graph.Build(g, plan.Options{Target: dev.Target(), Verify: VerifyPlans})
	if err != nil {
		return nil, err
	}
	var in, out []backend.Arg
	for _, data := range params {
		in = append(in, backend.Arg{Host: data})
	}
	for _, c := range p.Constants {
		in = append(in, backend.Arg{Host: c.Host()})
	}
	results := make([][]byte, len(p.Results))
	for i, bytes := range p.Results {
		if results[i], err = hostmem.Bytes(bytes); err != nil {
			return nil, err
		}
		out = append(out, backend.Arg{Host: results[i]})
	}
	program, err := dev.Load(p)
	if err != nil {
		return nil, err
	}
	defer program.Release()
	if err := program.Run(ctx, in, out); err != nil {
		return nil, err
	}
	return results, badIndex(p, out)
}
