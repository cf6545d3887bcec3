package atomicfile

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"runtime/debug"
	"sync/atomic"

	"github.com/edsrzf/mmap-go"
)

// granule is a multiple of what every system wants a mapping to start at.
const granule = 64 << 10

// A Reader is a file as it was opened. That may be replaced or deleted meanwhile, on
// every system; but once it has been written into, every read fails.
//
// It is safe for many goroutines. The last of its users closes it, or else the collector does.
type Reader struct {
	file  *os.File
	stat  fs.FileInfo // as it was opened
	users atomic.Int32
}

// OpenReader opens a regular file, for one user.
func OpenReader(path string) (*Reader, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() { // opening a pipe may never end
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	file, err := Open(path)
	if err != nil {
		return nil, err
	}
	return newReader(file)
}

// NewReader takes over a file that is open, for one user. It closes the file if it fails.
func NewReader(file *os.File) (*Reader, error) {
	r, err := newReader(file)
	if err != nil || runtime.GOOS != "windows" {
		return r, err
	}
	// If os.Open opened it, nothing could replace it for as long as it is open.
	if shared, err := OpenReader(file.Name()); err == nil {
		if os.SameFile(shared.stat, r.stat) {
			r, shared = shared, r
		}
		shared.Release()
	}
	return r, nil
}

func newReader(file *os.File) (*Reader, error) {
	stat, err := file.Stat()
	if err != nil {
		_ = file.Close() // it was only read
		return nil, err
	}
	r := &Reader{file: file, stat: stat}
	r.users.Store(1)
	return r, nil
}

// Name returns the path that was opened.
func (r *Reader) Name() string { return r.file.Name() }

// Size returns the bytes that the file had when it was opened.
func (r *Reader) Size() int64 { return r.stat.Size() }

// Retain adds a user.
func (r *Reader) Retain() { r.users.Add(1) }

// Release removes one.
func (r *Reader) Release() {
	if r.users.Add(-1) == 0 {
		_ = r.file.Close() // it was only read
	}
}

// ReadAt implements io.ReaderAt.
func (r *Reader) ReadAt(data []byte, offset int64) (int, error) {
	n, err := r.file.ReadAt(data, offset)
	if changed := r.check(); changed != nil {
		return 0, changed
	}
	return n, err
}

// View calls use with some of the file's bytes, which have no spare capacity. Many are
// mapped, and for that call alone: so they never add up in the process's memory, and
// Windows, which deletes no file that is mapped, leaves this one free.
func (r *Reader) View(offset int64, length int, use func([]byte) error) (err error) {
	if length < granule {
		return r.viewCopy(offset, length, use)
	}
	skip := int(offset % granule)
	mapped, err := mmap.MapRegion(r.file, skip+length, mmap.RDONLY, 0, offset-int64(skip))
	if errors.Is(err, errors.ErrUnsupported) { // as in WebAssembly
		return r.viewCopy(offset, length, use)
	}
	defer func() { err = cmp.Or(r.check(), err) }()
	if err != nil {
		return fmt.Errorf("map %s: %w", r.Name(), err)
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		err = cmp.Or(err, mapped.Unmap())
		switch cause := recover().(type) {
		case nil:
		case interface{ Addr() uintptr }:
			err = fmt.Errorf("%s was cut short, or its disk failed, while it was being read", r.Name())
		default:
			panic(cause)
		}
	}()
	return use(mapped[skip : skip+length : skip+length])
}

func (r *Reader) viewCopy(offset int64, length int, use func([]byte) error) error {
	data := make([]byte, length)
	if _, err := r.ReadAt(data, offset); err != nil {
		return err
	}
	return use(data)
}

// CheckPath fails unless opening the path again would give the same content.
// It may be called after the last Release.
func (r *Reader) CheckPath() error {
	now, err := os.Stat(r.Name())
	if err == nil && (!os.SameFile(now, r.stat) || r.differs(now)) {
		return r.changed()
	}
	return err
}

// check fails if the file has been written to. It does not compare identities, since on FAT a rename can change one.
func (r *Reader) check() error {
	if now, err := r.file.Stat(); err == nil && r.differs(now) {
		return r.changed()
	}
	return nil
}

func (r *Reader) differs(now fs.FileInfo) bool {
	return now.Size() != r.stat.Size() || !now.ModTime().Equal(r.stat.ModTime())
}

func (r *Reader) changed() error {
	return fmt.Errorf("%s was changed after it was opened; load it again", r.Name())
}
