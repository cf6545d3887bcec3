package engine

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"

	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/tensor"
)

// FindNaN makes a call fail with a [*NaNError], and change no variable, if it
// would return a NaN or put a new one in a variable. So does reading a NaN in an
// eager function. A NaN that is masked on the way, and an infinity, are no error.
//
// Calls take more time and memory, and their results do not change. Setting the
// environment variable REPRISE_FIND_NAN to 1 does the same.
func FindNaN() Option { return func(o *options) { o.findNaN = true } }

func findNaNByDefault() (bool, error) {
	switch text := os.Getenv("REPRISE_FIND_NAN"); strings.ToLower(strings.TrimSpace(text)) {
	case "1", "true", "on":
		return true, nil
	case "", "0", "false", "off":
		return false, nil
	default:
		return false, fmt.Errorf("REPRISE_FIND_NAN is %q; set it to 1 or 0", text)
	}
}

// NaNError is from a call that [FindNaN] stopped. Of the NaNs that would have
// left the call, it is about the one that arose first, in program order.
type NaNError struct {
	// Op made the NaN or, if it has a Source, was the first to use that.
	Op Op

	// Source says what the NaN came in with, such as "the input X", "a
	// variable float32[64]" or "a constant". It is empty if an op made it.
	Source string

	// Variable is the source, if that is one. nn.Variables finds its name.
	Variable *tensor.Variable

	input int // the source's position among the input's tensors, from 1
}

func (e *NaNError) Error() string {
	switch {
	case e.Source == "" && e.Op == Op{}:
		return "the call made a NaN, and another changed its variables before the cause was found"
	case e.Source == "":
		return e.Op.String() + " made a NaN"
	case e.Op == Op{}:
		return "a NaN came in with " + e.Source
	}
	return fmt.Sprintf("%v: a NaN came in with %s", e.Op, e.Source)
}

func newNaNError(o *exec.NaNError) error {
	e := &NaNError{Op: opAt(o.Site), Variable: (*tensor.Variable)(o.Variable), input: o.Input}
	switch {
	case o.Variable != nil:
		e.Source = fmt.Sprint("a ", e.Variable)
	case o.Input > 0:
		e.Source = "the input"
	case o.Constant:
		e.Source = "a constant"
	}
	return e
}

// namingInput returns a call's error, with the input's field if that held a NaN.
func namingInput(err error, in reflect.Value) error {
	if e, ok := errors.AsType[*NaNError](err); ok && e.input > 0 {
		for _, field := range describe(in) {
			if field.Shape == nil {
				continue
			}
			if e.input--; e.input == 0 {
				e.Source = strings.TrimSpace("the input " + field.Path)
				break
			}
		}
	}
	return err
}
