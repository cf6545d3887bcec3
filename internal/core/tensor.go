package core

import (
	"errors"
	"sync/atomic"

	"github.com/reprise/reprise/internal/ir"
)

// Tensor is a handle on a node.
type Tensor struct {
	node     *ir.Node
	body     *Body // nil if the tensor is free
	released atomic.Bool
}

// NewTensor returns a tensor of a function body, or a free one if that is nil.
func NewTensor(n *ir.Node, body *Body) *Tensor {
	return &Tensor{node: n, body: body}
}

// FromBlob returns a free tensor that takes over a reference to its elements.
func FromBlob(dt ir.DType, shape ir.Shape, b *Blob) *Tensor {
	return &Tensor{node: ir.NewData(dt, shape, b)}
}

// Node returns t's node, for its type and shape. To compute with it, see Operand.
func (t *Tensor) Node() *ir.Node { return t.node }

// Body returns the function body that t belongs to, or nil.
func (t *Tensor) Body() *Body { return t.body }

// Usable says why t cannot be used now, if it cannot.
func (t *Tensor) Usable() error {
	switch {
	case t == nil || t.node == nil:
		return errors.New("the tensor is nil; Grad gives nil if the loss does not depend on its argument")
	case t.released.Load():
		return errReleased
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
	if b := t.stored(); b != nil {
		return t.node, b.pin()
	}
	return t.node, nil
}

// stored returns the elements of a tensor that was made from them.
func (t *Tensor) stored() *Blob {
	if t.node.Op != ir.Data {
		return nil
	}
	return t.node.Ref.(*Blob)
}

// Release gives up the handle, and with it the memory if nothing was built on it.
func (t *Tensor) Release() {
	if t != nil && t.node != nil && t.body == nil && !t.released.Swap(true) {
		t.stored().Release()
	}
}

// Value evaluates t, and returns a reference to its elements.
func (t *Tensor) Value() (*Blob, error) {
	if err := t.Usable(); err != nil {
		return nil, err
	}
	if t.body != nil {
		return t.body.frame.read(t.node)
	}
	b := memoOf(t.node)
	if b == nil {
		var err error
		if b, err = evaluateFree(t.node); err != nil {
			return nil, err
		}
		t.node.Memo.Store(b)
	}
	return b, b.acquire()
}

// Uploaded returns a free tensor with t's value that a run on r's device need
// not fetch from the host. It is a new handle, to be released.
func (t *Tensor) Uploaded(r *Runtime) (*Tensor, error) {
	b, err := t.Input(r)
	if err != nil {
		return nil, err
	}
	if !r.direct && len(b.host) > hostLimit {
		if b, err = r.upload(b, len(b.host)); err != nil {
			return nil, err
		}
	}
	return FromBlob(t.node.DType, t.node.Shape, b), nil
}

// Input returns a reference to a free tensor's elements, for a call on r.
func (t *Tensor) Input(r *Runtime) (*Blob, error) {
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
	return b.within(r)
}
