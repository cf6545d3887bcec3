package core

import (
	"context"
	"io"
	"slices"
	"sync"

	"github.com/reprise/reprise/backend/hostmem"
)

// severalTurns is held by whoever takes the turns of several runtimes, since
// two such could take them in opposite orders.
var severalTurns sync.Mutex

// hold calls fn while no call can use or bind the variables, which are no stand-ins.
func hold(vars []*Variable, fn func() error) error {
	vars = slices.Compact(slices.SortedFunc(slices.Values(vars), func(a, b *Variable) int { return a.id - b.id }))
	var runtimes []*Runtime
	for _, v := range vars {
		v.mu.Lock()
		defer v.mu.Unlock()
		if r := v.rt.Load(); r != nil && !slices.Contains(runtimes, r) {
			runtimes = append(runtimes, r)
		}
	}
	if len(runtimes) > 1 {
		severalTurns.Lock()
		defer severalTurns.Unlock()
	}
	for _, r := range runtimes {
		inner := fn
		fn = func() error { return r.exclusively(context.Background(), inner) }
	}
	return fn()
}

// reach returns the variables that vars are or stand in for, for an op that
// takes no scope. A trace may use such an op only on variables that it has made,
// and an eager call only on those that it has not Set.
func reach(op, instead string, vars []*Variable) ([]*Variable, error) {
	outer, actual := enclosing(), make([]*Variable, len(vars))
	for i, v := range vars {
		if actual[i] = v.actual(); outer.isTrace() && actual[i].id < outer.start {
			return nil, outer.refuse(op, instead)
		}
		if err := outer.stale(actual[i]); err != nil {
			return nil, err
		}
	}
	return actual, nil
}

// Reader reads variables as they are at one moment.
type Reader struct {
	scratch []byte // so that saving a model leaves no second copy to the collector
}

// Read calls fn, which may read the variables, while nothing can write them.
func Read(vars []*Variable, fn func(*Reader) error) error {
	vars, err := reach("Load", "Get", vars)
	if err != nil {
		return err
	}
	return hold(vars, func() error { return fn(new(Reader)) })
}

// Load returns a snapshot of v.
func (*Reader) Load(v *Variable) (_ *Tensor, err error) {
	var data []byte
	switch v = v.actual(); {
	case v.rt.Load() != nil:
		if data, err = hostmem.Bytes(v.bytes()); err == nil {
			err = v.fetch(data)
		}
	case v.value == nil:
		err = errVariableReleased
	default:
		data, err = Gather(v.value, v.bytes())
	}
	if err != nil {
		return nil, err
	}
	return FromBlob(v.dtype, v.shape, HostBlob(data)), nil
}

// Dump writes v's elements.
func (r *Reader) Dump(v *Variable, w io.Writer) (err error) {
	write := func(_ int, piece []byte) error {
		_, err := w.Write(piece)
		return err
	}
	if v = v.actual(); v.rt.Load() == nil {
		if v.value == nil {
			return errVariableReleased
		}
		return v.value.Pieces(pieceBytes, write)
	}
	if cap(r.scratch) < v.bytes() {
		if r.scratch, err = hostmem.Bytes(v.bytes()); err != nil {
			return err
		}
	}
	r.scratch = r.scratch[:v.bytes()]
	if err := v.fetch(r.scratch); err != nil {
		return err
	}
	return write(0, r.scratch)
}

// fetch reads the elements of a variable that is bound and held.
func (v *Variable) fetch(data []byte) error {
	if err := v.current(); err != nil || v.home.mem == nil {
		return err
	}
	return v.rt.Load().retrying(func() error { return v.home.mem.buffer.Read(data) })
}

// Writer gives variables new values, which calls see all at once.
type Writer struct{}

// Write calls fn, which may store the variables, while nothing else can use them.
func Write(vars []*Variable, fn func(Writer) error) error {
	vars, err := reach("Store", "Set", vars)
	if err != nil {
		return err
	}
	return hold(vars, func() error { return fn(Writer{}) })
}

// Store takes over a source of v's size as its value. If v is not bound, the
// source is not read until it is.
func (Writer) Store(v *Variable, value Source) error {
	v = v.actual()
	if v.value != nil {
		v.replace(value)
		return nil
	}
	defer value.Release()
	if v.home == nil {
		return errVariableReleased
	}
	v.version.Add(1)
	v.spoiled = spoiledBy(v.rt.Load().retrying(func() error { return pour(v.home, value) }))
	return v.spoiled
}
