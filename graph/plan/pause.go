package plan

import "github.com/reprise/reprise/graph/ir"

// Pause is work for the host between two steps, in a plan that exchanges values
// with other ranks. Every earlier step has finished by then, and no later one has begun.
type Pause struct {
	Before     int // the next step, or the number of steps
	Kind       PauseKind
	Collective int // in Plan.Collectives, of a Send or a Receive

	// Operands is what a Send reads: the collective's operand, and its condition if it
	// has one. Of a Receive it is the result, which that writes.
	Operands []Place
}

// PauseKind says what the host does in a Pause.
type PauseKind uint8

const (
	// Send hands a collective's operand to the host, and does not wait for the other ranks.
	Send PauseKind = iota

	// Receive waits for a collective's result. Under a budget there may be several for one.
	Receive

	// Commit is where the ranks agree that none of them has failed. It follows every
	// Send and the results of the Checks, and no parameter is written before it.
	Commit
)

// Collective is an exchange among the ranks.
type Collective struct {
	ir.Exchange
	DType ir.DType
	Shape ir.Shape // of the operand
	Site  *ir.Site // nil if it is unknown
}
