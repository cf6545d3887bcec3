package main

import (
	"fmt"
	"go/types"
	"slices"
	"strings"

	"github.com/mmcloughlin/avo/gotypes"
)

// neon is arm64's Advanced SIMD.
type neon struct {
	arm64Function
	signature *gotypes.Signature
	labels    int
	constants []uint64 // each fills a vector of the table, after a set vector and a clear one
	text      strings.Builder
	err       error
}

func newNEON() *neon { return &neon{constants: []uint64{1<<64 - 1, 0}} }

func (*neon) lanes() int           { return 4 }
func (*neon) vectorRegisters() int { return 32 }

// tableRegister holds the address of the constants.
const tableRegister = "R26"

func (n *neon) begin(name, signature string) {
	n.arm64Function, n.labels = arm64Function{}, 0
	var err error
	if n.signature, err = gotypes.ParseSignature(signature); err != nil {
		panic(err)
	}
	fmt.Fprintf(&n.text, "\n// func %s%s\n", name, strings.TrimPrefix(signature, "func"))
	fmt.Fprintf(&n.text, "TEXT ·%s(SB), NOSPLIT, $0-%d\n", name, n.signature.Bytes())
}

func (n *neon) end() {
	n.emit("RET")
	body, err := n.print()
	if err != nil {
		n.err = err
	}
	if strings.Contains(body, tableRegister) {
		fmt.Fprintf(&n.text, "\tMOVD $table<>(SB), %s\n", tableRegister)
	}
	n.text.WriteString(body)
}

func (n *neon) assembly() (string, error) {
	var b strings.Builder
	b.WriteString("#include \"textflag.h\"\n\n")
	for i := range 2 * len(n.constants) {
		fmt.Fprintf(&b, "DATA table<>+%d(SB)/8, $0x%016x\n", 8*i, n.constants[i/2])
	}
	fmt.Fprintf(&b, "GLOBL table<>(SB), RODATA|NOPTR, $%d\n", 16*len(n.constants))
	return b.String() + n.text.String(), n.err
}

// resolve finds an argument or a result in the frame.
func resolve(c gotypes.Component) *gotypes.Basic {
	b, err := c.Resolve()
	if err != nil {
		panic(err)
	}
	return b
}

// firstWord returns the address of an argument that is a slice, and any other as it is.
func firstWord(c gotypes.Component) gotypes.Component {
	if _, err := c.Base().Resolve(); err == nil {
		return c.Base()
	}
	return c
}

func (n *neon) param(name string) gotypes.Component { return n.signature.Params().Lookup(name) }

// toWord and toVector emit an instruction whose last operand is a new register.
func (n *neon) toWord(text string, args ...any) word {
	w := word(n.newRegister())
	n.emit(text, append(args, w)...)
	return w
}

func (n *neon) toVector(text string, args ...any) vector {
	v := vector(n.newRegister())
	n.emit(text, append(args, v)...)
	return v
}

func (n *neon) setArg(name string, w word) {
	n.emit("MOVD R%d, %s", w, resolve(firstWord(n.param(name))).Addr.Asm())
}

func (n *neon) arg(name string) word {
	b := resolve(firstWord(n.param(name)))
	return n.toWord("%s %s, R%d", pick(b.Type.Kind() == types.Bool, "MOVBU", "MOVD"), b.Addr.Asm())
}

func (n *neon) length(name string) word {
	return n.toWord("MOVD %s, R%d", resolve(n.param(name).Len()).Addr.Asm())
}

func (n *neon) floatArg(name string) vector {
	return n.toVector("VDUP V%d.S[0], V%d.S4", n.toVector("FMOVS %s, F%d", resolve(n.param(name)).Addr.Asm()))
}

func (n *neon) result(v vector) {
	to := resolve(n.signature.Results().At(0))
	n.emit("%s F%d, %s", pick(to.Type.Kind() == types.Int64, "FMOVD", "FMOVS"), v, to.Addr.Asm())
}

