package trace

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/reprise/reprise/internal/exec"
)

// errorFields is the fields of tensor.Error, the type of a mistake in the use of an op.
type errorFields = struct {
	Position, Op string
	Err          error
}

// These make a *tensor.Error, and find the one in an error's chain or return nil.
var (
	newError  func(errorFields) error
	findError func(error) error
)

// DeclareError says what type tensor.Error is. Package tensor declares that type
// itself, since go doc shows no fields of an alias, and calls this when it starts.
func DeclareError[E ~errorFields, P interface {
	*E
	error
}]() {
	newError = func(fields errorFields) error { return P(new(E(fields))) }
	findError = func(err error) error {
		if found, ok := errors.AsType[P](err); ok {
			return found
		}
		return nil
	}
}

// Errorf returns a *tensor.Error at the line of the user's program that is running.
func Errorf(op, format string, args ...any) error {
	return newError(errorFields{Position: here(), Op: op, Err: fmt.Errorf(format, args...)})
}

// Failf panics with the error that Errorf returns.
func Failf(op, format string, args ...any) { panic(Errorf(op, format, args...)) }

// Blame returns err as a *tensor.Error of an op, unless it is nil or is one already.
func Blame(op string, err error) error {
	if err == nil || findError(err) != nil {
		return err
	}
	return Errorf(op, "%w", err)
}

// Must panics with a *tensor.Error if err is not nil.
func Must(op string, err error) {
	if err != nil {
		panic(findError(Blame(op, err)))
	}
}

// Recover turns a panic with a *tensor.Error into that error, when it is deferred.
// Any other panic goes on.
func Recover(err *error) {
	r := recover()
	if e, ok := r.(error); ok && reflect.TypeOf(e) == reflect.TypeOf(findError(e)) {
		*err = e
	} else if r != nil {
		panic(r)
	}
}

// located turns a failed index check into a *tensor.Error at the line of its op.
func located(err error) error {
	if bad, ok := errors.AsType[*exec.IndexError](err); ok {
		return newError(errorFields{Position: bad.Site.Position(), Op: bad.Site.Op, Err: bad.Err})
	}
	return err
}
