package main

import (
	"bytes"
	"errors"
	"fmt"
	"go/types"
	"regexp"
	"slices"
	"strings"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/pass"
	"github.com/mmcloughlin/avo/printer"
	"github.com/mmcloughlin/avo/reg"
)

// x86 is AVX2 with FMA and F16C, or AVX-512 F, BW, DQ and VL with BMI2.
type x86 struct {
	c         *build.Context
	avx512    bool
	regs      []reg.Register
	labels    int
	table     operand.Mem    // a vector of set lanes, a vector of clear ones, then constants
	size      int            // of table
	constants map[string]int // offsets in table
}

func newX86(lanes int) *x86 {
	x := &x86{c: build.NewContext(), avx512: lanes == 16, regs: []reg.Register{nil}, constants: map[string]int{}}
	x.table = x.c.StaticGlobal("table")
	x.c.DataAttributes(attr.RODATA | attr.NOPTR)
	x.constant(append(slices.Repeat([]uint32{1<<32 - 1}, 8), make([]uint32, 8)...)...)
	return x
}

// constant returns the place of some words in the table.
func (x *x86) constant(words ...uint32) operand.Mem {
	key := fmt.Sprint(words)
	if _, ok := x.constants[key]; !ok {
		x.constants[key] = x.size
		x.size += 4 * len(words)
		for _, w := range words {
			x.c.AppendDatum(operand.U32(w))
		}
	}
	return x.table.Offset(x.constants[key])
}

func (x *x86) lanes() int           { return pick(x.avx512, 16, 8) }
func (x *x86) vectorRegisters() int { return pick(x.avx512, 32, 16) }

func pick[T any](first bool, a, b T) T {
	if first {
		return a
	}
	return b
}

func (x *x86) begin(name, signature string) {
	x.labels = 0
	x.c.Function(name)
	x.c.Attributes(attr.NOSPLIT)
	x.c.SignatureExpr(signature)
}

func (x *x86) end() {
	x.c.VZEROUPPER()
	x.c.RET()
}

// needsAVX512 matches the registers that avo turns to when the first 16 run out.
var needsAVX512 = regexp.MustCompile(`\b[XY](1[6-9]|[23]\d)\b|Requires:.*AVX512`)

func (x *x86) assembly() (string, error) {
	file, err := x.c.Result()
	if err != nil {
		return "", err
	}
	if err := pass.Compile.Execute(file); err != nil {
		return "", err
	}
	out, err := printer.NewGoAsm(printer.Config{}).Print(file)
	if !x.avx512 {
		out = withAVXVNNI(out)
	}
	if !x.avx512 && needsAVX512.Match(out) {
		return "", errors.New("a routine has too many vectors alive, or an instruction that AVX2 lacks")
	}
	_, text, _ := strings.Cut(string(out), "\n\n") // avo's own header
	return text, err
}

var byteDot = regexp.MustCompile(`VPDPBUSD +Y(\d|1[0-5]), Y(\d|1[0-5]), Y(\d|1[0-5])\b`)

// withAVXVNNI gives each VPDPBUSD its VEX encoding. Go's assembler knows only the
// EVEX one, which needs AVX-512.
func withAVXVNNI(asm []byte) []byte {
	asm = bytes.ReplaceAll(asm, []byte("AVX512VL, AVX512VNNI"), []byte("AVX-VNNI"))
	return byteDot.ReplaceAllFunc(asm, func(text []byte) []byte {
		var signed, unsigned, acc uint32
		if _, err := fmt.Sscanf(string(text), "VPDPBUSD Y%d, Y%d, Y%d", &signed, &unsigned, &acc); err != nil {
			panic(err)
		}
		prefix := 0x507de2c4 ^ acc>>3<<15 ^ signed>>3<<13 ^ unsigned<<19 // its register bits are inverted
		return fmt.Appendf(nil, "LONG $%#08x; BYTE $%#02x // %s", prefix, 0xc0|acc&7<<3|signed&7, text)
	})
}

func (x *x86) name(r reg.Register) int {
	x.regs = append(x.regs, r)
	return len(x.regs) - 1
}

func (x *x86) newWord() (word, reg.Register) {
	r := x.c.GP64()
	return word(x.name(r)), r
}

func (x *x86) newVector() (vector, reg.VecVirtual) {
	r := pick(x.avx512, x.c.ZMM, x.c.YMM)()
	return vector(x.name(r)), r
}

