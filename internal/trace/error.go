package trace

import (
	"errors"
	"fmt"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/exec"
)

// Error is a mistake in the use of an op.
type Error struct {
	Position string // the file and line of the call, outside Reprise; it may be empty
	Op       string // such as "MatMul [64 784] × [256 10]"
	Err      error  // the cause
}

func (e *Error) Error() string {
	if e.Position == "" {
		return fmt.Sprintf("%s: %v", e.Op, e.Err)
	}
	return fmt.Sprintf("%s: %s: %v", e.Position, e.Op, e.Err)
}

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }

// Errorf returns an *Error at the line of the user's program that is running.
func Errorf(op, format string, args ...any) error {
	return &Error{Position: ir.Here(op, "").Position(), Op: op, Err: fmt.Errorf(format, args...)}
}

// Failf panics with the error that Errorf returns.
func Failf(op, format string, args ...any) { panic(Errorf(op, format, args...)) }

// Blame returns err as an *Error of an op, unless it is nil or is one already.
func Blame(op string, err error) error {
	if _, known := errors.AsType[*Error](err); err == nil || known {
		return err
	}
	return Errorf(op, "%w", err)
}

// Must panics with an *Error if err is not nil.
func Must(op string, err error) {
	if known, ok := errors.AsType[*Error](Blame(op, err)); ok {
		panic(known)
	}
}

// Recover turns a panic with an *Error into that error, when it is deferred.
// Any other panic goes on.
func Recover(err *error) {
	switch r := recover().(type) {
	case nil:
	case *Error:
		*err = r
	default:
		panic(r)
	}
}

// located turns a failed index check into an *Error at the line of its op.
func located(err error) error {
	if bad, ok := errors.AsType[*exec.IndexError](err); ok {
		return &Error{Position: bad.Site.Position(), Op: bad.Site.Op, Err: bad.Err}
	}
	return err
}
