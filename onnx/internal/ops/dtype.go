package ops

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/onnx/internal/model"
	"github.com/reprise/reprise/tensor"
)

// DType returns the type that stands for an element type of the file: the one of the same name.
func (f *Facts) DType(e model.Elem) (tensor.DType, error) {
	if e == model.Float64 {
		if !f.Float32 {
			return 0, errors.New("type float64 is not supported; the option Float32 computes in float32 in its place")
		}
		return tensor.Float32, nil
	}
	for dt := range ir.NumDTypes {
		if dt.String() == e.String() {
			return tensor.DType(dt), nil
		}
	}
	return 0, fmt.Errorf("type %v is not supported", e)
}

// Usable says why a stored tensor cannot be a tensor or a variable, if it cannot.
func (f *Facts) Usable(t *model.Tensor) error {
	_, err := f.stored(t)
	return err
}

// Tensor returns a copy of a stored tensor, which is known.
func (f *Facts) Tensor(t *model.Tensor) (*tensor.Tensor, error) {
	s, err := f.stored(t)
	if err != nil {
		return nil, err
	}
	data, err := exec.Gather(s, s.shape.Len()*s.dt.Size())
	if err != nil {
		return nil, err
	}
	if s.dt.IsFloat() && s.shape.Len() == 1 { // a kernel has such a number in its code
		return tensor.Full(tensor.DType(s.dt), s.dt.Float64(s.dt.At(data, 0)), s.shape...), nil
	}
	return (*tensor.Tensor)(trace.FromBlob(s.dt, s.shape, exec.HostBlob(data))), nil
}

// Variable returns a stored tensor as a variable, which goes from the file to the device at its first use.
func (f *Facts) Variable(t *model.Tensor, trainable bool) (*tensor.Variable, error) {
	s, err := f.stored(t)
	if err != nil {
		return nil, err
	}
	return (*tensor.Variable)(exec.NewVariable(s.dt, s.shape, trainable, s)), nil
}

// storedTensor is an exec.Source in a model's file.
type storedTensor struct {
	from  *model.Tensor
	dt    ir.DType
	shape ir.Shape
}

func (f *Facts) stored(t *model.Tensor) (*storedTensor, error) {
	dt, err := f.DType(t.Elem)
	shape := ir.Shape(convertEach(t.Dims, clampInt))
	switch {
	case err != nil:
		return nil, err
	case len(shape) > trace.MaxRank || !shape.Possible():
		return nil, fmt.Errorf("a tensor may have at most %d axes and %d elements", trace.MaxRank, ir.MaxElements)
	}
	return &storedTensor{t, ir.DType(dt), shape}, nil
}

func (*storedTensor) Release() {}

func (s *storedTensor) Pieces(size int, use func(offset int, piece []byte) error) error {
	return s.from.View(func(raw []byte) error {
		total, widening := s.shape.Len()*s.dt.Size(), s.from.Elem.Bits()/8/s.dt.Size()
		piece := ir.NewBytes(min(size, total)) // the file's bytes are not aligned
		for offset := 0; offset < total; offset += size {
			piece = piece[:min(size, total-offset)]
			s.convert(piece, raw[offset*widening:])
			if err := use(offset, piece); err != nil {
				return err
			}
		}
		return nil
	})
}

// convert fills a piece from the start of some of the file's elements.
func (s *storedTensor) convert(piece, raw []byte) {
	switch s.from.Elem {
	case model.Float64:
		for i := range len(piece) / 4 {
			v := math.Float64frombits(binary.LittleEndian.Uint64(raw[8*i:]))
			binary.LittleEndian.PutUint32(piece[4*i:], math.Float32bits(float32(v)))
		}
	case model.Bool:
		for i := range piece {
			piece[i] = min(raw[i], 1)
		}
	default:
		copy(piece, raw)
	}
}