func (x *x86) xmm(v vector) reg.Register { return x.regs[v].(reg.Vec).AsX() }

func (x *x86) mem(a address) operand.Mem {
	return operand.Mem{Base: x.regs[a.base], Index: x.regs[a.index], Scale: 1, Disp: a.offset}
}

func (x *x86) arg(name string) word {
	w, r := x.newWord()
	x.c.Load(firstWord(x.c.Param(name)), r)
	return w
}

func (x *x86) setArg(name string, w word) { x.c.Store(x.regs[w], firstWord(x.c.Param(name))) }

func (x *x86) length(name string) word {
	w, r := x.newWord()
	x.c.Load(x.c.Param(name).Len(), r)
	return w
}

func (x *x86) floatArg(name string) vector {
	v, r := x.newVector()
	x.c.VBROADCASTSS(resolve(x.c.Param(name)).Addr, r)
	return v
}

func (x *x86) result(v vector) {
	to := resolve(x.c.ReturnIndex(0))
	pick(to.Type.Kind() == types.Int64, x.c.VMOVSD, x.c.VMOVSS)(x.xmm(v), to.Addr)
}

func (x *x86) number(n int) word {
	w, r := x.newWord()
	x.c.MOVQ(operand.I32(n), r)
	return w
}

func (x *x86) clone(from word) word {
	w, r := x.newWord()
	x.c.MOVQ(x.regs[from], r)
	return w
}

func (x *x86) plus(a, b word) word {
	w, r := x.newWord()
	x.c.LEAQ(x.mem(address{base: a, index: b}), r)
	return w
}

func (x *x86) increase(w, by word)      { x.c.ADDQ(x.regs[by], x.regs[w]) }
func (x *x86) decrease(w, by word)      { x.c.SUBQ(x.regs[by], x.regs[w]) }
func (x *x86) increaseBy(w word, n int) { x.c.ADDQ(operand.I32(n), x.regs[w]) }
func (x *x86) multiply(w, by word)      { x.c.IMULQ(x.regs[by], x.regs[w]) }
func (x *x86) shiftWord(w word, n int)  { x.c.SHLQ(operand.U8(n), x.regs[w]) }
func (x *x86) label(name string)        { x.c.Label(name) }
func (x *x86) jump(label string)        { x.c.JMP(operand.LabelRef(label)) }
func (x *x86) prefetch(a address)       { x.c.PREFETCHT0(x.mem(a)) }

func (x *x86) jumpIf(w word, r relation, n int, label string) {
	x.c.CMPQ(x.regs[w], operand.I32(n))
	[...]func(operand.Op){x.c.JLT, x.c.JLE, x.c.JEQ, x.c.JGE, x.c.JGT}[r](operand.LabelRef(label))
}

func (x *x86) zero() vector {
	v, r := x.newVector()
	x.c.VXORPS(r, r, r)
	return v
}

func (x *x86) bits(b uint32) vector {
	v, r := x.newVector()
	x.c.VBROADCASTSS(x.constant(b), r)
	return v
}

func (x *x86) bits64(b uint64) vector {
	v, r := x.newVector()
	x.c.VBROADCASTSD(x.constant(uint32(b), uint32(b>>32)), r)
	return v
}

func (x *x86) op(o opcode, args ...vector) vector {
	v, r := x.newVector()
	if o == opFromFloat16 {
		x.c.VCVTPH2PS(x.narrow(bf16, args[0]), r)
		return v
	}
	x.compute(o, r, x.regs[args[0]], x.regs[args[len(args)-1]])
	return v
}

func (x *x86) update(o opcode, acc, v vector) { x.compute(o, x.regs[acc], x.regs[acc], x.regs[v]) }

