package gguf

import (
	"fmt"
	"io"

	"github.com/reprise/reprise/internal/atomicfile"
)

// Type is the type of a tensor's elements.
type Type uint32

// The types that are not quantised.
const (
	F32  Type = 0
	F16  Type = 1
	BF16 Type = 30
)

// types has each type's name, and the weights and bytes in a block of those that are supported.
var types = map[Type]struct {
	name           string
	weights, bytes int
}{
	F32: {"F32", 1, 4}, F16: {"F16", 1, 2}, BF16: {"BF16", 1, 2},
	2: {"Q4_0", 32, 18}, 3: {"Q4_1", 32, 20}, 6: {"Q5_0", 32, 22}, 7: {"Q5_1", 32, 24}, 8: {"Q8_0", 32, 34},
	10: {"Q2_K", 256, 84}, 11: {"Q3_K", 256, 110}, 12: {"Q4_K", 256, 144}, 13: {"Q5_K", 256, 176}, 14: {"Q6_K", 256, 210},
	20: {"IQ4_NL", 32, 18}, 23: {"IQ4_XS", 256, 136},

	9: {name: "Q8_1"}, 15: {name: "Q8_K"}, 16: {name: "IQ2_XXS"}, 17: {name: "IQ2_XS"}, 18: {name: "IQ3_XXS"}, 19: {name: "IQ1_S"},
	21: {name: "IQ3_S"}, 22: {name: "IQ2_S"}, 24: {name: "I8"}, 25: {name: "I16"}, 26: {name: "I32"}, 27: {name: "I64"},
	28: {name: "F64"}, 29: {name: "IQ1_M"}, 34: {name: "TQ1_0"}, 35: {name: "TQ2_0"}, 39: {name: "MXFP4"}, 40: {name: "NVFP4"},
}

func (t Type) String() string {
	if known, ok := types[t]; ok {
		return known.name
	}
	return fmt.Sprintf("number %d", uint32(t))
}

// Supported reports whether tensors of a type can be read.
func (t Type) Supported() bool { return types[t].weights > 0 }

// Quantized reports whether a supported type has blocks of several weights.
func (t Type) Quantized() bool { return types[t].weights > 1 }

// Tensor is a tensor in a file.
type Tensor struct {
	Name  string
	Type  Type
	Shape []int // the outermost axis first

	part   *atomicfile.Reader
	offset int64
}

// Len returns the number of elements.
func (t *Tensor) Len() int {
	n := 1
	for _, size := range t.Shape {
		n *= size
	}
	return n
}

// Bytes returns the tensor's size in the file, or 0 if its type is not supported.
func (t *Tensor) Bytes() int64 {
	block := types[t.Type]
	return int64(t.Len()/max(block.weights, 1)) * int64(block.bytes)
}

// Open returns the tensor's bytes, which can be read until done is called, even if the
// [File] has been closed by then.
func (t *Tensor) Open() (data io.ReaderAt, done func()) {
	t.part.Retain()
	return io.NewSectionReader(t.part, t.offset, t.Bytes()), t.part.Release
}
