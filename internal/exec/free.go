package exec

import (
	"context"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/backend/cpu"
	"github.com/reprise/reprise/backend/hostmem"
	"github.com/reprise/reprise/graph"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/plan"
)

// RunFree runs a graph whose operands are all blobs, for a caller that has no
// runtime: on the CPU, unless one of the operands is on a GPU.
func RunFree(g *ir.Graph, operands []Operand) ([]*Blob, error) {
	for _, o := range operands {
		if m := o.Blob.mem; m != nil && !m.rt.direct {
			return m.rt.RunOnce(context.Background(), "eager", g, false, operands, nil)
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
	p, err := graph.Build(g, plan.Options{Target: dev.Target(), Verify: verifying()})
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

// FoldOnHost returns a plan.Options.Fold that gives up when ctx is done.
func FoldOnHost(ctx context.Context) func(*ir.Graph) ([][]byte, error) {
	return func(g *ir.Graph) ([][]byte, error) { return runOnHost(ctx, g, nil) }
}
