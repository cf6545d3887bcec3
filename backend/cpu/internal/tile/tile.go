// Package tile evaluates a kernel's values over small rectangles of points, one
// vector operation at a time.
//
// A [Layout] deals the kernel's dimensions out to three axes. A tile spans part
// of two of them, Rows and Cols, at one position on the third, Fixed. Each value
// is computed only along the axes that it varies on, so a constant is one
// number and a row's mean one number a row. A value is a pointer and a stride:
// it lies in an operand if it is contiguous there, and otherwise in a register
// that is reused as soon as the value is dead.
package tile

import (
	"unsafe"

	"github.com/reprise/reprise/graph/kernel"
)

// Layout says how a kernel's points are cut into tiles.
type Layout struct {
	// Each axis is the row-major index of some of the kernel's dimensions.
	// Nothing that a program computes varies along those left out.
	Fixed, Rows, Cols []int

	Height, Width int // of the largest tile
}

// Spec says which part of a kernel a program computes.
type Spec struct {
	Layout

	// Inputs are values that the caller supplies, in Machine.In, and Outputs
	// values that it receives, in Machine.Out. They fill the tile, except that
	// an output which is a reduction has an element for each row or column.
	Inputs, Outputs []int

	// Stores says that the program does the kernel's stores.
	Stores bool

	// Folded says that a tile is all of one reduction, whose K is folded into Rows and Cols.
	// Whatever the kernel loads or stores along Cols has no gaps between its rows.
	Folded bool

	// Holder, if set, is the store in whose elements the first input lies. No
	// other store may take that input as it is, unless this one does too.
	Holder *kernel.Store
}

// Tile is a rectangle of points.
type Tile struct {
	Row, Height int
	Col, Width  int
}

// Block is a matrix whose rows are contiguous.
type Block struct {
	Data   unsafe.Pointer
	Stride int // between rows, in bytes; not negative
}

// BlockOf returns the matrix at the start of s, with rows stride elements apart.
func BlockOf[T any](s []T, stride int) Block {
	return Block{unsafe.Pointer(&s[0]), stride * int(unsafe.Sizeof(s[0]))}
}

func (b Block) row(i int) unsafe.Pointer { return unsafe.Add(b.Data, i*b.Stride) }

// Slice returns the n elements at p.
func Slice[T any](p unsafe.Pointer, n int) []T { return unsafe.Slice((*T)(p), n) }

// cacheLine is the alignment of registers and buffers.
const cacheLine = 64

// Aligned returns new memory that starts on a cache line.
func Aligned(bytes int) []byte {
	b := make([]byte, bytes+cacheLine)
	skip := int(-uintptr(unsafe.Pointer(&b[0])) % cacheLine)
	return b[skip : skip+bytes]
}

// Extent returns the number of points that some of k's dimensions span.
func Extent(k *kernel.Kernel, dims []int) int {
	n := 1
	for _, d := range dims {
		n *= k.Dims[d].Size
	}
	return n
}

// shape is the set of a tile's axes along which a value varies.
type shape uint8

const (
	uniform shape = 0
	perRow  shape = 1
	perCol  shape = 2
	full          = perRow | perCol
)

// size returns the rows and columns that a value of shape s has in a tile.
func (s shape) size(height, width int) (int, int) {
	if s&perRow == 0 {
		height = 1
	}
	if s&perCol == 0 {
		width = 1
	}
	return height, width
}

// along returns the axis on which the elements of a value of shape s are
// neighbours in memory.
func (s shape) along() shape {
	if s == full {
		return perCol
	}
	return s
}
