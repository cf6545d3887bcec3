package weights

import (
	"encoding/binary"
	"fmt"
	"math"
	"sync"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/atomicfile"
	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/tensor"
)

// smallFile is the size up to which a second copy of the weights does not
// matter, so that they are read at once and the file is let go.
const smallFile = 8 << 20

// shard is one open file.
type shard struct {
	header
	file *atomicfile.Reader
}

func openShard(path string) (*shard, error) {
	file, err := atomicfile.OpenReader(path)
	if err != nil {
		return nil, err
	}
	h, err := readHeader(file, file.Size())
	if err != nil {
		file.Release()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return &shard{h, file}, nil
}

// source returns a tensor's elements as a type that they are or can be converted to.
func (s *shard) source(name string, as tensor.DType) (exec.Source, error) {
	s.file.Retain()
	src := &stored{shard: s, name: name, entry: s.entries[name], as: as}
	if s.file.Size() > smallFile {
		return src, nil
	}
	defer src.Release()
	data, err := exec.Gather(src, src.bytes())
	return exec.HostBlob(data), err
}

// stored is an exec.Source in a file.
type stored struct {
	*shard
	entry
	name string
	as   tensor.DType
}

func (s *stored) bytes() int { return ir.Shape(s.Shape).Len() * s.as.Size() }

func (s *stored) Release() { s.file.Release() }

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
		err = s.file.View(s.start+s.Offsets[0]+int64(offset/to)*int64(from), n*from, func(piece []byte) error {
			if converted != nil {
				convert(converted[:n*to], ir.DType(s.as), piece, s.DType)
				piece = converted[:n*to]
			}
			return use(offset, piece)
		})
	}
	if err != nil {
		return fmt.Errorf("tensor %q: %w", s.name, err)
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
