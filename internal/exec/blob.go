package exec

import (
	"context"
	"errors"
	"hash/maphash"
	"sync/atomic"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/backend/hostmem"
	"github.com/reprise/reprise/graph/ir"
)

// hostLimit is the size up to which a result comes back in Go memory.
const hostLimit = 4 << 10

var (
	// ErrReleased is from a use of a tensor after its Release.
	ErrReleased = errors.New("the tensor was released")
	errExpired  = errors.New("the tensor was a borrowed result, and its function has been called again; " +
		"read it before the next call, or compile the function without BorrowResults")
)

// Blob is the elements of a tensor or a variable, in Go memory or on a device.
// Whoever makes one holds a reference to it. Device memory is freed when the
// last reference is released, or else when the blob is collected.
type Blob struct {
	host []byte
	mem  *memory

	pinned atomic.Bool          // a reference is held until the blob is collected
	mirror atomic.Pointer[Blob] // a copy on a device, for plans that have it as a constant
	sum    atomic.Uint64        // the hash of the elements, or 0 until that is needed

	// A borrowed blob is valid while its lease is still at its term.
	lease  *Lease
	term   int64
	lender *Blob // keeps mem from being collected
}

// Lease counts the calls of a function whose results are borrowed.
type Lease struct{ atomic.Int64 }

// HostBlob takes over elements in Go memory, which are aligned for their type.
func HostBlob(data []byte) *Blob { return &Blob{host: data} }

// Host returns the elements if they are in Go memory, and otherwise nil.
func (b *Blob) Host() []byte {
	if b.lease != nil {
		return nil // so that it is not folded into a plan that outlasts it
	}
	return b.host
}

// Acquire takes a reference.
func (b *Blob) Acquire() error {
	for b.mem != nil {
		refs := b.mem.refs.Load()
		if refs == 0 {
			return ErrReleased
		}
		if b.mem.refs.CompareAndSwap(refs, refs+1) {
			break
		}
	}
	return nil
}

// Release gives up a reference.
func (b *Blob) Release() {
	if b != nil && b.mem != nil && b.mem.refs.Add(-1) == 0 {
		b.mem.cleanup.Stop()
		b.mem.free()
	}
}

// Pin keeps the elements for as long as anything points to the blob.
func (b *Blob) Pin() error {
	if b.pinned.Swap(true) {
		return nil
	}
	return b.Acquire()
}

func (b *Blob) expired() error {
	if b.lease != nil && b.lease.Load() != b.term {
		return errExpired
	}
	return nil
}

// Lent returns b as a blob that expires when the lease moves on from term. It
// takes over a reference to b.
func (b *Blob) Lent(lease *Lease, term int64) *Blob {
	return &Blob{host: b.host, mem: b.mem, lease: lease, term: term, lender: b}
}

// Owns reports whether b was lent under l, which may be nil.
func (l *Lease) Owns(b *Blob) bool { return l != nil && b.lease == l }

// on reports whether r's device can use b where it is.
func (b *Blob) on(r *Runtime) bool { return b.mem == nil || b.mem.rt == r }

func (b *Blob) arg() backend.Arg {
	if b.mem != nil {
		return backend.Arg{Buffer: b.mem.buffer}
	}
	return backend.Arg{Host: b.host}
}

// Bytes returns the elements in Go memory. They must not be changed.
func (b *Blob) Bytes() ([]byte, error) {
	if b.mem == nil {
		return b.host, b.expired()
	}
	if err := b.Acquire(); err != nil {
		return nil, err
	}
	defer b.Release()
	var data []byte
	err := b.mem.rt.reading(b, func() (err error) {
		if data, err = hostmem.Bytes(b.mem.bytes); err != nil {
			return err
		}
		return b.mem.buffer.Read(data)
	})
	return data, err
}

// reading calls fn, which reads b, when no run can be writing it.
func (r *Runtime) reading(b *Blob, fn func() error) error {
	if b.lease == nil {
		return r.try(fn)
	}
	return r.exclusively(context.Background(), func() error {
		if err := b.expired(); err != nil {
			return err
		}
		return r.retrying(fn)
	})
}

// fill copies src, which r's device can use, to b on that device.
func (b *Blob) fill(src *Blob) error {
	switch {
	case b.mem == nil:
		return nil // it is empty
	case src.mem != nil:
		return b.mem.buffer.CopyFrom(src.mem.buffer)
	}
	return b.mem.buffer.Write(src.host)
}

// Within returns a reference to b's elements in a form that r's device can use.
func (b *Blob) Within(r *Runtime) (*Blob, error) {
	if err := b.expired(); err != nil {
		return nil, err
	}
	if b.on(r) {
		return b, b.Acquire()
	}
	data, err := b.Bytes()
	return HostBlob(data), err
}

// Upload returns a copy of b, of a given size, on r's device.
func (r *Runtime) Upload(b *Blob, bytes int) (*Blob, error) {
	src, err := b.Within(r)
	if err != nil {
		return nil, err
	}
	defer src.Release()
	dst, err := r.alloc(bytes)
	if err != nil {
		return nil, err
	}
	if err := r.reading(src, func() error { return dst.fill(src) }); err != nil {
		dst.Release()
		return nil, err
	}
	return dst, nil
}

// newResult returns room for a result.
func (r *Runtime) newResult(bytes int) (*Blob, error) {
	if bytes <= hostLimit {
		return HostBlob(ir.NewBytes(bytes)), nil
	}
	return r.alloc(bytes)
}

func releaseAll(blobs []*Blob) {
	for _, b := range blobs {
		b.Release()
	}
}

var checksumSeed = maphash.MakeSeed()

// Checksum hashes b's elements, once.
func (b *Blob) Checksum() uint64 {
	if b.sum.Load() == 0 {
		data, _ := b.Bytes() // if they cannot be read, no call that uses them can run
		b.sum.Store(maphash.Bytes(checksumSeed, data))
	}
	return b.sum.Load()
}

// Stage takes over a reference to b, and returns one to its elements where a
// run need not fetch them from the host, unless they are few.
func (r *Runtime) Stage(b *Blob) (*Blob, error) {
	if r.direct || len(b.host) <= hostLimit {
		return b, nil
	}
	return r.Upload(b, len(b.host))
}
