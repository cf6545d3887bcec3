package quantize

import (
	"encoding/binary"

	"github.com/reprise/reprise/graph/quant"
)

// A FileBlock is a format's block as GGUF stores it, with its fields and scales together.
type FileBlock struct {
	Format *quant.Format

	// Each of these writes one plane's share of a block, as [quant.Layout] has it.
	planes [2]func(dst, block []byte)
}

// FileBlocks has GGUF's quantised types. In all of them the weights that share a byte
// are 16 or more apart, whereas a plane keeps each 32 together.
var FileBlocks = []FileBlock{
	{quant.Q40, planes(fields32(2, 0), leading(2))},
	{quant.Q41, planes(fields32(4, 0), leading(4))},
	{quant.Q50, planes(fields32(6, 2), leading(2))},
	{quant.Q51, planes(fields32(8, 4), leading(4))},
	{quant.Q80, planes(func(dst, b []byte) { *(*[32]byte)(dst) = [32]byte(b[2:]) }, leading(2))},
	{quant.Q2K, planes(fieldsQ2K, scalesQ2K)},
	{quant.Q3K, planes(fieldsQ3K, scalesQ3K)},
	{quant.Q4K, planes(fieldsQ4K, scalesQ4K)},
	{quant.Q5K, planes(fieldsQ5K, scalesQ4K)},
	{quant.Q6K, planes(fieldsQ6K, scalesQ6K)},
	{quant.IQ4NL, planes(fields32(2, 0), leading(2))},
	{quant.IQ4XS, planes(fieldsIQ4XS, scalesIQ4XS)},
}

func planes(fields, scales func(dst, block []byte)) [2]func(dst, block []byte) {
	return [...]func(dst, block []byte){fields, scales}
}

var le = binary.LittleEndian

// A block of 32 has its floats, then perhaps a word with each weight's fifth bit, and
// then the nibbles: the first 16 weights are the low ones.
func fields32(nibblesAt, fifthAt int) func(dst, b []byte) {
	return func(dst, b []byte) {
		splitNibbles(dst, dst[8:], b[nibblesAt:][:16])
		if fifthAt > 0 { // transposes a 4×4 matrix of pairs of bits
			le.PutUint32(dst[16:], uint32(swap(swap(uint64(le.Uint32(b[fifthAt:])), 6, 0x00cc00cc), 12, 0xf0f0)))
		}
	}
}

func leading(n int) func(dst, b []byte) { return func(dst, b []byte) { copy(dst, b[:n]) } }

// Q2_K has 16 bytes of multiples, 64 of fields, a scale and a minimum.
func fieldsQ2K(dst, b []byte) {
	for run := range 8 {
		gatherPairs(dst[8*run:], b[16+run/4*32:], run%4*2)
	}
}

func scalesQ2K(dst, b []byte) {
	le.PutUint32(dst, le.Uint32(b[80:])^negateMinimum)
	copy(dst[4:], b[:16])
}

// negateMinimum is the sign of the second float16 in a word.
const negateMinimum = 1 << 31

// Q3_K has 32 bytes of third bits, 64 of pairs, the multiples' nibbles and top pairs, and a scale.
func fieldsQ3K(dst, b []byte) {
	for run := range 8 {
		gatherPairs(dst[12*run:], b[32+run/4*32:], run%4*2)
		gatherBits(dst[12*run+8:], b, run)
	}
}

func scalesQ3K(dst, b []byte) {
	le.PutUint32(dst, uint32(le.Uint16(b[108:])))
	for i := range 16 {
		dst[4+i] = (b[96+i%8]>>(i/8*4)&15 | b[104+i%4]>>(i/4*2)&3<<4) - 32
	}
}

// Q4_K has a scale, a minimum, 12 bytes of multiples, and then 32 bytes of nibbles for each 64 weights.
func fieldsQ4K(dst, b []byte) {
	for i := range 4 {
		splitNibbles(dst[32*i:], dst[32*i+16:], b[16+32*i:][:32])
	}
}

