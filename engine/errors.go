package engine

import (
	"errors"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/graph/plan"
	"github.com/reprise/reprise/internal/exec"
)

// The failures that a caller can tell apart, with errors.Is. A kernel that the
// driver will not compile in any form gives [errors.ErrUnsupported].
var (
	// ErrOutOfMemory is from a call that did not fit on the device, even without
	// the plans that were idle. It changed nothing.
	ErrOutOfMemory = backend.ErrOutOfMemory
	// ErrDeviceLost means that the device or its driver failed. Every later use of
	// the engine, or of what is on its device, gives it too; the engine must be closed.
	ErrDeviceLost = backend.ErrLost
	// ErrSpoiled is from a call or a Store that failed while it was writing variables,
	// and then from any use of one of them, until that one is stored again.
	ErrSpoiled = exec.ErrSpoiled
	// ErrConflict is from an eager call that read a variable which another then wrote.
	ErrConflict = exec.ErrConflict
	// ErrClosed is from any use of an engine, or of what is on its device, after Close.
	ErrClosed = exec.ErrClosed
)

// BudgetError is from a function whose [MemoryBudget] cannot be met.
type BudgetError struct {
	Budget int64 // what was asked for, in bytes
	Least  int64 // the smallest budget that can be met
}

func (e *BudgetError) Error() string { return (*plan.BudgetError)(e).Error() }

// public gives an error of the planner or the runtime the type that users know.
func public(err error) error {
	if over, ok := errors.AsType[*plan.BudgetError](err); ok {
		return (*BudgetError)(over)
	}
	if nan, ok := errors.AsType[*exec.NaNError](err); ok {
		return newNaNError(nan)
	}
	return err
}
