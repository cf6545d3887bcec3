package simd

import (
	"encoding/binary"
	"math"

	"github.com/reprise/reprise/graph/quant"
)

// RoundBlocks sets dst, which is [quant.Int8], to the blocks nearest to x, which is not
// empty. It has the bits of ir's RoundToBlocks.
func RoundBlocks(dst Quantized, x []float32) {
	dst.check(1, 0, len(x)/BlockSize)
	use.roundBlocks(dst.Fields, dst.Scales, x, len(x)/BlockSize)
}

func roundBlocksGo(fields, scales []byte, x []float32, blocks int) {
	for b := range blocks {
		block := x[b*BlockSize:][:BlockSize]
		peak := fold(block, 0, func(peak, v float32) float32 { return max(peak, v, -v) })
		scale := toBFloat16(max(peak*(1.0/127), 0x1p-100))
		binary.LittleEndian.PutUint16(scales[2*b:], uint16(scale))
		inverse := 1 / fromBFloat16(scale)
		each(fields[b*BlockSize:][:BlockSize], func(i int) byte {
			if v := math.RoundToEven(float64(block[i] * inverse)); !math.IsNaN(v) {
				return byte(int8(v))
			}
			return 0
		})
	}
}

// Activations are rows of 8-bit blocks, laid out for MultiplyIntegers with weights
// of one format. The first blocks of all the rows come first, then the second, and so on.
//
// A block is its fields, in the order in which the weights' are decoded; its scale as a
// float; and a word for each group of weights that it meets. If those have offsets, that is
// the sum of its values. Otherwise it is the sum of its fields times minus the weights' zero
// point, since the processor may take weights as unsigned.
type Activations struct {
	words        []uint32
	layout       *quant.Layout // of the weights
	routines     *integerRoutines
	blocks, step int // in a row, and the words from one to the next
}

// steps returns the words of fields in a block.
func (a Activations) steps() int {
	if a.routines.wide {
		return BlockSize / 2
	}
	return BlockSize / 4
}

func (a Activations) blockWords() int { return a.steps() + 1 + BlockSize/a.layout.Group }

// activationsFor leaves room for an odd number of rows, so that a row's blocks
// spread over the cache's sets.
func activationsFor(f *quant.Format, rows, blocks int) Activations {
	a := Activations{layout: f.Layout, routines: useIntegers.formats[f.ID], blocks: blocks}
	a.step = (rows | 1) * a.blockWords()
	return a
}

// ActivationWords returns the length of the memory that NewActivations takes.
func ActivationWords(f *quant.Format, rows, blocks int) int {
	return blocks * activationsFor(f, rows, blocks).step
}

// NewActivations returns rows of so many blocks in memory, for weights of a format.
func NewActivations(memory []uint32, f *quant.Format, rows, blocks int) Activations {
	a := activationsFor(f, rows, blocks)
	a.words = first(memory, blocks*a.step)
	return a
}

// From returns the rows of a from i on.
func (a Activations) From(i int) Activations {
	a.words = a.words[i*a.blockWords():]
	return a
}

// columns returns up to n blocks of each row, from one on.
func (a Activations) columns(from, n int) Activations {
	a.words, a.blocks = a.words[from*a.step:], min(n, a.blocks-from)
	return a
}

// SetRow sets the first row of a to the first blocks of x, which is [quant.Int8].
func (a Activations) SetRow(x Quantized) {
	checkMatrix(a.words, a.blocks, a.step, a.blockWords(), 1)
	x.check(1, 0, a.blocks)
	orders := &partOrders
	if a.layout.Bits == 8 {
		orders = &byteOrders
	}
	order := orders.narrow
	if a.routines.wide {
		order = orders.wide
	}
	a.routines.layOut(a.words, a.step, x.Fields, x.Scales, a.blocks, order)
}

// fieldOrders are the orders in which each 16 weights are decoded. A widened field takes two bytes.
type fieldOrders struct{ narrow, wide []byte }

var (
	byteOrders = newFieldOrders(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15)
	partOrders = newFieldOrders(0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15)
)

func newFieldOrders(narrow ...byte) fieldOrders {
	var wide []byte
	for o := narrow; len(o) > 0; o = o[4:] {
		wide = append(wide, o[0], o[0], o[2], o[2], o[1], o[1], o[3], o[3])
	}
	return fieldOrders{narrow, wide}
}