func (n *neon) number(i int) word       { return n.toWord("MOVD $%d, R%d", i) }
func (n *neon) clone(w word) word       { return n.toWord("MOVD R%d, R%d", w) }
func (n *neon) plus(a, b word) word     { return n.toWord("ADD R%d, R%d, R%d", a, b) }
func (n *neon) increase(w, by word)     { n.emit("ADD R%d, R%d", by, w) }
func (n *neon) decrease(w, by word)     { n.emit("SUB R%d, R%d", by, w) }
func (n *neon) multiply(w, by word)     { n.emit("MUL R%d, R%d", by, w) }
func (n *neon) shiftWord(w word, i int) { n.emit("LSL $%d, R%d", i, w) }
func (n *neon) increaseBy(w word, i int) {
	n.emit("%s $%d, R%d", pick(i < 0, "SUB", "ADD"), max(i, -i), w)
}
func (n *neon) jump(label string) { n.branch("B", label) }

func (n *neon) jumpIf(w word, r relation, i int, label string) {
	n.emit("CMP $%d, R%d", i, w)
	n.branch([...]string{"BLT", "BLE", "BEQ", "BGE", "BGT"}[r], label)
}

// base returns a register that holds an address, apart from its offset.
func (n *neon) base(a address) word {
	if a.index == 0 {
		return a.base
	}
	return n.plus(a.base, a.index)
}

func (n *neon) prefetch(a address) { n.emit("PRFM %d(R%d), PLDL1KEEP", a.offset, n.base(a)) }

func (*neon) part(count word) *part { return &part{count: count} }

func (n *neon) inPart(p *part) mask {
	return mask(n.toVector("FMOVQ 16(R%d), F%d", n.toWord("SUB R%d<<2, %s, R%d", p.count, tableRegister)))
}

// eachLane runs move, which steps the address on, for each lane of a part.
func (n *neon) eachLane(f format, a address, p *part, move func(lane string, at word)) {
	n.labels++
	done := fmt.Sprintf("moved%d", n.labels)
	at := n.toWord("ADD $%d, R%d, R%d", a.offset, n.base(a))
	for i := range n.lanes() {
		if i > 0 {
			n.jumpIf(p.count, equal, i, done)
		}
		move(fmt.Sprintf("%c[%d]", "SHHB"[f], i), at)
	}
	n.label(done)
}

// wholeMoves load or store four elements of each format.
var wholeMoves = [...]string{f32: "FMOVQ", bf16: "FMOVD", f16: "FMOVD", u8: "FMOVS"}

func (n *neon) load(f format, a address, p *part) vector {
	var v vector
	if p == nil {
		v = n.toVector("%s %d(R%d), F%d", wholeMoves[f], a.offset, n.base(a))
	} else {
		v = n.zero()
		n.eachLane(f, a, p, func(lane string, at word) { n.emit("VLD1.P %d(R%d), V%d.%s", f.size(), at, v, lane) })
	}
	return n.widen(f, v)
}

// widen makes lanes of the first four elements in v.
func (n *neon) widen(f format, v vector) vector {
	switch f {
	case bf16:
		return n.encodeNew(encoding{"SHLL $16", 0x2e613800}, v)
	case f16:
		return n.encodeNew(encoding{"FCVTL", 0x0e217800}, v)
	case u8:
		return n.toVector("VUXTL V%d.H4, V%d.S4", n.toVector("VUXTL V%d.B8, V%d.H8", v))
	}
	return v
}

func (n *neon) store(f format, a address, v vector, p *part) {
	switch f {
	case bf16:
		v = n.upperHalves(v)
	case f16:
		v = n.encodeNew(encoding{"FCVTN", 0x0e216800}, v)
	case u8:
		v = n.encodeNew(encoding{"XTN.B8", 0x0e212800}, n.encodeNew(encoding{"XTN.H4", 0x0e612800}, v))
	}
	if p == nil {
		n.emit("%s F%d, %d(R%d)", wholeMoves[f], v, a.offset, n.base(a))
		return
	}
	n.eachLane(f, a, p, func(lane string, at word) { n.emit("VST1.P V%d.%s, %d(R%d)", v, lane, f.size(), at) })
}

