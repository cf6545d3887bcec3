package core

import (
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"github.com/reprise/reprise/backend"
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

	mu    sync.Mutex
	value Source // nil once bound or released

	// Once bound, the rest changes only during the runtime's turn.
	rt      atomic.Pointer[Runtime]
	home    *Blob // nil once released
	spoiled error // a write failed part of the way
	version atomic.Int64
}

// NewVariable returns a variable with a free tensor's value.
func NewVariable(initial *Tensor, trainable bool) (*Variable, error) {
	value, err := lasting(initial)
	if err != nil {
		return nil, err
	}
	n := initial.Node()
	return &Variable{id: ir.NextID(), dtype: n.DType, shape: n.Shape, trainable: trainable, value: value}, nil
}

// lasting returns a free tensor's elements in a form that outlives any engine.
func lasting(t *Tensor) (Source, error) {
	if err := t.Usable(); err != nil {
		return nil, err
	}
	if t.body != nil {
		return nil, errors.New("the tensor belongs to a function that is running; inside a function, use Set")
	}
	if n := t.Node(); n.Op == ir.Const {
		return repeated{n.DType, n.Value, n.Bytes()}, nil
	}
	b, err := t.Value()
	if err != nil {
		return nil, err
	}
	defer b.Release()
	data, err := b.Bytes()
	return HostBlob(data), err
}

// DType returns the type of v's elements.
func (v *Variable) DType() ir.DType { return v.dtype }

// Shape returns v's shape, which must not be changed.
func (v *Variable) Shape() ir.Shape { return v.shape }

// Trainable reports whether v is a parameter.
func (v *Variable) Trainable() bool { return v.trainable }

// ID tells v apart from every other variable.
func (v *Variable) ID() int { return v.actual().id }

// Writes counts the writes to v since an engine first used it.
func (v *Variable) Writes() int64 { return v.actual().version.Load() }

func (v *Variable) bytes() int { return v.shape.Len() * v.dtype.Size() }

// actual returns the variable that v is, or stands in for.
func (v *Variable) actual() *Variable {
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

// bind gives v its address on r's device, unless it has one.
func (v *Variable) bind(r *Runtime) error {
	if v.rt.Load() == r {
		return nil
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	switch bound := v.rt.Load(); {
	case bound == r:
		return nil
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

// current says why a bound variable has no value, if it has none.
func (v *Variable) current() error {
	if v.home == nil {
		return errVariableReleased
	}
	return v.spoiled
}

// Load returns a snapshot of v.
func (v *Variable) Load() (t *Tensor, err error) {
	err = Read([]*Variable{v}, func(r *Reader) error {
		t, err = r.Load(v)
		return err
	})
	return t, err
}

// Dump is [Reader.Dump], for one variable. It grows scratch as needed.
func (v *Variable) Dump(w io.Writer, scratch *[]byte) error {
	return Read([]*Variable{v}, func(r *Reader) error {
		r.scratch = *scratch
		defer func() { *scratch = r.scratch }()
		return r.Dump(v, w)
	})
}

// Store replaces v's value with a free tensor's.
func (v *Variable) Store(t *Tensor) error {
	value, err := lasting(t)
	if err != nil {
		return err
	}
	if err := v.Fits(t.Node()); err != nil {
		return err
	}
	return v.StoreFrom(value)
}

// StoreFrom is [Writer.Store], for one variable.
func (v *Variable) StoreFrom(value Source) error {
	reached := false
	err := Write([]*Variable{v}, func(w Writer) error {
		reached = true
		return w.Store(v, value)
	})
	if !reached {
		value.Release()
	}
	return err
}

// spoiledBy returns the ErrSpoiled of a write that failed, or nil. It is never an
// ErrOutOfMemory, which promises that nothing has changed.
func spoiledBy(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, backend.ErrOutOfMemory):
		return fmt.Errorf("%w: %s", ErrSpoiled, err.Error())
	}
	return fmt.Errorf("%w: %w", ErrSpoiled, err)
}

// Release frees v's memory.
func (v *Variable) Release() {
	v = v.actual()
	_ = hold([]*Variable{v}, func() error { // or else Close frees it
		v.replace(nil)
		v.home.Release()
		v.home = nil
		return nil
	})
}
