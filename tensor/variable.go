package tensor

import (
	"fmt"

	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/internal/trace"
)

// Variable is a tensor that can change: a weight, an optimizer's moment, a
// KV cache. Its type and shape are fixed. It belongs to the first engine that uses
// it, and keeps one place on that engine's device, so a captured function sees
// its current value.
type Variable exec.Variable

// NewParam returns a trainable variable, with the value of a free float tensor.
func NewParam(initial *Tensor) *Variable {
	return newVariable("NewParam", initial.floats("NewParam"), true)
}

// NewVariable returns a variable that is not trained, with a free tensor's value.
func NewVariable(initial *Tensor) *Variable { return newVariable("NewVariable", initial, false) }

func newVariable(name string, initial *Tensor, trainable bool) *Variable {
	v, err := trace.NewVariable(initial.state(), trainable)
	trace.Must(name, err)
	return (*Variable)(v)
}

// state returns v's state, for the named op.
func (v *Variable) state(name string) *exec.Variable {
	if v == nil || (*exec.Variable)(v).ID() == 0 {
		trace.Failf(name, "the variable is nil or zero; make one with NewParam or NewVariable")
	}
	return (*exec.Variable)(v)
}

// Get returns v's value, after the Sets that this call has made so far.
func (v *Variable) Get(s *Scope) *Tensor {
	o := s.begin("Get")
	n, err := s.state().Get(v.state("Get"))
	trace.Must("Get", err)
	return o.end(n)
}

// Set gives v a new value. It takes effect when the call ends, and only if the
// call succeeds. No gradient goes back through it.
func (v *Variable) Set(s *Scope, t *Tensor) {
	trace.Must("Set", s.state().Set(v.state("Set"), s.begin("Set", t).x))
	s.state().Body().TrimHistory()
}

// Load returns a snapshot of v, as a free tensor in Go memory. It is for use
// between calls: in a function that is traced, or that has Set v, it is an error.
func (v *Variable) Load() (_ *Tensor, err error) {
	defer trace.Recover(&err)
	t, err := trace.Load(v.state("Load"))
	return (*Tensor)(t), trace.Blame("Load", err)
}

// Store gives v a free tensor's value. It is for use between calls: in a
// function that is traced, or that has Set v, it is an error.
func (v *Variable) Store(t *Tensor) (err error) {
	defer trace.Recover(&err)
	return trace.Blame("Store", trace.Store(v.state("Store"), t.state()))
}

// Release frees v's memory now, rather than when it is collected. It cannot be
// used afterwards.
func (v *Variable) Release() { v.state("Release").Release() }

// Shape returns the size of each axis.
func (v *Variable) Shape() []int { return append([]int{}, v.state("Shape").Shape()...) }

// DType returns the type of the elements.
func (v *Variable) DType() DType { return DType(v.state("DType").DType()) }

// Trainable reports whether v was made by NewParam.
func (v *Variable) Trainable() bool { return v.state("Trainable").Trainable() }

// String returns v's type and shape.
func (v *Variable) String() string { return fmt.Sprintf("variable %v%v", v.DType(), v.Shape()) }
