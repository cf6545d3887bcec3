package models

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"slices"
	"sync"

	"github.com/x448/float16"

	"github.com/reprise/reprise/models/internal/gguf"
	"github.com/reprise/reprise/tensor"
)

// ggufFloats is an exec.Source of floats in a GGUF file.
type ggufFloats struct {
	ggufTensor
	data io.ReaderAt
	done func()
	as   tensor.DType // its own type, Float32 or Float16
}

func (t ggufTensor) floats(as tensor.DType) *ggufFloats {
	data, done := t.open()
	return &ggufFloats{t, data, sync.OnceFunc(done), as}
}

func (f *ggufFloats) Release() { f.done() }

// floatPieces holds room for a piece as it is read and as it is converted, so that loading leaves no garbage.
var floatPieces = sync.Pool{New: func() any { return new([2][]byte) }}

func (f *ggufFloats) Pieces(size int, use func(int, []byte) error) error {
	room := floatPieces.Get().(*[2][]byte)
	defer floatPieces.Put(room)
	from, to := int(f.Bytes()/int64(f.Len())), f.as.Size()
	for at := 0; at < f.Len(); {
		n := min(size/to, f.Len()-at)
		room[0] = slices.Grow(room[0][:0], n*from)[:n*from]
		piece := room[0]
		if _, err := f.data.ReadAt(piece, int64(at)*int64(from)); err != nil {
			return fmt.Errorf("tensor %q: %w", f.Name, err)
		}
		if f.as != f.dtype() || f.offset {
			room[1] = f.appendConverted(room[1][:0], piece, from)
			piece = room[1]
		}
		if err := use(at*to, piece); err != nil {
			return err
		}
		at += n
	}
	return nil
}

func (f *ggufFloats) appendConverted(dst, src []byte, size int) []byte {
	for element := range slices.Chunk(src, size) {
		x := widenFloat(f.Type, element)
		if f.offset {
			x-- // exactly, since it is a float32 sum with 1
		}
		if f.as == tensor.Float16 {
			dst = binary.LittleEndian.AppendUint16(dst, float16.Fromfloat32(x).Bits())
		} else {
			dst = binary.LittleEndian.AppendUint32(dst, math.Float32bits(x))
		}
	}
	return dst
}

func widenFloat(t gguf.Type, element []byte) float32 {
	switch t {
	case gguf.F16:
		return float16.Frombits(binary.LittleEndian.Uint16(element)).Float32()
	case gguf.BF16:
		return math.Float32frombits(uint32(binary.LittleEndian.Uint16(element)) << 16)
	}
	return math.Float32frombits(binary.LittleEndian.Uint32(element))
}

// readFloats returns a short tensor of float32.
func readFloats(t *gguf.Tensor, most int) ([]float32, error) {
	if t.Type != gguf.F32 || t.Len() > most {
		return nil, fmt.Errorf("tensor %s is %v %v, and must be F32, with at most %d elements", t.Name, t.Type, t.Shape, most)
	}
	data, done := t.Open()
	defer done()
	values := make([]float32, t.Len())
	return values, binary.Read(io.NewSectionReader(data, 0, t.Bytes()), binary.LittleEndian, values)
}
