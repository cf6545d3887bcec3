package onnx

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/reprise/reprise/onnx/internal/run"
)

// UnsupportedError lists all that keeps a model from loading. It matches [errors.ErrUnsupported].
type UnsupportedError struct{ Problems []Problem }

// Problem is an op, an attribute or a type that is not supported.
type Problem struct {
	Subject string   // an op, or "input", "output" or "initializer"
	Reason  string   // such as `attribute "mode" is not supported`
	Names   []string // of the nodes or values that have it
}

func unsupported(problems []run.Problem) *UnsupportedError {
	e := new(UnsupportedError)
	for _, p := range problems {
		e.Problems = append(e.Problems, Problem(p))
	}
	return e
}

// String returns the problem on one line, with the first place that has it.
func (p Problem) String() string {
	quoted := strconv.Quote(p.Subject) // it comes from the file, and could drive a terminal
	text := quoted[1:len(quoted)-1] + ": " + p.Reason
	switch len(p.Names) {
	case 0:
		return text
	case 1:
		return fmt.Sprintf("%s (%q)", text, p.Names[0])
	}
	return fmt.Sprintf("%s (%q and %d more)", text, p.Names[0], len(p.Names)-1)
}

func (e *UnsupportedError) Error() string {
	lines := []string{"the model is not supported:"}
	for _, p := range e.Problems {
		lines = append(lines, p.String())
	}
	return strings.Join(lines, "\n  ")
}

// Unwrap returns [errors.ErrUnsupported].
func (*UnsupportedError) Unwrap() error { return errors.ErrUnsupported }
