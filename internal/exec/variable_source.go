package exec

import (
	"github.com/reprise/reprise/backend/hostmem"
	"github.com/reprise/reprise/graph/ir"
)

// pieceBytes is how much of a source is in memory at a time, on its way to a device.
const pieceBytes = 1 << 20

// Source is the value of a variable that is not on a device yet. It need not be
// in memory, so a model's weights are held once: where they are used.
type Source interface {
	// Pieces calls use with the elements in order. A piece lasts only for that
	// call, and each but the last is a multiple of size bytes.
	Pieces(size int, use func(offset int, piece []byte) error) error

	// Release says that the source will not be read again.
	Release()
}

// Pieces makes a blob in Go memory a Source, of one piece.
func (b *Blob) Pieces(_ int, use func(int, []byte) error) error { return use(0, b.host) }

// Repeated returns a Source whose elements are all the same.
func Repeated(dt ir.DType, shape ir.Shape, value ir.Scalar) Source {
	return repeated{dt, value, shape.Len() * dt.Size()}
}

type repeated struct {
	dtype ir.DType
	value ir.Scalar
	bytes int
}

func (r repeated) Pieces(size int, use func(int, []byte) error) error {
	piece := ir.NewBytes(min(size, r.bytes))
	if r.value != 0 && r.bytes > 0 {
		r.dtype.Put(piece, 0, r.value)
		for done := r.dtype.Size(); done < len(piece); {
			done += copy(piece[done:], piece[:done])
		}
	}
	for offset := 0; offset < r.bytes; offset += size {
		if err := use(offset, piece[:min(size, r.bytes-offset)]); err != nil {
			return err
		}
	}
	return nil
}

func (repeated) Release() {}

// Gather returns all of a source's bytes in Go memory. They must not be changed.
func Gather(src Source, bytes int) ([]byte, error) {
	if b, ok := src.(*Blob); ok {
		return b.host, nil
	}
	data, err := hostmem.Bytes(bytes)
	if err != nil {
		return nil, err
	}
	return data, src.Pieces(pieceBytes, func(offset int, piece []byte) error {
		copy(data[offset:], piece)
		return nil
	})
}

// pour copies a source to a variable's place on a device, which is kept open.
func pour(home *Blob, src Source) error {
	if home.mem == nil {
		return nil // it is empty
	}
	return src.Pieces(pieceBytes, func(offset int, piece []byte) error {
		_, err := home.mem.buffer.WriteAt(piece, int64(offset))
		return err
	})
}
