// Package graph plans a recorded graph: it simplifies it, fuses it into
// kernels, orders them and places their temporaries in memory. It knows no
// device and does no I/O.
//
// The table of passes in build.go is the whole pipeline. Fusion takes three of
// them: materialize chooses the nodes that get memory; lower makes a kernel for
// each, with the other nodes inlined into its loads (a matmul's prologue); and
// merge joins a kernel to those that read its results (a matmul's epilogue).
//
// Programs have no need of it; the engine calls it. Nothing here or beneath it
// is promised to stay as it is.
package graph

import (
	"fmt"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/plan"
)

// planner is the state that the passes share: a graph on its way to being a
// plan. It owns its nodes.
type planner struct {
	ir.Graph
	opts  plan.Options
	nodes []*ir.Node // in program order; nodes[i].ID is i

	stored  []bool    // by ID: the nodes that get memory, and a kernel to fill it
	buffers []*buffer // by buffer.id
	tasks   []*task   // in the order that they run, once scheduled

	plan plan.Plan
}

// passes is the whole pipeline. Each has a file of its name.
var passes = []struct {
	name string
	run  func(*planner) error
}{
	// From nodes to nodes.
	{"sequence", sequence},
	{"convolve", convolve},
	{"recognize", recognize},
	{"simplify", simplify},
	{"expand", expand},
	{"round", round},
	{"guard", guard},
	{"widen", widen},
	{"fold", fold},
	{"simplify", simplify},
	{"cse", cse},
	{"deadcode", deadcode},

	// From nodes to kernels.
	{"materialize", materialize},
	{"lower", lower},
	{"merge", merge},

	// From kernels to a plan.
	{"commit", commit},
	{"schedule", schedule},
	{"place", place},
	{"postpone", postpone},
	{"budget", budget},
	{"share", share},
}

// Build plans g, and leaves it unchanged.
func Build(g *ir.Graph, opts plan.Options) (*plan.Plan, error) {
	p := newPlanner(g, opts)
	for _, pass := range passes {
		if err := pass.run(p); err != nil {
			return nil, err
		}
		if !opts.Verify {
			continue
		}
		if err := p.verify(); err != nil {
			return nil, fmt.Errorf("after the pass %s: %w", pass.name, err)
		}
	}
	built := p.plan // a copy, so that the plan does not keep the planner alive
	return &built, nil
}

func (p *planner) verify() error {
	if p.stored == nil { // the nodes are still changing
		return p.Verify()
	}
	return p.plan.Verify(p.opts.Target)
}
