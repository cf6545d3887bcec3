package weights

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"github.com/edsrzf/mmap-go"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/tensor"
)

const (
	// smallFile is the size up to which a second copy of the weights does not
	// matter, so that they are read at once and the file is let go.
	smallFile = 8 << 20

	// granule is a multiple of what every system wants a mapping to start at.
	granule = 64 << 10
)

// shard is one open file. The last of its users closes it, or else the collector does.
type shard struct {
	header
	file  *os.File
	stat  fs.FileInfo // as it was opened
	users atomic.Int32
}

func openShard(path string) (*shard, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	s := &shard{file: file}
	s.users.Store(1)
	if s.stat, err = file.Stat(); err == nil {
		s.header, err = readHeader(file, s.stat.Size())
	}
	if err != nil {
		_ = s.release() // it was only read
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return s, nil
}

func (s *shard) release() error {
	if s.users.Add(-1) == 0 {
		return s.file.Close()
	}
	return nil
}

// unchanged fails if the file has been written to since its header was read.
func (s *shard) unchanged() error {
	now, err := s.file.Stat()
	if err == nil && (now.Size() != s.stat.Size() || !now.ModTime().Equal(s.stat.ModTime())) {
		return errors.New("the file was changed after it was opened; load it again")
	}
	return err
}

// view calls use with some of the file's bytes. They are mapped for that long
// alone, so they never add up in the process's memory, and no tensor can be
// left pointing at them.
func (s *shard) view(offset int64, length int, use func([]byte) error) (err error) {
	skip := int(offset % granule)
	mapped, err := mmap.MapRegion(s.file, skip+length, mmap.RDONLY, 0, offset-int64(skip))
	if err != nil {
		return err
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		err = errors.Join(err, mapped.Unmap())
		switch r := recover().(type) {
		case nil:
		case interface{ Addr() uintptr }:
			err = errors.New("the file was cut short, or its disk failed, while it was being read")
		default:
			panic(r)
		}
	}()
	return use(mapped[skip:])
}

// source returns a tensor's elements as a type that they are or can be converted to.
func (s *shard) source(name string, as tensor.DType) (exec.Source, error) {
	s.users.Add(1)
	src := &stored{shard: s, name: name, entry: s.entries[name], as: as}
	if s.stat.Size() > smallFile {
		return src, nil
	}
	defer src.Release()
	data, err := exec.Gather(src, src.bytes())
	return exec.HostBlob(data), err
}

// stored is a exec.Source in a file.
type stored struct {
	*shard
	entry
	name string
	as   tensor.DType
}

func (s *stored) bytes() int { return ir.Shape(s.Shape).Len() * s.as.Size() }

func (s *stored) Release() { _ = s.release() }

// conversions holds room for a converted piece, so that loading leaves no garbage.
var conversions = sync.Pool{New: func() any { return new(ir.Bytes) }}

func (s *stored) Pieces(size int, use func(int, []byte) error) error {
	var converted []byte
	if dt, ok := dtypes[s.DType]; !ok || dt != s.as || dt == tensor.Bool {
		room := conversions.Get().(*ir.Bytes)
		defer conversions.Put(room)
		if len(*room) < size {
			*room = ir.NewBytes(size)
		}
		converted = *room
	}
	from, to := s.bits()/8, s.as.Size()
	var err error
	for offset := 0; offset < s.bytes() && err == nil; offset += size {
		n := min(size, s.bytes()-offset) / to
		err = s.view(s.start+s.Offsets[0]+int64(offset/to)*int64(from), n*from, func(piece []byte) error {
			if converted != nil {
				convert(converted[:n*to], ir.DType(s.as), piece, s.DType)
				piece = converted[:n*to]
			}
			return use(offset, piece)
		})
	}
	if changed := s.unchanged(); changed != nil {
		err = changed
	}
	if err != nil {
		return fmt.Errorf("%s: tensor %q: %w", s.file.Name(), s.name, err)
	}
	return nil
}

// convert rounds floats to another type, or makes each bool 0 or 1.
func convert(dst []byte, to ir.DType, src []byte, from string) {
	switch dt := ir.DType(dtypes[from]); from {
	case "BOOL":
		for i, b := range src {
			dst[i] = min(b, 1)
		}
	case "F64":
		for i := range len(src) / 8 {
			to.Put(dst, i, to.Scalar(math.Float64frombits(binary.LittleEndian.Uint64(src[8*i:]))))
		}
	default:
		for i := range len(src) / dt.Size() {
			to.Put(dst, i, to.Scalar(dt.Float64(dt.At(src, i))))
		}
	}
}
