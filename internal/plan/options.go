package plan

import "github.com/reprise/reprise/internal/ir"

// Options says how to plan a graph.
type Options struct {
	Target Target

	// Unfused gives each op a kernel of its own; only views are folded in.
	Unfused bool

	// Generic is copied to the plan.
	Generic bool

	// Fold evaluates a graph that has no parameters. If it is nil, constants
	// are not folded.
	Fold func(*ir.Graph) ([][]byte, error)

	// Verify checks the graph after each pass, and the plan at the end.
	Verify bool
}
