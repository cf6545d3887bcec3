// Package quant is the table of block-quantised formats of weights.
//
// A format is one row of [Formats]: a block size, a layout, and a plain decoder,
// which finds one weight with loads and arithmetic. That is enough for it to run
// on every backend. A backend may also have a faster decoder of its own for a
// format, which must give the same bits.
package quant

import "sync"

// Formats is the table. It does not change while graphs are built or run.
var Formats = []*Format{Int8, Int4, Q40, Q41, Q50, Q51, Q80, Q2K, Q3K, Q4K, Q5K, Q6K, IQ4NL, IQ4XS}

// Int8 and Int4 have two planes: signed integers, which fill each word from its
// low end, and a scale for each 32 of them. A weight is their exact product.
var (
	Int8 = &Format{
		Layout: &Layout{Bits: 8, Signed: true, Group: 32, Scale: BFloat16},

		ID: 8, Name: "int8", Block: 32, Planes: []Plane{{Int32, 8}, {BFloat16, 1}},
		Decode: func(i Value) Value {
			return i.Shr(2).Load(0, Int32).Signed(i.Mul(8).And(31), 8).Float().Mul(i.Shr(5).Load(1, BFloat16))
		},
	}
	Int4 = &Format{
		Layout: &Layout{Bits: 4, Signed: true, Group: 32, Scale: BFloat16},

		ID: 4, Name: "int4", Block: 32, Planes: []Plane{{Int32, 4}, {BFloat16, 1}},
		Decode: func(i Value) Value {
			return i.Shr(3).Load(0, Int32).Signed(i.Mul(4).And(31), 4).Float().Mul(i.Shr(5).Load(1, BFloat16))
		},
	}
)

// These hold exactly the weights of GGUF's types, in at most 6% more memory. Their IDs
// are 100 more than GGUF's. Fields and scales are moved apart, so that loads are aligned.
var (
	Q40 = Layout{Bits: 4, Zero: 8, Group: 32, Scale: Float16}.format(102, "Q4_0", 18)
	Q41 = Layout{Bits: 4, Group: 32, Scale: Float16, Offsets: true}.format(103, "Q4_1", 20)
	Q50 = Layout{Bits: 5, Zero: 16, Group: 32, Scale: Float16}.format(106, "Q5_0", 22)
	Q51 = Layout{Bits: 5, Group: 32, Scale: Float16, Offsets: true}.format(107, "Q5_1", 24)
	Q80 = Layout{Bits: 8, Signed: true, Group: 32, Scale: Float16}.format(108, "Q8_0", 34)

	// GGUF subtracts a minimum in three of these, so their offset is its negative.
	Q2K = Layout{Bits: 2, Group: 16, Scale: Float16, Offsets: true, Multiples: 4}.format(110, "Q2_K", 84)
	Q3K = Layout{Bits: 3, Zero: 4, Group: 16, Scale: Float16, Multiples: 8}.format(111, "Q3_K", 110)
	Q4K = Layout{Bits: 4, Group: 32, Scale: Float16, Offsets: true, Multiples: 8}.format(112, "Q4_K", 144)
	Q5K = Layout{Bits: 5, Group: 32, Scale: Float16, Offsets: true, Multiples: 8}.format(113, "Q5_K", 176)
	Q6K = Layout{Bits: 6, Zero: 32, Group: 16, Scale: Float16, Multiples: 8}.format(114, "Q6_K", 210)

	IQ4NL = Layout{Bits: 4, Levels: &nonLinear, Group: 32, Scale: Float16}.format(120, "IQ4_NL", 18)
	IQ4XS = Layout{Bits: 4, Levels: &nonLinear, Group: 32, Scale: Float16, Multiples: 8}.format(123, "IQ4_XS", 136)

	nonLinear = [16]int8{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}
)

// Format is a way to store weights, taken in row-major order, in blocks.
type Format struct {
	ID    int    // stands for it in exported files, and so can never change
	Name  string // stands for it in printed kernels, which key caches
	Block int    // weights in a block: a multiple of MinBlock

	// GGUFBytes is the size of a block in a GGUF file, or 0 if the format is not one of its types.
	GGUFBytes int

	// Planes are the arrays that hold the blocks, at most MaxPlanes. A format that
	// interleaves scales and weights has a single plane of bytes.
	Planes []Plane

	// Decode is the plain decoder. It returns weight i as a float, and loads only
	// from that weight's block.
	Decode func(i Value) Value

	// Layout, unless it is nil, describes the same planes for fast kernels.
	Layout *Layout

	once  sync.Once
	steps []Step
}

// MinBlock is the block of Int8 and Int4, and divides every other.
const MinBlock = 32

// MaxPlanes leaves room for an index and a result among a kernel's four operands,
// which is all that some devices can bind.
const MaxPlanes = 2

// Plane is an array that has PerBlock elements for each block.
type Plane struct {
	Type     Type
	PerBlock int
}

// Type is the type of a plane's elements, or of a step's result.
type Type uint8

// The types, which are those of package ir. Elements are little-endian.
const (
	Int32 Type = iota
	Float32
	Uint8
	Float16
	BFloat16
	Bool
)

// ByID returns the format that has an ID, or nil. Those of Int8 and Int4 are their bits.
func ByID(id int) *Format {
	for _, f := range Formats {
		if f.ID == id {
			return f
		}
	}
	return nil
}

// GGUFType returns the number that a GGUF file has for a format with GGUFBytes.
func (f *Format) GGUFType() uint32 { return uint32(f.ID - 100) }

func (f *Format) String() string { return f.Name }
