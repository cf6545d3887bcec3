package onnx

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"

	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/onnx/internal/model"
)

// Save writes the model as an ONNX file: the one that it was loaded from, with the values that its weights have now.
// Those are of one moment. However the process ends, path has the old model or the new one, whole.
//
// If the model had external data, that goes to one new file beside path, whose name starts with path's.
// The one that an earlier Save wrote for path is deleted, unless another model in the folder uses it.
func (m *Model) Save(path string) error {
	if err := m.save(path); err != nil {
		return fmt.Errorf("save %s: %w", path, err)
	}
	return nil
}

func (m *Model) save(path string) error {
	if m.program == nil {
		return errors.New("the model was not made by Load")
	}
	if _, err := m.program.With(m.Weights); err != nil {
		return err
	}
	// A function's tensor is a weight for each call of it.
	uses, all := make(map[*model.Tensor][]*exec.Variable), make([]*exec.Variable, 0, len(m.Weights))
	for _, name := range slices.Sorted(maps.Keys(m.Weights)) {
		t, v := m.program.Facts.Initializers[name], (*exec.Variable)(m.Weights[name])
		if t.Span == (model.Span{}) && v.Trainable() {
			return fmt.Errorf("weight %q is not one of the file's", name)
		}
		uses[t], all = append(uses[t], v), append(all, v)
	}
	return trace.Read(all, func(r *exec.Reader) error {
		changed := make(map[*model.Tensor]model.Elements, len(uses))
		for t, vs := range uses {
			changed[t] = func(w io.Writer) error { return writeWeight(w, r, t, vs) }
		}
		return m.file.Save(path, changed)
	})
}

// writeWeight writes the value of the variables that stand for a tensor, in its type.
func writeWeight(w io.Writer, r *exec.Reader, t *model.Tensor, vs []*exec.Variable) error {
	if len(vs) == 1 && t.Elem != model.Float64 {
		return r.Dump(vs[0], w)
	}
	value, err := r.Load(vs[0])
	if err != nil {
		return err
	}
	for _, v := range vs[1:] {
		if other, err := r.Load(v); err != nil {
			return err
		} else if !bytes.Equal(value, other) {
			return errors.New("the calls of the function that has it now have different values for it")
		}
	}
	if t.Elem == model.Float64 {
		if value, err = widen(value, t); err != nil {
			return err
		}
	}
	_, err = w.Write(value)
	return err
}

// widen returns float32s as float64s. Each that has not changed keeps the precision that it had in the file.
func widen(narrow []byte, original *model.Tensor) (wide []byte, err error) {
	if err := original.View(func(raw []byte) error { wide = slices.Clone(raw); return nil }); err != nil {
		return nil, err
	}
	for i := range len(narrow) / 4 {
		was, is := math.Float64frombits(binary.LittleEndian.Uint64(wide[8*i:])), binary.LittleEndian.Uint32(narrow[4*i:])
		if math.Float32bits(float32(was)) != is {
			binary.LittleEndian.PutUint64(wide[8*i:], math.Float64bits(float64(math.Float32frombits(is))))
		}
	}
	return wide, nil
}
