package exec

import (
	"errors"
	"fmt"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/plan"
)

// Failures that a caller can tell apart.
var (
	ErrClosed   = errors.New("the engine is closed")
	ErrConflict = errors.New("a variable that this eager call read was changed before it finished; nothing was written, so call again")
	ErrSpoiled  = errors.New("a write failed part of the way, so the variables that it was writing must be stored again")
)

// IndexError is from a run in which an index was out of range. It changed no variable.
type IndexError struct {
	Site *ir.Site // of the op that was given the index
	Err  error
}

func (e *IndexError) Error() string { return fmt.Sprintf("%v: %v", e.Site, e.Err) }

// badIndex returns the error for the first of a run's checks that failed.
func badIndex(p *plan.Plan, results []backend.Arg) error {
	results = results[len(results)-len(p.Checks):]
	for i, check := range p.Checks {
		if index := ir.Int64.At(results[i].Host, 0); index < 0 || index >= ir.Scalar(check.Limit) {
			return &IndexError{check.Site, check.Site.OutOfRange(index, check.Limit)}
		}
	}
	return nil
}

// spoiledBy returns the ErrSpoiled of a write that failed, or nil. It is never an
// ErrOutOfMemory, which promises that nothing has changed.
func spoiledBy(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, backend.ErrOutOfMemory):
		return fmt.Errorf("%w: %s", ErrSpoiled, err.Error())
	}
	return fmt.Errorf("%w: %w", ErrSpoiled, err)
}
