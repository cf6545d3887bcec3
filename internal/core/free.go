package core

import (
	"context"

	"github.com/reprise/reprise/backend/cpu"
	"github.com/reprise/reprise/graph"
	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/internal/hostmem"
	"github.com/reprise/reprise/internal/ir"
	"github.com/reprise/reprise/internal/plan"
)

// memoOf returns the elements of a node, if they are known for good.
func memoOf(n *ir.Node) *Blob {
	if n.Op == ir.Data {
		return n.Ref.(*Blob)
	}
	b, _ := n.Memo.Load().(*Blob)
	return b
}

// evaluateFree computes a node that belongs to no function: on the CPU, unless
// some of its data is on a GPU.
func evaluateFree(root *ir.Node) (*Blob, error) {
	g := &ir.Graph{Results: []*ir.Node{root}}
	var operands []Operand
	var gpu *Runtime
	ir.Reach(g.Results, func(n *ir.Node) []*ir.Node {
		b := memoOf(n)
		if b == nil {
			return n.Operands()
		}
		if b.mem != nil && !b.mem.rt.direct {
			gpu = b.mem.rt
		}
		g.Params, operands = append(g.Params, n), append(operands, Operand{Blob: b})
		return nil
	})
	if gpu != nil {
		results, err := gpu.runOnce(context.Background(), "eager", g, operands, nil)
		if err != nil {
			return nil, err
		}
		return results[0], nil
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
	return HostBlob(results[0]), nil
}

// runOnHost runs a graph without writes on the CPU, from and to Go memory.
func runOnHost(ctx context.Context, g *ir.Graph, params [][]byte) ([][]byte, error) {
	dev := cpu.Open(0)
	defer dev.Close()
	p, err := graph.Build(g, plan.Options{Target: dev.Target(), Verify: VerifyPlans})
	if err != nil {
		return nil, err
	}
	var in, out []device.Arg
	for _, data := range params {
		in = append(in, device.Arg{Host: data})
	}
	for _, c := range p.Constants {
		in = append(in, device.Arg{Host: c.Host()})
	}
	results := make([][]byte, len(p.Results))
	for i, bytes := range p.Results {
		if results[i], err = hostmem.Bytes(bytes); err != nil {
			return nil, err
		}
		out = append(out, device.Arg{Host: results[i]})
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
