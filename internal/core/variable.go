package core

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/internal/hostmem"
	"github.com/reprise/reprise/internal/ir"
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
	n := initial.node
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
	if n := t.node; n.Op == ir.Const {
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

// unbound calls fn, and reports that it did, if v has no engine yet.
func (v *Variable) unbound(fn func()) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.rt.Load() != nil {
		return false
	}
	fn()
	return true
}

// Load returns a snapshot of v.
func (v *Variable) Load() (*Tensor, error) {
	v = v.actual()
	var data []byte
	err := errVariableReleased
	if v.unbound(func() {
		if v.value != nil {
			data, err = Gather(v.value, v.bytes())
		}
	}) {
		if err != nil {
			return nil, err
		}
		return FromBlob(v.dtype, v.shape, HostBlob(data)), nil
	}
	if data, err = hostmem.Bytes(v.bytes()); err != nil {
		return nil, err
	}
	if err := v.fetch(data); err != nil {
		return nil, err
	}
	return FromBlob(v.dtype, v.shape, HostBlob(data)), nil
}

// fetch reads a bound variable's elements.
func (v *Variable) fetch(data []byte) error {
	r := v.rt.Load()
	return r.exclusively(context.Background(), func() error {
		if err := v.current(); err != nil || v.home.mem == nil {
			return err
		}
		return r.retrying(func() error { return v.home.mem.buffer.Read(data) })
	})
}

// Dump writes v's elements. They come from a device by way of scratch, which
// grows as needed, so that saving a model leaves no second copy to the collector.
func (v *Variable) Dump(w io.Writer, scratch *[]byte) error {
	v = v.actual()
	write := func(_ int, piece []byte) error {
		_, err := w.Write(piece)
		return err
	}
	err := errVariableReleased
	if v.unbound(func() {
		if v.value != nil {
			err = v.value.Pieces(pieceBytes, write)
		}
	}) {
		return err
	}
	if cap(*scratch) < v.bytes() {
		if *scratch, err = hostmem.Bytes(v.bytes()); err != nil {
			return err
		}
	}
	*scratch = (*scratch)[:v.bytes()]
	if err := v.fetch(*scratch); err != nil {
		return err
	}
	return write(0, *scratch)
}

// Store replaces v's value with a free tensor's.
func (v *Variable) Store(t *Tensor) error {
	value, err := lasting(t)
	if err != nil {
		return err
	}
	if err := v.Fits(t.node); err != nil {
		return err
	}
	return v.StoreFrom(value)
}

// StoreFrom takes over a source of v's size as its value. If v is not bound, the
// source is not read until it is.
func (v *Variable) StoreFrom(value Source) (err error) {
	v = v.actual()
	if v.unbound(func() {
		if v.value == nil {
			value.Release()
			err = errVariableReleased
			return
		}
		v.replace(value)
	}) {
		return err
	}
	defer value.Release()
	r := v.rt.Load()
	return r.exclusively(context.Background(), func() error {
		if v.home == nil {
			return errVariableReleased
		}
		v.version.Add(1)
		v.spoiled = spoiledBy(r.retrying(func() error { return pour(v.home, value) }))
		return v.spoiled
	})
}

// spoiledBy returns the ErrSpoiled of a write that failed, or nil. It is never an
// ErrOutOfMemory, which promises that nothing has changed.
func spoiledBy(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, device.ErrOutOfMemory):
		return fmt.Errorf("%w: %s", ErrSpoiled, err.Error())
	}
	return fmt.Errorf("%w: %w", ErrSpoiled, err)
}

// Release frees v's memory.
func (v *Variable) Release() {
	v = v.actual()
	if v.unbound(func() { v.replace(nil) }) {
		return
	}
	_ = v.rt.Load().exclusively(context.Background(), func() error { // or else Close frees it
		v.home.Release()
		v.home = nil
		return nil
	})
}