func (x *x86) compute(o opcode, r, a, b reg.Register) {
	c := x.c
	switch o {
	case opAtMost, opAtLeast:
		// With a NaN or two zeros, these give the operand that is written first.
		pick(o == opAtMost, c.VMINPS, c.VMAXPS)(a, b, r)
	case opMin, opMax:
		// So the two orders differ only then, and their union is NaN or −0.
		_, s := x.newVector()
		_, t := x.newVector()
		pick(o == opMin, c.VMINPS, c.VMAXPS)(a, b, s)
		pick(o == opMin, c.VMINPS, c.VMAXPS)(b, a, t)
		c.VORPS(s, t, r)
		if o == opMax {
			c.VXORPS(s, t, s)
			c.VSUBPS(s, r, r) // −0 − −0 is +0
		}
	case opSqrt:
		c.VSQRTPS(a, r)
	case opFromInt:
		c.VCVTDQ2PS(a, r)
	case opEvens:
		const evens, swapMiddle operand.U8 = 0b10_00_10_00, 0b11_01_10_00
		c.VSHUFPS(evens, b, a, r)
		c.VPERMPD(swapMiddle, r, r)
		if x.avx512 {
			c.VSHUFF32X4(swapMiddle, r, r, r)
		}
	case opToInt:
		c.VCVTTPS2DQ(a, r)
	case opReverse:
		_, order := x.newVector()
		c.VMOVUPS(x.constant([]uint32{15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0}[16-x.lanes():]...), order)
		c.VPERMPS(a, order, r)
	case opMulHigh:
		x.mulHigh(r, a, b)
	case opWidenLow, opWidenHigh, opNarrow, opWidenIntsLow, opWidenIntsHigh, opNarrowToInts:
		x.convert(o, r, a, b)
	case opFloor64:
		if x.avx512 {
			c.VRNDSCALEPD(operand.U8(9), a, r)
		} else {
			c.VROUNDPD(operand.U8(9), a, r)
		}
	case opMaxInt64, opMinInt64:
		if x.avx512 {
			pick(o == opMaxInt64, c.VPMAXSQ, c.VPMINSQ)(b, a, r)
		} else {
			_, above := x.newVector()
			c.VPCMPGTQ(b, a, above)
			c.VBLENDVPD(above, pick(o == opMaxInt64, a, b), pick(o == opMaxInt64, b, a), r)
		}
	case opAtMost64, opAtLeast64:
		pick(o == opAtMost64, c.VMINPD, c.VMAXPD)(a, b, r)
	case opFloor, opRound:
		mode := pick[operand.U8](o == opFloor, 9, 8)
		if x.avx512 {
			c.VRNDSCALEPS(mode, a, r)
		} else {
			c.VROUNDPS(mode, a, r)
		}
	default:
		map[opcode]func(...operand.Op){
			opAdd: c.VADDPS, opSub: c.VSUBPS, opMul: c.VMULPS, opDiv: c.VDIVPS,
			opAnd: c.VANDPS, opOr: c.VORPS, opXor: c.VXORPS, opAddInt: c.VPADDD, opSubInt: c.VPSUBD, opDotHalves: c.VPMADDWD,
			opDotBytePairs: c.VPMADDUBSW, opAddHalves: c.VPADDW, opMaxInt: c.VPMAXSD, opShuffleBytes: c.VPSHUFB,
			opZipLow: c.VUNPCKLPS, opZipHigh: c.VUNPCKHPS, opJoinLow: c.VUNPCKLPD, opJoinHigh: c.VUNPCKHPD,
			opMinInt: c.VPMINSD, opMulInt: c.VPMULLD, opShiftLeft: c.VPSLLVD, opShiftRight: c.VPSRAVD,
			opAddBytes: c.VPADDB, opSubBytes: c.VPSUBB, opMaxBytes: c.VPMAXUB, opMinBytes: c.VPMINUB,
			opAdd64: c.VADDPD, opSub64: c.VSUBPD, opMul64: c.VMULPD, opDiv64: c.VDIVPD, opAddInt64: c.VPADDQ, opSubInt64: c.VPSUBQ,
			opMulHalves: c.VPMULLW, opShiftLeft64: c.VPSLLVQ, opShiftRight64: c.VPSRLVQ,
		}[o](b, a, r)
	}
}

// mulHigh takes the even lanes and the odd apart, since each product fills two.
func (x *x86) mulHigh(r, a, b reg.Register) {
	_, evens := x.newVector()
	_, odds := x.newVector()
	x.c.VMOVSHDUP(a, odds)
	x.c.VMOVSHDUP(b, evens)
	x.c.VPMULUDQ(evens, odds, odds)
	x.c.VPMULUDQ(a, b, evens)
	x.c.VSHUFPS(operand.U8(0b11_01_11_01), odds, evens, r)
	x.c.VPSHUFD(operand.U8(0b11_01_10_00), r, r)
}

