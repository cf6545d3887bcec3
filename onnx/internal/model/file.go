package model

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"

	"github.com/reprise/reprise/internal/atomicfile"
)

// smallFile is the size up to which a file is read at once, rather than kept open.
const smallFile = 1 << 20

// File is a file's bytes, in memory or on disk. The collector closes one that is on disk.
type File struct {
	data   []byte
	onDisk *atomicfile.Reader // nil if data has them
}

// InMemory returns bytes as a file.
func InMemory(data []byte) *File { return &File{data: data} }

// Map takes over a model's own file, and returns its bytes. A large one stays on disk, and is mapped for each view.
func Map(f fs.File) (*File, error) { return open(f, MaxFile, smallFile) }

// open takes over a file of up to most bytes, and keeps it open if it is on disk and more than small.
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
	reader, err := atomicfile.NewReader(onDisk)
	return &File{onDisk: reader}, err
}

// Close gives up a file that nothing else refers to, without waiting for the collector.
func (f *File) Close() {
	if f.onDisk != nil {
		f.onDisk.Release()
	}
}

// whole returns the span of all the file.
func (f *File) whole() Span {
	if f.onDisk != nil {
		return Span{0, int(f.onDisk.Size())}
	}
	return Span{0, len(f.data)}
}

// view calls use with some of the file's bytes, which last only for that call and have no
// spare capacity. It fails if the file has been written to since it was opened.
func (f *File) view(part Span, use func([]byte) error) error {
	if f.onDisk != nil {
		return f.onDisk.View(int64(part.Start), part.End-part.Start, use)
	}
	return use(f.data[part.Start:part.End:part.End])
}
