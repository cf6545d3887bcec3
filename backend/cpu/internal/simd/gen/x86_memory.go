package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// part prepares a mask register, or in AVX2 the address of a mask, so that no
// vector register is tied up.
func (x *x86) part(count word) *part {
	if x.avx512 {
		ones, k := x.regs[x.number(-1)], x.c.K()
		x.c.BZHIQ(x.regs[count], ones, ones)
		x.c.KMOVQ(ones, k)
		return &part{count, x.name(k)}
	}
	w, r := x.newWord()
	x.c.LEAQ(x.table.Offset(32), r)
	size := x.clone(count)
	x.shiftWord(size, 2)
	x.decrease(w, size)
	return &part{count, int(w)}
}

func (x *x86) inPart(p *part) mask {
	if x.avx512 {
		return mask(p.state)
	}
	return mask(x.load(f32, address{base: word(p.state)}, nil))
}

// eachLane runs move for each lane of a part, which AVX2 can mask only for f32.
func (x *x86) eachLane(f format, a address, p *part, move func(lane, m operand.Op)) {
	x.labels++
	done := fmt.Sprintf("moved%d", x.labels)
	for i := range x.lanes() {
		if i > 0 {
			x.jumpIf(p.count, equal, i, done)
		}
		move(operand.U8(i), x.mem(a).Offset(i*f.size()))
	}
	x.label(done)
}

// packed returns a register for a vector's worth of a narrow format.
func (x *x86) packed(f format) reg.VecVirtual { return pick(x.avx512 && f != u8, x.c.YMM, x.c.XMM)() }

func (x *x86) load(f format, a address, p *part) vector {
	v, r := x.newVector()
	switch {
	case f != f32:
		x.widen(f, a, p, r)
	case p == nil:
		x.c.VMOVUPS(x.mem(a), r)
	case x.avx512:
		x.c.VMOVUPS_Z(x.mem(a), x.regs[p.state], r)
	default:
		x.c.VMASKMOVPS(x.mem(a), x.regs[x.inPart(p)], r)
	}
	return v
}

func (x *x86) widen(f format, a address, p *part, r reg.Register) {
	var from operand.Op = x.mem(a)
	if p != nil {
		packed := x.packed(f)
		if x.avx512 {
			pick(f == u8, x.c.VMOVDQU8_Z, x.c.VMOVDQU16_Z)(from, x.regs[p.state], packed)
		} else {
			x.c.VXORPS(packed, packed, packed)
			x.eachLane(f, a, p, func(lane, m operand.Op) { pick(f == u8, x.c.VPINSRB, x.c.VPINSRW)(lane, m, packed, packed) })
		}
		from = packed
	}
	switch f {
	case bf16:
		x.c.VPMOVZXWD(from, r)
		x.c.VPSLLD(operand.U8(16), r, r)
	case f16:
		x.c.VCVTPH2PS(from, r)
	default:
		x.c.VPMOVZXBD(from, r)
	}
}

func (x *x86) store(f format, a address, v vector, p *part) {
	r, to := x.regs[v], x.mem(a)
	if f != f32 {
		r = x.narrow(f, v)
	}
	switch {
	case p == nil && f == u8 && !x.avx512:
		x.c.VMOVQ(r, to)
	case p == nil:
		x.c.VMOVUPS(r, to)
	case x.avx512:
		[...]func(...operand.Op){x.c.VMOVUPS, x.c.VMOVDQU16, x.c.VMOVDQU16, x.c.VMOVDQU8}[f](r, x.regs[p.state], to)
	case f == f32:
		x.storeInPieces(a, v, p)
	default:
		x.eachLane(f, a, p, func(lane, m operand.Op) { pick(f == u8, x.c.VPEXTRB, x.c.VPEXTRW)(lane, r, m) })
	}
}

// storeInPieces stores a part of floats in AVX2, whose masked store is microcode on AMD's
// processors. It branches on the part's mask, so that the count need not be kept.
func (x *x86) storeInPieces(a address, v vector, p *part) {
	label := func() string {
		x.labels++
		return fmt.Sprintf("stored%d", x.labels)
	}
	unlessHas := func(lane int, to string) {
		x.c.CMPL(x.mem(address{base: word(p.state), offset: lane * f32.size()}), operand.U8(0))
		x.c.JEQ(operand.LabelRef(to))
	}
	at := func(lane int) operand.Mem { return x.mem(a).Offset(lane * f32.size()) }
	done, partial, lower := label(), label(), label()
	upToThree := func(lane int, r reg.Register) {
		x.c.VMOVSS(r, at(lane))
		unlessHas(lane+1, done)
		x.c.VMOVQ(r, at(lane))
		unlessHas(lane+2, done)
		x.c.VEXTRACTPS(operand.U8(2), r, at(lane+2))
	}
	unlessHas(7, partial)
	x.c.VMOVUPS(x.regs[v], at(0))
	x.jump(done)

	x.label(partial)
	unlessHas(3, lower)
	x.c.VMOVUPS(x.xmm(v), at(0))
	unlessHas(4, done)
	upper := x.c.XMM()
	x.c.VEXTRACTF128(operand.U8(1), x.regs[v], upper)
	upToThree(4, upper)
	x.jump(done)

	x.label(lower)
	upToThree(0, x.xmm(v))
	x.label(done)
}