// upperHalves packs the upper half of each lane.
func (n *neon) upperHalves(v vector) vector { return n.encodeNew(encoding{"SHRN $16", 0x0f108400}, v) }

// scalar loads a float into lane 0.
func (n *neon) scalar(a address) vector {
	if a.index != 0 && a.offset == 0 {
		return n.toVector("FMOVS (R%d)(R%d), F%d", a.base, a.index)
	}
	return n.toVector("FMOVS %d(R%d), F%d", a.offset, n.base(a))
}

func (n *neon) broadcast(a address) vector { return n.toVector("VDUP V%d.S[0], V%d.S4", n.scalar(a)) }

func (n *neon) gather(base word, places vector) vector {
	v := n.zero()
	for lane := range n.lanes() {
		place := n.toWord("MOVW R%d, R%d", n.toWord("VMOV V%d.S[%d], R%d", places, lane))
		n.emit("VLD1 (R%d), V%d.S[%d]", n.toWord("ADD R%d<<2, R%d, R%d", place, base), v, lane)
	}
	return v
}

func (n *neon) broadcastHalf(f format, a address) vector {
	at := n.base(a)
	if a.offset != 0 {
		at = n.toWord("ADD $%d, R%d, R%d", a.offset, at)
	}
	return n.widen(f, n.toVector("VLD1R (R%d), [V%d.H8]", at))
}

func (n *neon) signedBytes(a address) vector {
	bytes := n.toVector("FMOVS %d(R%d), F%d", a.offset, n.base(a))
	return n.encodeNew(encoding{"SXTL.S4", 0x0f10a400}, n.encodeNew(encoding{"SXTL.H8", 0x0f08a400}, bytes))
}

func (n *neon) topBits(a address, bits []int) vector {
	a.offset += bits[0] / 32 * 4
	pair := func(i int) int { return (31 - bits[i]%32) | (31-bits[i+1]%32)<<32 }
	return n.encodeNew(encoding{"USHL", 0x6ea04400}, n.broadcast(a), n.toVector("VMOVQ $%#x, $%#x, V%d", pair(0), pair(2)))
}

func (n *neon) loadVec4s(a []address, _ int) []vector { return []vector{n.load(f32, a[0], nil)} }
func (n *neon) storeVec4(a address, v vector, _ int)  { n.store(f32, a, v, nil) }
func (n *neon) storeLane(a address, v vector)         { n.emit("FMOVS F%d, %d(R%d)", v, a.offset, n.base(a)) }
func (n *neon) zero() vector                          { return n.toVector("VMOVI $0, V%d.B16") }

func (n *neon) bits(b uint32) vector { return n.bits64(uint64(b)<<32 | uint64(b)) }

func (n *neon) bits64(b uint64) vector {
	if !slices.Contains(n.constants, b) {
		n.constants = append(n.constants, b)
	}
	return n.toVector("FMOVQ %d(%s), F%d", 16*slices.Index(n.constants, b), tableRegister)
}

