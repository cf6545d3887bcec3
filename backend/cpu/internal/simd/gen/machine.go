package main

// The machine has as many registers of each kind as are asked for, numbered
// from 1. A routine that keeps too many alive at once fails to generate.
type (
	word   int // an integer or an address
	vector int // lanes of 32 bits, in groups of four: vec4s
	mask   int // a truth value for each lane
)

// An address is base + index + offset, in bytes. There need be no index.
type address struct {
	base, index word
	offset      int
}

// A format is a way of storing a lane in memory.
type format int

const (
	f32  format = iota
	bf16        // the lane's upper half; a store does not round
	f16         // converted; a store rounds to nearest
	u8          // an integer from 0 to 255
)

func (f format) size() int { return [...]int{4, 2, 2, 1}[f] }

// A part is the first count lanes of a vector: at least one, and perhaps all.
// Memory for the others is not touched, and they load as zero.
type part struct {
	count word
	state int // a register that the machine has prepared
}

// An opcode makes a vector from one or two others.
type opcode int

const (
	opAdd opcode = iota
	opSub
	opMul
	opDiv
	opMax     // NaN if either is, and +0 over −0
	opMin     // likewise
	opAtMost  // a quicker opMin, for a second operand that is not NaN
	opAtLeast // likewise opMax
	opSqrt
	opFloor
	opRound
	opAnd
	opOr
	opXor
	opAddInt
	opSubInt
	opMaxInt
	opShuffleBytes // in each vec4, byte i is the first operand's that the second's byte i names
	opFromInt
	opFromFloat16  // in a lane's upper half
	opDotHalves    // the sum of the products of a lane's two signed 16-bit halves; x86 only
	opDotBytePairs // in each half, the sum of two unsigned bytes times two signed ones; x86 only
	opAddHalves    // x86 only
	opZipLow       // in each vec4, a0 b0 a1 b1
	opZipHigh      // a2 b2 a3 b3
	opJoinLow      // a0 a1 b0 b1
	opJoinHigh     // a2 a3 b2 b3
	opEvens        // the even lanes of all of a, and then those of b
	opReverse      // all the lanes, from the last

	opToInt // truncates a float that an int32 can hold
	opMinInt
	opMulInt
	opMulHalves  // each 16 bits alone
	opMulHigh    // the upper 32 bits of an unsigned product
	opShiftLeft  // by the second operand, as unsigned; from 32 on, all bits are shifted out
	opShiftRight // likewise, and copies the sign

	// These treat a vector as bytes, which are unsigned.
	opAddBytes
	opSubBytes
	opMaxBytes
	opMinBytes

	// These treat a vector as half as many lanes, of 64 bits.
	opWidenLow     // the first half of the floats
	opWidenHigh    // the second
	opNarrow       // rounds those of a, and then those of b, to floats
	opWidenIntsLow // as opWidenLow, from int32s
	opWidenIntsHigh
	opNarrowToInts // as opNarrow, but truncates to int32s; 2³¹ wraps around
	opAdd64
	opSub64
	opMul64
	opDiv64
	opAtMost64
	opAtLeast64
	opFloor64
	opAddInt64
	opSubInt64
	opMaxInt64
	opMinInt64
	opShiftLeft64  // by the second operand, as unsigned; from 64 on, all bits are shifted out
	opShiftRight64 // likewise, and brings in zeros
)

// A relation compares floats or words. All are false with a NaN.
type relation int

const (
	less relation = iota
	lessEqual
	equal
	greaterEqual
	greater
)

type shift int

const (
	left shift = iota
	right
	rightSigned
	leftHalves        // each 16 bits alone; x86 only
	rightSignedHalves // likewise
	left64            // each 64 bits alone
	right64
)

// A machine translates instructions for one instruction set.
type machine interface {
	lanes() int
	vectorRegisters() int

	begin(name, signature string)
	end()
	assembly() (string, error)

	arg(name string) word       // an int, a bool or the address of a slice
	setArg(name string, w word) // for arg to load from then on
	length(name string) word
	floatArg(name string) vector // in every lane
	result(v vector)             // lane 0, or for an int64 the first two

	number(n int) word
	clone(w word) word
	plus(a, b word) word
	increase(w, by word)
	decrease(w, by word)
	increaseBy(w word, n int)
	multiply(w, by word)
	shiftWord(w word, n int)
	label(name string)
	jump(label string)
	jumpIf(w word, r relation, n int, label string)

	part(count word) *part
	inPart(p *part) mask
	load(f format, a address, p *part) vector // whole, if p is nil
	store(f format, a address, v vector, p *part)
	broadcast(a address) vector
	broadcastHalf(f format, a address) vector
	signedBytes(a address) vector
	loadVec4s(a []address, n int) []vector // n from each address, which has a vec4 of each vector; only AVX-512 takes 2
	storeVec4(a address, v vector, vec4 int)
	storeLane(a address, v vector) // lane 0
	prefetch(a address)
	gather(base word, places vector) vector // places are signed, and count floats

	// topBits gives each lane the word that holds one of the bits from a on, shifted left
	// until that bit is its highest. The bits of each eight lanes are in one word.
	topBits(a address, bits []int) vector

	zero() vector
	bits(b uint32) vector // in every lane
	bits64(b uint64) vector
	op(o opcode, args ...vector) vector
	update(o opcode, acc, v vector) // acc = o(acc, v)
	shift(s shift, v vector, n int) vector
	lowerLanes(v vector, n int) vector // lane i < n is v's lane i + n, and the others move alike; n is a power of 2
	compare(r relation, a, b vector) mask
	compareInts(r relation, a, b vector) mask // for greater and equal
	nonzero(v vector) mask                    // for v loaded from u8
	where(m mask, a, b vector) vector

	// addProduct adds a·b to acc, rounding once. addMultiples does so for each
	// acc[i] and b[i], with the one float at a.
	addProduct(acc, a, b vector)
	addProduct64(acc, a, b vector)
	addMultiples(acc []vector, a address, b []vector)

	// addByteDots adds to each lane of each acc[i] the products of that lane's bytes
	// in b[i] with the four signed ones at a. See byteDots.
	addByteDots(acc []vector, a address, b []vector)
}
