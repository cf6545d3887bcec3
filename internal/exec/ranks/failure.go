package ranks

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/reprise/reprise/backend"
)

// Failure is the error of another rank.
type Failure struct {
	Rank  int
	Text  string
	Cause int // in causes
}

// causes are the errors that errors.Is finds on every rank, if it does on one.
var causes = []error{nil, context.Canceled, context.DeadlineExceeded, backend.ErrOutOfMemory}

func failureOf(rank int, err error) *Failure {
	if f, ok := errors.AsType[*Failure](err); ok {
		return f
	}
	cause := slices.IndexFunc(causes, func(cause error) bool { return errors.Is(err, cause) })
	return &Failure{rank, err.Error(), max(cause, 0)}
}

func (f *Failure) Error() string { return fmt.Sprintf("on rank %d: %s", f.Rank, f.Text) }

// Unwrap returns a cancellation or a lack of memory, and otherwise nil.
func (f *Failure) Unwrap() error { return causes[f.Cause] }
