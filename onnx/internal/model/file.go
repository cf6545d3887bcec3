package model

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/edsrzf/mmap-go"
)

// smallFile is the size up to which a file is read rather than mapped.
const smallFile = 1 << 20

// File is a file's bytes. If they are mapped, they last as long as the File is reachable.
type File struct{ data []byte }

// InMemory returns bytes as a file.
func InMemory(data []byte) *File { return &File{data[:len(data):len(data)]} }

// Map returns the bytes of an open file, which may then be closed. A large one on disk is mapped.
func Map(f fs.File) (*File, error) {
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	onDisk, ok := f.(*os.File)
	if !ok || info.Size() <= smallFile {
		data, err := io.ReadAll(f)
		return InMemory(data), err
	}
	mapped, err := mmap.Map(onDisk, mmap.RDONLY, 0)
	if err != nil {
		return nil, err
	}
	file := InMemory(mapped)
	runtime.AddCleanup(file, func(m mmap.MMap) { _ = m.Unmap() }, mapped) // it fails only for what is not mapped
	return file, nil
}

// View calls use with the file's bytes, which must not be touched outside such a call.
func (f *File) View(use func([]byte) error) (err error) {
	defer runtime.KeepAlive(f)
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch r := recover().(type) {
		case nil:
		case interface{ Addr() uintptr }:
			err = errors.New("the file was cut short, or its disk failed, while it was being read")
		default:
			panic(r)
		}
	}()
	if f == nil {
		return use(nil)
	}
	return use(f.data)
}
