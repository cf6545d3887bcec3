package trace

import (
	"errors"
	"io"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/exec"
)

// NewVariable returns a variable with a free tensor's value.
func NewVariable(initial *Tensor, trainable bool) (*exec.Variable, error) {
	value, err := lasting(initial)
	if err != nil {
		return nil, err
	}
	n := initial.Node()
	return exec.NewVariable(n.DType, n.Shape, trainable, value), nil
}

// lasting returns a free tensor's elements in a form that outlives any engine.
func lasting(t *Tensor) (exec.Source, error) {
	if err := t.Usable(); err != nil {
		return nil, err
	}
	if t.body != nil {
		return nil, errors.New("the tensor belongs to a function that is running; inside a function, use Set")
	}
	if n := t.Node(); n.Op == ir.Const {
		return exec.Repeated(n.DType, n.Shape, n.Value), nil
	}
	b, err := t.Value()
	if err != nil {
		return nil, err
	}
	defer b.Release()
	data, err := b.Bytes()
	return exec.HostBlob(data), err
}

// reach returns the variables that vars are or stand in for, for an op that
// takes no scope. A trace may use such an op only on variables that it has made,
// and an eager call only on those that it has not Set.
func reach(op, instead string, vars []*exec.Variable) ([]*exec.Variable, error) {
	outer, actual := enclosing(), make([]*exec.Variable, len(vars))
	for i, v := range vars {
		if actual[i] = v.Actual(); outer.isTrace() && actual[i].ID() < outer.start {
			return nil, outer.refuse(op, instead)
		}
		if err := outer.stale(actual[i]); err != nil {
			return nil, err
		}
	}
	return actual, nil
}

// Read is [exec.Read], unless its caller is a function that must use Get.
func Read(vars []*exec.Variable, fn func(*exec.Reader) error) error {
	vars, err := reach("Load", "Get", vars)
	if err != nil {
		return err
	}
	return exec.Read(vars, fn)
}

// Write is [exec.Write], unless its caller is a function that must use Set.
func Write(vars []*exec.Variable, fn func(exec.Writer) error) error {
	vars, err := reach("Store", "Set", vars)
	if err != nil {
		return err
	}
	return exec.Write(vars, fn)
}

// Snapshot returns v's value as a free tensor.
func Snapshot(r *exec.Reader, v *exec.Variable) (*Tensor, error) {
	data, err := r.Load(v)
	if err != nil {
		return nil, err
	}
	return FromBlob(v.DType(), v.Shape(), exec.HostBlob(data)), nil
}

// Load is [Snapshot], for one variable.
func Load(v *exec.Variable) (t *Tensor, err error) {
	err = Read([]*exec.Variable{v}, func(r *exec.Reader) error {
		t, err = Snapshot(r, v)
		return err
	})
	return t, err
}

// Dump is [exec.Reader.Dump], for one variable. It grows scratch as needed.
func Dump(v *exec.Variable, w io.Writer, scratch *[]byte) error {
	return Read([]*exec.Variable{v}, func(r *exec.Reader) error {
		r.Scratch = *scratch
		defer func() { *scratch = r.Scratch }()
		return r.Dump(v, w)
	})
}

// Store replaces v's value with a free tensor's.
func Store(v *exec.Variable, t *Tensor) error {
	value, err := lasting(t)
	if err != nil {
		return err
	}
	if err := v.Fits(t.Node()); err != nil {
		return err
	}
	return StoreFrom(v, value)
}

// StoreFrom is [exec.Writer.Store], for one variable.
func StoreFrom(v *exec.Variable, value exec.Source) error {
	reached := false
	err := Write([]*exec.Variable{v}, func(w exec.Writer) error {
		reached = true
		return w.Store(v, value)
	})
	if !reached {
		value.Release()
	}
	return err
}