func (x *x86) narrow(f format, v vector) reg.Register {
	packed := x.packed(f)
	if f == bf16 {
		v = x.shift(right, v, 16)
	}
	switch {
	case f == f16:
		x.c.VCVTPS2PH(operand.U8(0), x.regs[v], packed)
	case x.avx512:
		pick(f == u8, x.c.VPMOVDB, x.c.VPMOVDW)(x.regs[v], packed)
	default:
		x.c.VEXTRACTF128(operand.U8(1), x.regs[v], packed)
		x.c.VPACKUSDW(packed, x.xmm(v), packed)
		if f == u8 {
			x.c.VPACKUSWB(packed, packed, packed)
		}
	}
	return packed
}

func (x *x86) broadcast(a address) vector {
	v, r := x.newVector()
	x.c.VBROADCASTSS(x.mem(a), r)
	return v
}

func (x *x86) gather(base word, places vector) vector {
	v, from := x.zero(), operand.Mem{Base: x.regs[base], Index: x.regs[places], Scale: 4}
	if x.avx512 {
		all := x.c.K()
		x.c.KMOVQ(x.regs[x.number(-1)], all)
		x.c.VGATHERDPS(from, all, x.regs[v])
	} else {
		x.c.VGATHERDPS(x.regs[x.bits(1<<32-1)], from, x.regs[v])
	}
	return v
}

func (x *x86) broadcastHalf(f format, a address) vector {
	v, r := x.newVector()
	if f == bf16 {
		x.c.VPBROADCASTW(x.mem(a), r)
		return x.shift(left, v, 16)
	}
	packed := x.packed(f)
	x.c.VPBROADCASTW(x.mem(a), packed)
	x.c.VCVTPH2PS(packed, r)
	return v
}

func (x *x86) signedBytes(a address) vector {
	v, r := x.newVector()
	x.c.VPMOVSXBD(x.mem(a), r)
	return v
}

func (x *x86) topBits(a address, bits []int) vector {
	v, r := x.newVector()
	x.c.VPBROADCASTD(x.mem(a).Offset(bits[0]/32*4), r)
	if last := bits[len(bits)-1] / 32; last != bits[0]/32 {
		upper := x.c.YMM()
		x.c.VPBROADCASTD(x.mem(a).Offset(last*4), upper)
		x.c.VINSERTI64X4(operand.U8(1), upper, r, r)
	}
	var shifts []uint32
	for _, bit := range bits {
		shifts = append(shifts, uint32(31-bit%32))
	}
	x.c.VPSLLVD(x.constant(shifts...), r, r)
	return v
}

func (x *x86) loadVec4s(a []address, n int) []vector {
	if n == 2 {
		return x.loadVec4Pairs(a)
	}
	v, r := x.newVector()
	if x.avx512 {
		x.c.VBROADCASTF32X4(x.mem(a[0]), r)
	} else {
		x.c.VBROADCASTF128(x.mem(a[0]), r)
	}
	for i := 1; i < len(a); i++ {
		if x.avx512 {
			x.c.VINSERTF32X4(operand.U8(i), x.mem(a[i]), r, r)
		} else {
			x.c.VINSERTF128(operand.U8(i), x.mem(a[i]), r, r)
		}
	}
	return []vector{v}
}

func (x *x86) loadVec4Pairs(a []address) (vectors []vector) {
	const evens, odds operand.U8 = 0b10_00_10_00, 0b11_01_11_01
	var halves [2]reg.Register
	for i := range halves {
		_, halves[i] = x.newVector()
		x.c.VBROADCASTF32X8(x.mem(a[2*i]), halves[i])
		x.c.VINSERTF32X8(operand.U8(1), x.mem(a[2*i+1]), halves[i], halves[i])
	}
	for _, which := range []operand.U8{evens, odds} {
		v, r := x.newVector()
		x.c.VSHUFF32X4(which, halves[1], halves[0], r)
		vectors = append(vectors, v)
	}
	return vectors
}

func (x *x86) storeVec4(a address, v vector, vec4 int) {
	switch {
	case vec4 == 0:
		x.c.VMOVUPS(x.xmm(v), x.mem(a))
	case x.avx512:
		x.c.VEXTRACTF32X4(operand.U8(vec4), x.regs[v], x.mem(a))
	default:
		x.c.VEXTRACTF128(operand.U8(vec4), x.regs[v], x.mem(a))
	}
}

func (x *x86) storeLane(a address, v vector) { x.c.VMOVSS(x.xmm(v), x.mem(a)) }