// convert goes between floats or int32s in half a vector and float64s in a whole one.
func (x *x86) convert(o opcode, r, a, b reg.Register) {
	half := func(r reg.Register) reg.Register { return pick(x.avx512, r.(reg.Vec).AsY, r.(reg.Vec).AsX)() }
	upper, one := x.packed(f16), operand.U8(1)
	widen := pick(o == opWidenLow || o == opWidenHigh, x.c.VCVTPS2PD, x.c.VCVTDQ2PD)
	narrow := pick(x.avx512, x.c.VCVTPD2PS, x.c.VCVTPD2PSY)
	if o == opNarrowToInts {
		narrow = pick(x.avx512, x.c.VCVTTPD2DQ, x.c.VCVTTPD2DQY)
	}
	switch high := o == opWidenHigh || o == opWidenIntsHigh; {
	case o == opWidenLow || o == opWidenIntsLow:
		widen(half(a), r)
	case high && x.avx512:
		x.c.VEXTRACTF32X8(one, a, upper)
		widen(upper, r)
	case high:
		x.c.VEXTRACTF128(one, a, upper)
		widen(upper, r)
	default:
		lower := x.regs[x.zero()] // or avo would take its upper half to be alive from the start
		narrow(a, half(lower))
		narrow(b, upper)
		if x.avx512 {
			x.c.VINSERTF32X8(one, upper, lower, r)
		} else {
			x.c.VINSERTF128(one, upper, lower, r)
		}
	}
}

func (x *x86) shift(s shift, a vector, n int) vector {
	v, r := x.newVector()
	[...]func(...operand.Op){x.c.VPSLLD, x.c.VPSRLD, x.c.VPSRAD, x.c.VPSLLW, x.c.VPSRAW, x.c.VPSLLQ, x.c.VPSRLQ}[s](operand.U8(n), x.regs[a], r)
	return v
}

func (x *x86) lowerLanes(from vector, n int) vector {
	const swapHalves, swapNeighbours operand.U8 = 0b01_00_11_10, 0b10_11_00_01
	v, r := x.newVector()
	switch a := x.regs[from]; {
	case n < vec4:
		x.c.VPERMILPS(pick(n == 2, swapHalves, swapNeighbours), a, r)
	case x.avx512:
		x.c.VSHUFF32X4(pick(n == 2*vec4, swapHalves, swapNeighbours), a, a, r)
	default:
		x.c.VPERM2F128(operand.U8(1), a, a, r)
	}
	return v
}

func (x *x86) newMask() (mask, reg.Register) {
	r := pick[reg.Register](x.avx512, x.c.K(), x.c.YMM())
	return mask(x.name(r)), r
}

func (x *x86) compare(rel relation, a, b vector) mask {
	m, r := x.newMask()
	x.c.VCMPPS([...]operand.U8{0x11, 0x12, 0x00, 0x1d, 0x1e}[rel], x.regs[b], x.regs[a], r) // ordered and quiet
	return m
}

func (x *x86) compareInts(rel relation, a, b vector) mask {
	m, r := x.newMask()
	pick(rel == greater, x.c.VPCMPGTD, x.c.VPCMPEQD)(x.regs[b], x.regs[a], r)
	return m
}

func (x *x86) nonzero(v vector) mask { return x.compareInts(greater, v, x.zero()) }

func (x *x86) where(m mask, a, b vector) vector {
	v, r := x.newVector()
	if x.avx512 {
		x.c.VBLENDMPS(x.regs[a], x.regs[b], x.regs[m], r)
	} else {
		x.c.VBLENDVPS(x.regs[m], x.regs[a], x.regs[b], r)
	}
	return v
}

func (x *x86) addProduct(acc, a, b vector) { x.c.VFMADD231PS(x.regs[a], x.regs[b], x.regs[acc]) }

func (x *x86) addProduct64(acc, a, b vector) { x.c.VFMADD231PD(x.regs[a], x.regs[b], x.regs[acc]) }

func (x *x86) addMultiples(acc []vector, a address, b []vector) {
	s := x.broadcast(a)
	for i := range acc {
		x.addProduct(acc[i], s, b[i])
	}
}

func (x *x86) addByteDots(acc []vector, a address, b []vector) {
	if x.avx512 && len(acc) == 1 {
		x.c.VPDPBUSD_BCST(x.mem(a), x.regs[b[0]], x.regs[acc[0]])
		return
	}
	s := x.broadcast(a)
	for i := range acc {
		x.c.VPDPBUSD(x.regs[s], x.regs[b[i]], x.regs[acc[i]])
	}
}