// Go's assembler knows few of the vector instructions, so these are encoded
// here. The arrangement is four lanes of 32 bits, unless the mnemonic has another.
var neonOps = map[opcode]encoding{
	opAdd:          {"FADD", 0x4e20d400},
	opSub:          {"FSUB", 0x4ea0d400},
	opMul:          {"FMUL", 0x6e20dc00},
	opDiv:          {"FDIV", 0x6e20fc00},
	opMax:          {"FMAX", 0x4e20f400},
	opMin:          {"FMIN", 0x4ea0f400},
	opAtMost:       {"FMIN", 0x4ea0f400},
	opAtLeast:      {"FMAX", 0x4e20f400},
	opSqrt:         {"FSQRT", 0x6ea1f800},
	opFloor:        {"FRINTM", 0x4e219800},
	opRound:        {"FRINTN", 0x4e218800},
	opAnd:          {"AND", 0x4e201c00},
	opOr:           {"ORR", 0x4ea01c00},
	opXor:          {"EOR", 0x6e201c00},
	opAddInt:       {"ADD", 0x4ea08400},
	opSubInt:       {"SUB", 0x6ea08400},
	opMaxInt:       {"SMAX", 0x4ea06400},
	opShuffleBytes: {"TBL", 0x4e000000},
	opFromInt:      {"SCVTF", 0x4e21d800},
	opZipLow:       {"ZIP1", 0x4e803800},
	opZipHigh:      {"ZIP2", 0x4e807800},
	opEvens:        {"UZP1", 0x4e801800},
	opJoinLow:      {"ZIP1.D2", 0x4ec03800},
	opJoinHigh:     {"ZIP2.D2", 0x4ec07800},
	opToInt:        {"FCVTZS", 0x4ea1b800},
	opMinInt:       {"SMIN", 0x4ea06c00},
	opMulInt:       {"MUL", 0x4ea09c00},
	opMulHalves:    {"MUL.H8", 0x4e609c00},
	opAddBytes:     {"ADD.B16", 0x4e208400},
	opSubBytes:     {"SUB.B16", 0x6e208400},
	opMaxBytes:     {"UMAX.B16", 0x6e206400},
	opMinBytes:     {"UMIN.B16", 0x6e206c00},
	opWidenLow:     {"FCVTL.D2", 0x0e617800},
	opWidenHigh:    {"FCVTL2.D2", 0x4e617800},
	opAdd64:        {"FADD.D2", 0x4e60d400},
	opSub64:        {"FSUB.D2", 0x4ee0d400},
	opMul64:        {"FMUL.D2", 0x6e60dc00},
	opDiv64:        {"FDIV.D2", 0x6e60fc00},
	opAtMost64:     {"FMIN.D2", 0x4ee0f400},
	opAtLeast64:    {"FMAX.D2", 0x4e60f400},
	opFloor64:      {"FRINTM.D2", 0x4e619800},
	opAddInt64:     {"ADD.D2", 0x4ee08400},
	opSubInt64:     {"SUB.D2", 0x6ee08400},
}

func (n *neon) encodeNew(e encoding, args ...vector) vector {
	v := vector(n.newRegister())
	n.encode(e, v, args...)
	return v
}

func (n *neon) op(o opcode, args ...vector) vector {
	switch o {
	case opFromFloat16:
		return n.widen(f16, n.upperHalves(args[0]))
	case opReverse:
		return n.lowerLanes(n.encodeNew(encoding{"REV64", 0x4ea00800}, args...), 2)
	case opMulHigh:
		low, high := n.encodeNew(encoding{"UMULL", 0x2ea0c000}, args...), n.encodeNew(encoding{"UMULL2", 0x6ea0c000}, args...)
		return n.encodeNew(encoding{"UZP2", 0x4e805800}, low, high)
	case opShiftLeft, opShiftRight:
		// The instruction reads only a count's lowest byte, and shifts right if that is negative.
		count := n.encodeNew(encoding{"UMIN", 0x6ea06c00}, args[1], n.bits(32))
		if o == opShiftRight {
			count = n.encodeNew(encoding{"NEG", 0x6ea0b800}, count)
		}
		return n.encodeNew(encoding{"SSHL", 0x4ea04400}, args[0], count)
	case opShiftLeft64, opShiftRight64:
		count, short := args[1], n.encodeNew(encoding{"CMHI.D2", 0x6ee03400}, n.bits64(64), args[1])
		if o == opShiftRight64 {
			count = n.encodeNew(encoding{"NEG.D2", 0x6ee0b800}, count)
		}
		return n.op(opAnd, n.encodeNew(encoding{"USHL.D2", 0x6ee04400}, args[0], count), short)
	case opMaxInt64, opMinInt64:
		above := mask(n.encodeNew(encoding{"CMGT.D2", 0x4ee03400}, args...))
		return n.where(above, pick(o == opMaxInt64, args[0], args[1]), pick(o == opMaxInt64, args[1], args[0]))
	case opWidenIntsLow, opWidenIntsHigh:
		long := n.encodeNew(pick(o == opWidenIntsLow, encoding{"SXTL.D2", 0x0f20a400}, encoding{"SXTL2.D2", 0x4f20a400}), args...)
		return n.encodeNew(encoding{"SCVTF.D2", 0x4e61d800}, long)
	case opNarrowToInts:
		truncate := encoding{"FCVTZS.D2", 0x4ee1b800}
		return n.op(opEvens, n.encodeNew(truncate, args[0]), n.encodeNew(truncate, args[1]))
	case opNarrow:
		v := n.encodeNew(encoding{"FCVTN.S2", 0x0e616800}, args[0])
		n.encode(encoding{"FCVTN2.S4", 0x4e616800}, v, args[1])
		return v
	}
	return n.encodeNew(neonOps[o], args...)
}