// The multiples have 6 bits. The first four of each kind are a word's low bits; the last
// four have their nibbles in the third word, and the rest in the bits that the first leave.
func scalesQ4K(dst, b []byte) {
	le.PutUint32(dst, le.Uint32(b)^negateMinimum)
	for kind := range 2 {
		first, nibbles := le.Uint32(b[4+4*kind:]), le.Uint32(b[12:])>>(4*kind)
		le.PutUint32(dst[4+8*kind:], first&0x3f3f3f3f)
		le.PutUint32(dst[8+8*kind:], nibbles&0x0f0f0f0f|first>>2&0x30303030)
	}
}

// Q5_K is Q4_K with 32 bytes of fifth bits before the nibbles.
func fieldsQ5K(dst, b []byte) {
	for i := range 4 {
		splitNibbles(dst[40*i:], dst[40*i+20:], b[48+32*i:][:32])
	}
	for run := range 8 {
		gatherBits(dst[20*run+16:], b[16:], run)
	}
}

// Q6_K has 128 bytes of nibbles, which pair weights that are 64 apart, then 64 bytes of
// top pairs, 16 multiples and a scale.
func fieldsQ6K(dst, b []byte) {
	for i := range 4 {
		run := i/2*4 + i%2
		splitNibbles(dst[24*run:], dst[24*(run+2):], b[32*i:][:32])
	}
	for run := range 8 {
		gatherPairs(dst[24*run+16:], b[128+run/4*32:], run%4*2)
	}
}

func scalesQ6K(dst, b []byte) {
	le.PutUint32(dst, uint32(le.Uint16(b[208:])))
	copy(dst[4:], b[192:208])
}

// IQ4_XS has a scale, the multiples' top pairs and nibbles, and 16 bytes for each 32 weights.
func fieldsIQ4XS(dst, b []byte) {
	for run := range 8 {
		splitNibbles(dst[16*run:], dst[16*run+8:], b[8+16*run:][:16])
	}
}

func scalesIQ4XS(dst, b []byte) {
	le.PutUint32(dst, uint32(le.Uint16(b)))
	for i := range 8 {
		dst[4+i] = (b[4+i/2]>>(i%2*4)&15 | b[2+i/4]>>(i%4*2)&3<<4) - 32
	}
}

// swap exchanges the bits of a mask with those that are some distance above them.
func swap(x uint64, distance int, mask uint64) uint64 {
	differ := (x ^ x>>distance) & mask
	return x ^ differ ^ differ<<distance
}

// unzip moves the even bytes to the low half, and the odd ones to the high half.
func unzip(x uint64) uint64 { return swap(swap(x, 8, 0x0000ff000000ff00), 16, 0xffff0000) }

// splitNibbles packs the low nibbles of src into low, in order, and the high ones into high.
func splitNibbles(low, high, src []byte) {
	for i := range len(src) / 8 {
		both := unzip(swap(le.Uint64(src[8*i:]), 4, 0x00f000f000f000f0))
		le.PutUint32(low[4*i:], uint32(both))
		le.PutUint32(high[4*i:], uint32(both>>32))
	}
}

// gatherPairs packs the two bits at a shift in each of 32 bytes into two words.
func gatherPairs(dst, src []byte, shift int) {
	for word := range 2 {
		const mask = 0x0303030303030303
		x := le.Uint64(src[16*word:])>>shift&mask | le.Uint64(src[16*word+8:])>>shift&mask<<4
		both := unzip(x)
		le.PutUint32(dst[4*word:], uint32(both|both>>30))
	}
}

// gatherBits packs the bit at a shift in each of 32 bytes into one word.
func gatherBits(dst, src []byte, shift int) {
	var x uint64
	for i := range 4 {
		x |= le.Uint64(src[8*i:]) >> shift & 0x0101010101010101 << (2 * i)
	}
	both := unzip(x)
	le.PutUint32(dst, uint32(both|both>>31))
}
