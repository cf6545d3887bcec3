package exec

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/reprise/reprise/graph/ir"
)

var errVariableReleased = errors.New("the variable was released")

// Variable is the state behind a tensor.Variable.
type Variable struct {
	id        int
	dtype     ir.DType
	shape     ir.Shape
	trainable bool
	borrowed  bool // it holds a borrowed result, which each call writes whole

	// real is set on a stand-in, which a function being traced gets in place of
	// a variable that was passed to it.
	real *Variable

	spread Spread
	shard  *Variable // has the elements, if it is Sharded
	serial int64     // of a shard, from 1; see sharded

	mu    sync.Mutex
	value Source // nil once bound or released

	// Once bound, the rest changes only during the runtime's turn.
	rt      atomic.Pointer[Runtime]
	home    *Blob // nil once released
	spoiled error // a write failed part of the way
	version atomic.Int64
}

// NewVariable returns a variable that takes over a source of its size.
func NewVariable(dt ir.DType, shape ir.Shape, trainable bool, value Source) *Variable {
	return &Variable{id: ir.NextID(), dtype: dt, shape: shape, trainable: trainable, value: value}
}

// NewBorrowed returns a variable for a plan to write a borrowed result to.
func NewBorrowed(dt ir.DType, shape ir.Shape) *Variable {
	v := NewVariable(dt, shape, false, Repeated(dt, shape, 0))
	v.borrowed = true
	return v
}

// Lend returns a reference to the memory of a variable that a run has written.
// It expires when the lease moves on from term.
func (v *Variable) Lend(lease *Lease, term int64) (*Blob, error) {
	return v.home.Lent(lease, term), v.home.Acquire()
}

// StandIn returns a stand-in for v.
func (v *Variable) StandIn() *Variable {
	return &Variable{dtype: v.dtype, shape: v.shape, trainable: v.trainable, real: v.Actual()}
}

// Disown ends a stand-in's use, so that it no longer keeps its variable alive.
func (v *Variable) Disown() { v.real = nil }

// DType returns the type of v's elements.
func (v *Variable) DType() ir.DType { return v.dtype }

// Shape returns v's shape, which must not be changed.
func (v *Variable) Shape() ir.Shape { return v.shape }

// Trainable reports whether v is a parameter.
func (v *Variable) Trainable() bool { return v.trainable }

// ID tells v apart from every other variable.
func (v *Variable) ID() int { return v.Actual().id }

// Writes counts the writes to v since an engine first used it.
func (v *Variable) Writes() int64 { return v.Storage().version.Load() }

func (v *Variable) bytes() int { return v.shape.Len() * v.dtype.Size() }

// Actual returns the variable that v is, or stands in for.
func (v *Variable) Actual() *Variable {
	for v.real != nil {
		v = v.real
	}
	return v
}

// Fits says why a node cannot be v's value, if it cannot.
func (v *Variable) Fits(n *ir.Node) error {
	if n.DType != v.dtype || !n.Shape.Equal(v.shape) {
		return fmt.Errorf("the variable is %v%v for good, and the value is %v%v", v.dtype, v.shape, n.DType, n.Shape)
	}
	return nil
}

// Bind gives v its address on r's device, unless it has one.
func (v *Variable) Bind(r *Runtime) error {
	if v.rt.Load() == r {
		return nil
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	switch bound := v.rt.Load(); {
	case bound == r:
		return nil
	case v.shard != nil:
		return errSharded
	case bound != nil:
		return errors.New("the variable belongs to the engine that first used it; for another engine, copy the model with nn.Clone, or load an exported file again")
	case v.value == nil:
		return errVariableReleased
	}
	home, err := r.alloc(v.bytes())
	if err != nil {
		return err
	}
	if err := r.try(func() error { return pour(home, v.value) }); err != nil {
		home.Release()
		return err
	}
	v.home = home
	v.replace(nil)
	v.rt.Store(r)
	return nil
}

// replace changes the value of a variable that is locked and not bound.
func (v *Variable) replace(value Source) {
	if v.value != nil {
		v.value.Release()
	}
	v.value = value
}

// current fails if a bound variable was released, or a write to it failed.
func (v *Variable) current() error {
	switch {
	case v.shard != nil:
		return errSharded
	case v.home == nil:
		return errVariableReleased
	}
	return v.spoiled
}

// Release frees v's memory.
func (v *Variable) Release() {
	v = v.Storage()
	_ = hold([]*Variable{v}, func() error { // or else Close frees it
		v.replace(nil)
		v.home.Release()
		v.home = nil
		return nil
	})
}
