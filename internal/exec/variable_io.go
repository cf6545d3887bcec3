package exec

import (
	"bytes"
	"context"
	"io"
	"slices"
	"sync"

	"github.com/reprise/reprise/backend/hostmem"
	"github.com/reprise/reprise/internal/exec/ranks"
)

// severalTurns is held by whoever takes the turns of several runtimes, since
// two such could take them in opposite orders.
var severalTurns sync.Mutex

// hold calls fn while no call can use or bind the variables, none of which is a stand-in.
func hold(vars []*Variable, fn func() error) error {
	vars = slices.Compact(slices.SortedFunc(slices.Values(vars), func(a, b *Variable) int { return a.id - b.id }))
	var runtimes []*Runtime
	for _, v := range vars {
		v = v.Storage()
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

// Reader reads variables as they are at one moment.
type Reader struct {
	Scratch []byte // reused by Dump, so that saving a model leaves no second copy to the collector
}

// Read calls fn, which may read the variables, while nothing can write them.
// None is a stand-in.
func Read(vars []*Variable, fn func(*Reader) error) error {
	return hold(vars, func() error { return fn(new(Reader)) })
}

// Load returns v's elements in Go memory. They must not be changed.
func (r *Reader) Load(v *Variable) ([]byte, error) {
	if v = v.Actual(); v.spread <= Replicated {
		return r.loadOwn(v)
	}
	data, err := hostmem.Bytes(v.bytes())
	if err != nil {
		return nil, ranks.Current().Conclude("", err)
	}
	return data, r.dumpSpread(v, bytes.NewBuffer(data[:0]))
}

// loadOwn is Load, for the elements that this process has.
func (*Reader) loadOwn(v *Variable) (data []byte, err error) {
	switch {
	case v.rt.Load() != nil:
		if data, err = hostmem.Bytes(v.bytes()); err == nil {
			err = v.fetch(data)
		}
		return data, err
	case v.value == nil:
		return nil, errVariableReleased
	}
	return Gather(v.value, v.bytes())
}

// Dump writes v's elements.
func (r *Reader) Dump(v *Variable, w io.Writer) error {
	write := func(_ int, piece []byte) error {
		_, err := w.Write(piece)
		return err
	}
	if v = v.Actual(); v.spread > Replicated {
		return r.dumpSpread(v, w)
	}
	if v.rt.Load() == nil {
		if v.value == nil {
			return errVariableReleased
		}
		return v.value.Pieces(pieceBytes, write)
	}
	data, err := r.borrow(v)
	if err != nil {
		return err
	}
	return write(0, data)
}

// borrow returns the elements that this process has of v, until the reader's next use.
func (r *Reader) borrow(v *Variable) (_ []byte, err error) {
	if v.rt.Load() == nil {
		return r.loadOwn(v)
	}
	if cap(r.Scratch) < v.bytes() {
		if r.Scratch, err = hostmem.Bytes(v.bytes()); err != nil {
			return nil, err
		}
	}
	r.Scratch = r.Scratch[:v.bytes()]
	return r.Scratch, v.fetch(r.Scratch)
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
// None is a stand-in.
func Write(vars []*Variable, fn func(Writer) error) error {
	return hold(vars, func() error { return fn(Writer{}) })
}

// Store takes over a source of v's size as its value. If v is not bound, the
// source is not read until it is.
func (Writer) Store(v *Variable, value Source) error {
	v, value = v.Storage(), v.Actual().ownShare(value)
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
