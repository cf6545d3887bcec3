package trace

import (
	"errors"
	"runtime"
	"sync/atomic"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/exec"
)

// Tensor is a handle on a node.
type Tensor struct {
	node       atomic.Pointer[ir.Node] // a free tensor's is replaced when its history is cut
	body       *Body                   // nil if the tensor is free
	released   atomic.Bool
	registered atomic.Bool // with its node's memo
}

// NewTensor returns a tensor of a function body, or a free one if that is nil.
func NewTensor(n *ir.Node, body *Body) *Tensor {
	t := &Tensor{body: body}
	t.node.Store(n)
	if body != nil && !body.frame.tracing {
		body.frame.track(t)
	}
	return t
}

// FromBlob returns a free tensor that takes over a reference to its elements.
func FromBlob(dt ir.DType, shape ir.Shape, b *exec.Blob) *Tensor {
	return NewTensor(ir.NewData(dt, shape, b), nil)
}

// Node returns t's node, for its type and shape. To compute with it, see Operand.
func (t *Tensor) Node() *ir.Node { return t.node.Load() }

// Body returns the function body that t belongs to, or nil.
func (t *Tensor) Body() *Body { return t.body }

// Usable says why t cannot be used now, if it cannot.
func (t *Tensor) Usable() error {
	switch {
	case t == nil || t.Node() == nil:
		return errors.New("the tensor is nil, as Grad gives if the loss does not depend on its argument, or a map for a name that it lacks")
	case t.released.Load():
		return exec.ErrReleased
	case t.body != nil:
		return t.body.usable("tensor")
	}
	return nil
}

// Operand returns t's node for another to be built on, within a body, which is
// nil while every operand so far has been free.
func (t *Tensor) Operand(within *Body) (*ir.Node, error) {
	if err := t.Usable(); err != nil {
		return nil, err
	}
	if t.body != nil && within != nil && t.body != within {
		return nil, foreign("tensor")
	}
	if t.body == nil {
		t.register()
	}
	if b := t.stored(); b != nil {
		return t.Node(), b.Pin()
	}
	return t.Node(), nil
}

// stored returns the elements of a tensor that was made from them.
func (t *Tensor) stored() *exec.Blob {
	if t.Node().Op != ir.Data {
		return nil
	}
	return t.Node().Stored().(*exec.Blob)
}

// Release gives up the handle, and with it the memory if nothing was built on it.
func (t *Tensor) Release() {
	if t != nil && t.Node() != nil && t.body == nil && !t.released.Swap(true) {
		t.stored().Release()
	}
}

// Value evaluates t, and returns a reference to its elements.
func (t *Tensor) Value() (*exec.Blob, error) {
	if err := t.Usable(); err != nil {
		return nil, err
	}
	if t.body != nil {
		defer runtime.KeepAlive(t)
		t.body.TrimHistory()
		return t.body.frame.read(t.Node())
	}
	n := t.Node()
	b := valueOf(n)
	if b == nil {
		values, err := evaluateFree([]*ir.Node{n})
		if err != nil {
			return nil, err
		}
		b = values[0]
		remember(n, b)
	}
	return b, b.Acquire()
}

// Uploaded returns a free tensor with t's value that a run on r's device need
// not fetch from the host. It is a new handle, to be released.
func (t *Tensor) Uploaded(r *exec.Runtime) (*Tensor, error) {
	b, err := t.Input(r)
	if err != nil {
		return nil, err
	}
	if b, err = r.Stage(b); err != nil {
		return nil, err
	}
	return FromBlob(t.Node().DType, t.Node().Shape, b), nil
}

// Input returns a reference to a free tensor's elements, for a call on r.
func (t *Tensor) Input(r *exec.Runtime) (*exec.Blob, error) {
	if t.body != nil {
		if err := t.Usable(); err != nil {
			return nil, err
		}
		return nil, errors.New("the tensor belongs to a function that is running; inside a function, use Apply rather than Call")
	}
	b, err := t.Value()
	if err != nil {
		return nil, err
	}
	defer b.Release()
	return b.Within(r)
}