func (n *neon) update(o opcode, acc, v vector) {
	if e, ok := neonOps[o]; ok {
		n.encode(e, acc, acc, v)
	} else {
		n.emit("VMOV V%d.B16, V%d.B16", n.op(o, acc, v), acc)
	}
}

func (n *neon) shift(s shift, v vector, i int) vector {
	if s == left64 || s == right64 {
		return n.toVector("%s $%d, V%d.D2, V%d.D2", pick(s == left64, "VSHL", "VUSHR"), i, v)
	}
	if s == rightSigned {
		return n.encodeNew(encoding{fmt.Sprintf("SSHR $%d", i), 0x4f000400 | uint32(64-i)<<16}, v)
	}
	return n.toVector("%s $%d, V%d.S4, V%d.S4", pick(s == left, "VSHL", "VUSHR"), i, v)
}

func (n *neon) lowerLanes(v vector, i int) vector {
	return n.toVector("VEXT $%d, V%d.B16, V%d.B16, V%d.B16", 4*i, v, v)
}

func (n *neon) compare(r relation, a, b vector) mask {
	if r == less || r == lessEqual {
		a, b = b, a
	}
	gt, ge, eq := encoding{"FCMGT", 0x6ea0e400}, encoding{"FCMGE", 0x6e20e400}, encoding{"FCMEQ", 0x4e20e400}
	return mask(n.encodeNew([...]encoding{gt, ge, eq, ge, gt}[r], a, b))
}

func (n *neon) compareInts(r relation, a, b vector) mask {
	return mask(n.encodeNew(pick(r == greater, encoding{"CMGT", 0x4ea03400}, encoding{"CMEQ", 0x6ea08c00}), a, b))
}

func (n *neon) nonzero(v vector) mask { return mask(n.toVector("VCMTST V%d.S4, V%d.S4, V%d.S4", v, v)) }

func (n *neon) where(m mask, a, b vector) vector {
	v := n.toVector("VMOV V%d.B16, V%d.B16", vector(m))
	n.emit("VBSL V%d.B16, V%d.B16, V%d.B16", b, a, v)
	return v
}

func (n *neon) addProduct(acc, a, b vector) { n.emit("VFMLA V%d.S4, V%d.S4, V%d.S4", a, b, acc) }

func (n *neon) addProduct64(acc, a, b vector) { n.emit("VFMLA V%d.D2, V%d.D2, V%d.D2", a, b, acc) }

func (n *neon) addMultiples(acc []vector, a address, b []vector) {
	n.byElement(encoding{"FMLA.S[0]", 0x4f801000}, acc, a, b)
}

func (n *neon) addByteDots(acc []vector, a address, b []vector) {
	n.byElement(encoding{"SDOT.4B[0]", 0x4f80e000}, acc, a, b)
}

func (n *neon) byElement(e encoding, acc []vector, a address, b []vector) {
	s := n.scalar(a)
	for i := range acc {
		n.encode(e, acc[i], b[i], s)
	}
}
