package simd

import "encoding/binary"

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
	const (
		ones  = 0x0001000100010001
		bytes = 0xff * ones // the low one of each 16 bits
	)
	r := integersFor(a.bits)
	size := r.blockWords()
	for b, scale := range first(x.Scales, a.blocks) {
		fields, out := (*[BlockSize]byte)(x.Fields[b*BlockSize:]), a.words[b*a.step:][:size]
		var sums uint64 // four, of fields plus 128
		for i := range BlockSize / 8 {
			v := binary.LittleEndian.Uint64(fields[8*i:])
			even, odd := v&bytes, v>>8&bytes
			sums += (even ^ 0x80*ones) + (odd ^ 0x80*ones)
			switch {
			case r.wide:
				even, odd = even|even&(0x80*ones)*0x1fe, odd|odd&(0x80*ones)*0x1fe // their signs extended
				*(*[4]uint32)(out[4*i:]) = [4]uint32{uint32(even), uint32(odd), uint32(even >> 32), uint32(odd >> 32)}
			case a.bits == 4:
				*(*[2]uint32)(out[2*i:]) = [2]uint32{lowBytes(even), lowBytes(odd)}
			default:
				*(*[2]uint32)(out[2*i:]) = [2]uint32{uint32(v), uint32(v >> 32)}
			}
		}
		out[size-2], out[size-1] = uint32(scale)<<16, (128*BlockSize-uint32(sums*ones>>48))<<(a.bits-1)
	}
}

// lowBytes joins four 16-bit numbers that are below 256.
func lowBytes(v uint64) uint32 {
	v |= v >> 8
	return uint32(v&0xffff | v>>16&0xffff0000)
}
