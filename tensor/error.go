package tensor

import (
	"fmt"

	"github.com/reprise/reprise/internal/trace"
)

// Error is what a wrong op panics with.
type Error struct {
	Position string // the file and line of the call, outside Reprise, and any name from Scope.Named; it may be empty
	Op       string // its name and the shapes of its operands, such as "MatMul [64 784] × [256 10]"
	Err      error  // the cause
}

func init() { trace.DeclareError[Error]() }

func (e *Error) Error() string {
	if e.Position == "" {
		return fmt.Sprintf("%s: %v", e.Op, e.Err)
	}
	return fmt.Sprintf("%s: %s: %v", e.Position, e.Op, e.Err)
}

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }

// Try returns fn's result, or the [*Error] that it panicked with.
func Try[Out any](fn func() Out) (out Out, err error) {
	defer trace.Recover(&err)
	return fn(), nil
}
