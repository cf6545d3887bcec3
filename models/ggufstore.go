package models

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/internal/hub"
	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/models/internal/gguf"
	"github.com/reprise/reprise/models/internal/setting"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/nn/weights"
	"github.com/reprise/reprise/tensor"
)

// ggufStore is the weightStore of a GGUF file. It undoes what llama.cpp's converter does to
// the weights of transformers, so the model, and an adapter for it, are the same from both.
type ggufStore struct {
	path      string
	file      *gguf.File
	tensors   map[string]ggufTensor // by their names in transformers
	quantized map[string]*nn.Quantized

	samplingRefusal error // for [LM.Defaults]
}

// findGGUF returns the path of the GGUF file that a model's name stands for, or "".
func findGGUF(ctx context.Context, model string, progress func(hub.Progress)) (string, error) {
	name, tag := hub.CutTag(model)
	switch {
	case tag == "" && gguf.Is(model):
		return model, nil
	case tag == "":
		return "", nil
	}
	if info, err := os.Stat(name); err == nil && !info.IsDir() {
		return "", fmt.Errorf("%s is one file, so give it without :%s", name, tag)
	}
	repo, err := hub.Open(name, progress)
	if err != nil {
		return "", err
	}
	return repo.Pick(ctx, func(names []string) ([]string, error) { return gguf.Pick(names, tag) })
}

// openGGUF gives files a GGUF file's configuration and weights.
func (files *modelFiles) openGGUF(path string) error {
	file, err := gguf.Open(path)
	if err != nil {
		return err
	}
	s := &ggufStore{path: path, file: file, tensors: make(map[string]ggufTensor), quantized: make(map[string]*nn.Quantized)}
	files.gguf = s
	a, name, ok := ggufArchitectureOf(file)
	if !ok {
		return file.Err()
	}
	text, headWidth, err := a.configOf(file, name)
	if err != nil {
		return err
	}
	s.samplingRefusal = checkGGUFSampling(file)
	file.Values = nil // the tokenizer reads its own
	for _, name := range slices.Sorted(maps.Keys(file.Tensors)) {
		if err := s.add(a, file.Tensors[name], headWidth, files.bits); err != nil {
			return err
		}
	}
	files.config, err = parseConfig(text)
	return err
}

// ggufArchitectureOf returns a file's architecture and its name, or has the file refuse that.
func ggufArchitectureOf(file *gguf.File) (a ggufArchitecture, name string, known bool) {
	if gguf.Get(&file.Metadata, "general.type", "model") != "model" {
		file.Refuse("general.type", "give the file of the model itself")
	}
	name = gguf.Get(&file.Metadata, "general.architecture", "")
	if a, known = ggufArchitectures[name]; !known {
		file.Refuse("general.architecture", "it must be "+setting.Choices(ggufArchitectures))
	}
	return a, name, known
}

// isGGUFRope reports whether a tensor has factors of the rotary frequencies, which are part of the configuration.
func isGGUFRope(name string) bool {
	return name == ggufRope || name == ggufRopeShort || name == ggufRopeLong
}

func (s *ggufStore) add(a ggufArchitecture, stored *gguf.Tensor, headWidth, bits int) error {
	name, layer := a.names.translate(stored.Name)
	switch {
	case !stored.Type.Supported():
		return setting.Refusal(fmt.Sprintf("tensor %q is of type %v, which is not supported; use a file such as Q4_K_M, Q8_0 or IQ4_XS", stored.Name, stored.Type))
	case stored.Type.Quantized() && bits != 0:
		return fmt.Errorf("it is already quantised (tensor %q is %v), and rounding it again would lose more; "+
			"load it without --quantize or models.Quantize", stored.Name, stored.Type)
	case isGGUFRope(stored.Name):
		return nil
	case name == "":
		return setting.Refusal(fmt.Sprintf("it has a tensor %q, which is not supported", stored.Name))
	}
	t := ggufTensor{Tensor: stored, shape: stored.Shape, offset: a.normOffset && strings.HasSuffix(layer, "norm")}
	if last := len(t.shape) - 1; last > 1 {
		t.shape = []int{t.Len() / t.shape[last], t.shape[last]}
	}
	if a.interleaved && (layer == "attn_q" || layer == "attn_k") {
		if t.head = headWidth; headWidth < 2 || headWidth%2 != 0 || t.shape[0]%headWidth != 0 {
			return fmt.Errorf("tensor %q is %v, which is not whole heads of %d, in pairs", t.Name, t.shape, headWidth)
		}
	}
	s.tensors[name] = t
	return nil
}

