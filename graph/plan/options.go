package plan

import (
	"fmt"

	"github.com/reprise/reprise/graph/ir"
)

// Options says how to plan a graph.
type Options struct {
	Target Target

	// Unfused gives each op a kernel of its own; only views are folded in.
	Unfused bool

	// Generic is copied to the plan.
	Generic bool

	// Budget, if above 0, is the most bytes that the arena may take. Values are
	// dropped and computed again as needed to meet it.
	Budget int

	// Commit asks for a pause of that kind: the plan ends a call that has collectives.
	Commit bool

	// Fold evaluates a graph that has no parameters. If it is nil, constants
	// are not folded.
	Fold func(*ir.Graph) ([][]byte, error)

	// Verify checks the graph after each pass, and the plan at the end.
	Verify bool
}

// BudgetError says that no plan was found within a budget.
type BudgetError struct {
	Budget int64 // what was asked for, in bytes
	Least  int64 // the smallest budget that can be met
}

func (e *BudgetError) Error() string {
	return fmt.Sprintf("a memory budget of %d bytes cannot be met; the smallest that can is %d, so raise it or use a smaller batch", e.Budget, e.Least)
}
