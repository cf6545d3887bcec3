package trace

import (
	"bytes"
	"cmp"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/reprise/reprise/internal/exec"
)

// Load, Store and Call take no scope, so nothing in their arguments says that a
// running function made them. Yet in a function that is being traced they would
// happen once and never be replayed, and after a Set they would see the old
// value; while in another goroutine at the same moment they are fine. So the
// frames for which that matters are noted by their goroutine.
var (
	entered      sync.Map     // from a goroutine's name to its innermost such *frame
	enteredCount atomic.Int32 // spares the look-up when there are none
)

// nesting is a frame's place among those of its goroutine.
type nesting struct {
	goroutine string // empty unless the frame is noted
	outer     *frame // the noted frame that it runs inside, or nil
	misuse    error  // the first thing that a trace did which would happen only once
}

// goroutine returns the start of a stack trace, such as "goroutine 18 ".
func goroutine() string {
	var header [32]byte
	name, _, _ := bytes.Cut(header[:runtime.Stack(header[:], false)], []byte("["))
	return string(name)
}

// enclosing returns the innermost noted frame of this goroutine, or nil.
func enclosing() *frame {
	if enteredCount.Load() == 0 {
		return nil
	}
	value, _ := entered.Load(goroutine())
	f, _ := value.(*frame)
	return f
}

// enter notes f, unless it is noted.
func (f *frame) enter() {
	if f.goroutine == "" {
		f.goroutine = goroutine()
		outer, _ := entered.Swap(f.goroutine, f)
		f.outer, _ = outer.(*frame)
		enteredCount.Add(1)
	}
}

func (f *frame) leave() {
	if f.goroutine == "" {
		return
	}
	if f.outer != nil && f.outer.goroutine == f.goroutine {
		entered.Store(f.goroutine, f.outer)
	} else {
		entered.Delete(f.goroutine)
	}
	enteredCount.Add(-1)
	f.goroutine, f.outer = "", nil
}

// watch calls trace, which runs the user's code for f. It returns the first
// misuse meanwhile, whose error that code may have dropped.
func (f *frame) watch(trace func()) error {
	f.enter()
	defer f.leave()
	trace()
	return f.misuse
}

// isTrace reports whether f, which may be nil, is being traced.
func (f *frame) isTrace() bool { return f != nil && f.tracing }

// OutsideTrace fails, and makes the trace fail, if its caller is a function that
// is being traced. The error says what to use instead of op.
func OutsideTrace(op, instead string) error {
	if f := enclosing(); f.isTrace() {
		return f.refuse(op, instead)
	}
	return nil
}

func (f *frame) refuse(op, instead string) error {
	err := Errorf(op, "in a compiled function this would happen only when it is traced, and not on each call; use %s", instead)
	f.misuse = cmp.Or(f.misuse, err)
	return err
}

var errStale = errors.New("the function that is running has Set this variable, which takes effect only when it returns, " +
	"so this would see the old value, or be overwritten; use Get, Set or Apply, or do this after it returns")

// stale fails if f, which may be nil, or an eager frame around it has Set v.
func (f *frame) stale(v *exec.Variable) error {
	for ; f != nil; f = f.outer {
		if s := f.byVar[v.Storage()]; !f.tracing && s != nil && len(s.values) > 1 {
			return errStale
		}
	}
	return nil
}
