package tensor

import (
	"fmt"

	"github.com/reprise/reprise/internal/core"
)

// Variable is a tensor that can change: a weight, an optimizer's moment, a
// cache. Its type and shape are fixed. It belongs to the first engine that uses
// it, and keeps one place on that engine's device, so a captured function sees
// its current value.
type Variable core.Variable

// NewParam returns a trainable variable, with the value of a free float tensor.
func NewParam(initial *Tensor) *Variable {
	return newVariable("NewParam", initial.floats("NewParam"), true)
}

// NewVariable returns a variable that is not trained, with a free tensor's value.
func NewVariable(initial *Tensor) *Variable { return newVariable("NewVariable", initial, false) }

func newVariable(name string, initial *Tensor, trainable bool) *Variable {
	v, err := core.NewVariable(initial.core(), trainable)
	core.Must(name, err)
	return (*Variable)(v)
}

// core returns v's state, for the named op.
func (v *Variable) core(name string) *core.Variable {
	if v == nil || (*core.Variable)(v).ID() == 0 {
		core.Failf(name, "the variable is nil or zero; make one with NewParam or NewVariable")
	}
	return (*core.Variable)(v)
}

// Get returns v's value, after the Sets that this call has made so far.
func (v *Variable) Get(s *Scope) *Tensor {
	o := s.begin("Get")
	n, err := s.core().Get(v.core("Get"))
	core.Must("Get", err)
	return o.end(n)
}

// Set gives v a new value. It takes effect when the call ends, and only if the
// call succeeds. No gradient goes back through it.
func (v *Variable) Set(s *Scope, t *Tensor) {
	core.Must("Set", s.core().Set(v.core("Set"), s.begin("Set", t).x))
	s.core().Body().TrimHistory()
}

// Load returns a snapshot of v, as a free tensor in Go memory. It is for use
// between calls: in a function that is traced, or that has Set v, it is an error.
func (v *Variable) Load() (_ *Tensor, err error) {
	defer core.Recover(&err)
	t, err := v.core("Load").Load()
	return (*Tensor)(t), core.Blame("Load", err)
}

// Store gives v a free tensor's value. It is for use between calls: in a
// function that is traced, or that has Set v, it is an error.
func (v *Variable) Store(t *Tensor) (err error) {
	defer core.Recover(&err)
	return core.Blame("Store", v.core("Store").Store(t.core()))
}

// Release frees v's memory now, rather than when it is collected. It cannot be
// used afterwards.
func (v *Variable) Release() { v.core("Release").Release() }

// Shape returns the size of each axis.
func (v *Variable) Shape() []int { return append([]int{}, v.core("Shape").Shape()...) }

// DType returns the type of the elements.
func (v *Variable) DType() DType { return DType(v.core("DType").DType()) }

// Trainable reports whether v was made by NewParam.
func (v *Variable) Trainable() bool { return v.core("Trainable").Trainable() }

// String returns v's type and shape.
func (v *Variable) String() string { return fmt.Sprintf("variable %v%v", v.DType(), v.Shape()) }
