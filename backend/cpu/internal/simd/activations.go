package simd

import "math"

// RoundBlocks sets dst, which has 8 bits, to the blocks nearest to x. It has the
// bits of ir's RoundToBlocks.
func RoundBlocks(dst Quantized, x []float32) {
	dst = dst.Blocks(0, len(x)/BlockSize)
	use.roundBlocks(dst.Fields, dst.Scales, x)
}

func roundBlocksGo(fields []byte, scales []BFloat16, x []float32) {
	for b := range scales {
		block := x[b*BlockSize:][:BlockSize]
		peak := fold(block, 0, func(peak, v float32) float32 { return max(peak, v, -v) })
		scales[b] = toBFloat16(max(peak*(1.0/127), 0x1p-100))
		inverse := 1 / fromBFloat16(scales[b])
		each(fields[b*BlockSize:][:BlockSize], func(i int) byte {
			if v := math.RoundToEven(float64(block[i] * inverse)); !math.IsNaN(v) {
				return byte(int8(v))
			}
			return 0
		})
	}
}

// Activations are rows of 8-bit blocks, laid out for MultiplyIntegers with weights
// of one width. The first blocks of all the rows come first, then the second, and so on.
//
// A block is its fields, in the order in which the weights' are decoded; its scale as a
// float; and the sum of its fields times minus the weights' zero point, since the
// processor may take weights as unsigned.
type Activations struct {
	words        []uint32
	bits         int // of the weights
	blocks, step int // in a row, and the words from one to the next
}

func (r *integerRoutines) blockWords() int {
	if r.wide {
		return BlockSize/2 + 2
	}
	return BlockSize/4 + 2
}

// activationStep leaves room for an odd number of rows, so that a row's blocks
// spread over the cache's sets.
func activationStep(bits, rows int) int { return (rows | 1) * integersFor(bits).blockWords() }

// ActivationWords returns the length of the memory that NewActivations takes.
func ActivationWords(bits, rows, blocks int) int { return blocks * activationStep(bits, rows) }

// NewActivations returns rows of so many blocks in memory, for weights of so many bits.
func NewActivations(memory []uint32, bits, rows, blocks int) Activations {
	return Activations{first(memory, ActivationWords(bits, rows, blocks)), bits, blocks, activationStep(bits, rows)}
}

// From returns the rows of a from i on.
func (a Activations) From(i int) Activations {
	a.words = a.words[i*integersFor(a.bits).blockWords():]
	return a
}

// columns returns up to n blocks of each row, from one on.
func (a Activations) columns(from, n int) Activations {
	a.words, a.blocks = a.words[from*a.step:], min(n, a.blocks-from)
	return a
}

// SetRow sets the first row of a to the first blocks of x, which has 8 bits.
func (a Activations) SetRow(x Quantized) {
	r := integersFor(a.bits)
	checkMatrix(a.words, a.blocks, a.step, r.blockWords(), 1)
	x, order := x.Blocks(0, a.blocks), fieldOrders[a.bits]
	if r.wide {
		order = wideOrder
	}
	r.layOut(a.words, a.step, x.Fields, x.Scales, order)
}

// The orders in which each 16 weights are decoded. A widened field takes two bytes.
var (
	fieldOrders = [...][]byte{
		8: {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15},
		4: {0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15},
	}
	wideOrder = []byte{0, 0, 2, 2, 1, 1, 3, 3, 4, 4, 6, 6, 5, 5, 7, 7, 8, 8, 10, 10, 9, 9, 11, 11, 12, 12, 14, 14, 13, 13, 15, 15}
)
