package model

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"sync"

	"github.com/edsrzf/mmap-go"
)

// smallFile is the size up to which a file is read rather than mapped.
const smallFile = 1 << 20

// File is a file's bytes. If they are mapped, they last as long as the File is reachable.
type File struct {
	data    []byte
	onDisk  *os.File    // nil unless it is mapped
	stat    fs.FileInfo // as it was mapped
	release func()
}

// InMemory returns bytes as a file.
func InMemory(data []byte) *File { return &File{data: data[:len(data):len(data)]} }

// Map takes over a model's own file, and returns its bytes. A large one on disk is mapped.
func Map(f fs.File) (*File, error) { return open(f, MaxFile, smallFile) }

// open takes over a file of up to most bytes, and maps it if it is on disk and more than small.
func open(f fs.File, most, small int64) (file *File, err error) {
	defer func() {
		if err != nil || file.onDisk == nil {
			_ = f.Close() // it was only read
		}
	}()
	stat, err := f.Stat()
	if err != nil {
		return nil, err
	}
	onDisk, mappable := f.(*os.File)
	if most = min(most, math.MaxInt); !mappable {
		most = MaxFile
	}
	switch size := stat.Size(); {
	case !stat.Mode().IsRegular():
		return nil, errors.New("it is not a regular file")
	case size < 0 || size > most:
		return nil, fmt.Errorf("it has %d bytes, and the limit is %d; keep large weights as external data, on disk", size, most)
	case !mappable || size <= small:
		data := make([]byte, size)
		_, err := io.ReadFull(f, data)
		return InMemory(data), err
	}
	mapped, err := mmap.MapRegion(onDisk, int(stat.Size()), mmap.RDONLY, 0, 0)
	if err != nil {
		return nil, err
	}
	file = InMemory(mapped)
	file.onDisk, file.stat = onDisk, stat
	file.release = sync.OnceFunc(func() { _, _ = mapped.Unmap(), onDisk.Close() }) // it was only read
	runtime.AddCleanup(file, func(release func()) { release() }, file.release)
	return file, nil
}

// close gives up a file that nothing else refers to, without waiting for the collector.
func (f *File) close() {
	if f.release != nil {
		f.release()
	}
}

// View calls use with the file's bytes, which must not be touched outside such a call.
// It fails if the file has been written to since it was mapped.
func (f *File) View(use func([]byte) error) (err error) {
	if f == nil {
		return use(nil)
	}
	if f.onDisk == nil {
		return use(f.data)
	}
	defer runtime.KeepAlive(f)
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch r := recover().(type) {
		case nil:
		case interface{ Addr() uintptr }:
			err = fmt.Errorf("%s was cut short, or its disk failed, while it was being read", f.onDisk.Name())
		default:
			panic(r)
		}
		dropPages(f.data)
		err = cmp.Or(f.unchanged(), err)
	}()
	return use(f.data)
}

func (f *File) unchanged() error {
	now, err := f.onDisk.Stat()
	if err == nil && (now.Size() != f.stat.Size() || !now.ModTime().Equal(f.stat.ModTime())) {
		return fmt.Errorf("%s was changed after it was opened; load it again", f.onDisk.Name())
	}
	return err
}
