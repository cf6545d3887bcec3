package gguf

import (
	"fmt"
	"io"

	"github.com/reprise/reprise/graph/quant"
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

// A block is a type's name, and its weights and bytes if it is supported.
type block struct {
	name           string
	weights, bytes int
}

func init() {
	for _, f := range quant.Formats {
		if f.GGUFBytes > 0 {
			types[Type(f.GGUFType())] = block{f.Name, f.Block, f.GGUFBytes}
		}
	}
}

// types gets the quantised types that are supported from the table of formats.
var types = map[Type]block{
	F32: {"F32", 1, 4}, F16: {"F16", 1, 2}, BF16: {"BF16", 1, 2},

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
	b := types[t.Type]
	return int64(t.Len()/max(b.weights, 1)) * int64(b.bytes)
}

// Open returns the tensor's bytes, which can be read until done is called, even if the
// [File] has been closed by then.
func (t *Tensor) Open() (data io.ReaderAt, done func()) {
	t.part.Retain()
	return io.NewSectionReader(t.part, t.offset, t.Bytes()), t.part.Release
}