func (s *ggufStore) Names() []string { return slices.Sorted(maps.Keys(s.tensors)) }

func (s *ggufStore) Info(name string) (weights.Info, error) {
	t, ok := s.tensors[name]
	if !ok {
		return weights.Info{}, fmt.Errorf("it has no tensor for %s", name)
	}
	return weights.Info{DType: t.dtype(), Shape: t.shape}, nil
}

func (s *ggufStore) Quantized(name string) (_ *nn.Quantized, err error) {
	if t, ok := s.tensors[name]; ok && t.Type.Quantized() && len(t.shape) == 2 && s.quantized[name] == nil {
		blocks, done := t.open()
		s.quantized[name], err = nn.ReadQuantized(t.Type.String(), t.shape[0], t.shape[1], blocks, done)
	}
	return s.quantized[name], err
}

// Identical is never needed: a file whose embeddings are tied has just one of them.
func (*ggufStore) Identical(_, _ string) bool { return false }

func (s *ggufStore) Fill(variables map[string]*tensor.Variable, ignored func(string) bool) error {
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		switch t, ok := s.tensors[name]; {
		case !ok:
			return fmt.Errorf("it has no tensor for %s", name)
		case !slices.Equal(t.shape, variables[name].Shape()):
			return fmt.Errorf("tensor %q is %v in the file and %v in the model", t.Name, t.shape, variables[name].Shape())
		case t.Type.Quantized():
			return setting.Refusal(fmt.Sprintf("tensor %q is of type %v, which is supported only in linear layers and embeddings", t.Name, t.Type))
		}
	}
	for _, name := range s.Names() {
		if variables[name] == nil && !ignored(name) {
			return fmt.Errorf("it has a tensor %q, for which the model has no place", s.tensors[name].Name)
		}
	}
	var err error
	for name, v := range variables {
		err = cmp.Or(err, trace.StoreFrom((*exec.Variable)(v), s.tensors[name].floats(v.DType())))
	}
	return err
}

func (s *ggufStore) Close() error {
	s.file.Close()
	return nil
}

// explain tells the reader of an error in the configuration where that came from.
func (*ggufStore) explain(err error) error {
	if err != nil && strings.Contains(err.Error(), setting.ConfigFile) {
		return errors.Join(err, errors.New("in a GGUF file, the keys of its header stand for "+setting.ConfigFile))
	}
	return err
}

// ggufTensor is a tensor, with what makes it transformers' again.
type ggufTensor struct {
	*gguf.Tensor
	shape  []int // with stacked experts as one matrix
	head   int   // if its rows are interleaved, those in a head
	offset bool  // 1 is subtracted
}

func (t ggufTensor) dtype() tensor.DType {
	switch {
	case t.Type == gguf.F16 && !t.offset:
		return tensor.Float16
	case t.Type == gguf.BF16 && !t.offset:
		return tensor.BFloat16
	}
	return tensor.Float32
}

func (t ggufTensor) open() (data io.ReaderAt, done func()) {
	if data, done = t.Open(); t.head > 0 {
		data = halves{data, t.Bytes() / int64(t.shape[0]), int64(t.head)}
	}
	return data, done
}

// halves reads a matrix with each head's even rows before its odd ones. llama.cpp rotates
// neighbours against each other, and transformers a head's halves.
type halves struct {
	matrix    io.ReaderAt
	row, head int64 // the bytes in a row, and the rows in a head
}

func (h halves) ReadAt(data []byte, offset int64) (n int, _ error) {
	for n < len(data) {
		row, within := (offset+int64(n))/h.row, (offset+int64(n))%h.row
		i := row % h.head
		stored := row - i + i%(h.head/2)*2 + i/(h.head/2)
		got, err := h.matrix.ReadAt(data[n:][:min(int64(len(data)-n), h.row-within)], stored*h.row+within)
		if n += got; err != nil {
			return n, err
		}
	}
	return n, nil
}
