package rdna

import (
	"math/bits"
	"regexp"
	"strings"
)

type meaning = func(*wave, *instruction)

// arithmetic has the integer functions, by their names without "s_" or "v_".
var arithmetic = map[string]func(a, b, c uint32) uint32{
	"mov_b32":      func(a, _, _ uint32) uint32 { return a },
	"movk_i32":     func(a, _, _ uint32) uint32 { return uint32(int16(a)) },
	"not_b32":      func(a, _, _ uint32) uint32 { return ^a },
	"brev_b32":     func(a, _, _ uint32) uint32 { return bits.Reverse32(a) },
	"bfrev_b32":    func(a, _, _ uint32) uint32 { return bits.Reverse32(a) },
	"abs_i32":      func(a, _, _ uint32) uint32 { return uint32(max(int32(a), -int32(a))) },
	"add_u32":      func(a, b, _ uint32) uint32 { return a + b },
	"add_i32":      func(a, b, _ uint32) uint32 { return a + b },
	"sub_u32":      func(a, b, _ uint32) uint32 { return a - b },
	"sub_i32":      func(a, b, _ uint32) uint32 { return a - b },
	"subrev_u32":   func(a, b, _ uint32) uint32 { return b - a },
	"add3_u32":     func(a, b, c uint32) uint32 { return a + b + c },
	"mul_i32":      func(a, b, _ uint32) uint32 { return a * b },
	"mul_lo_u32":   func(a, b, _ uint32) uint32 { return a * b },
	"mul_hi_u32":   func(a, b, _ uint32) uint32 { return uint32(uint64(a) * uint64(b) >> 32) },
	"mul_hi_i32":   func(a, b, _ uint32) uint32 { return uint32(int64(int32(a)) * int64(int32(b)) >> 32) },
	"mul_u32_u24":  func(a, b, _ uint32) uint32 { return (a & 0xffffff) * (b & 0xffffff) },
	"mad_u32_u24":  func(a, b, c uint32) uint32 { return (a&0xffffff)*(b&0xffffff) + c },
	"mul_i32_i24":  func(a, b, _ uint32) uint32 { return signed24(a) * signed24(b) },
	"mad_i32_i24":  func(a, b, c uint32) uint32 { return signed24(a)*signed24(b) + c },
	"min_u32":      func(a, b, _ uint32) uint32 { return min(a, b) },
	"max_u32":      func(a, b, _ uint32) uint32 { return max(a, b) },
	"min3_u32":     func(a, b, c uint32) uint32 { return min(a, b, c) },
	"min_i32":      func(a, b, _ uint32) uint32 { return uint32(min(int32(a), int32(b))) },
	"max_i32":      func(a, b, _ uint32) uint32 { return uint32(max(int32(a), int32(b))) },
	"med3_i32":     func(a, b, c uint32) uint32 { return median(int32(a), int32(b), int32(c)) },
	"med3_u32":     median[uint32],
	"and_b32":      func(a, b, _ uint32) uint32 { return a & b },
	"or_b32":       func(a, b, _ uint32) uint32 { return a | b },
	"xor_b32":      func(a, b, _ uint32) uint32 { return a ^ b },
	"or3_b32":      func(a, b, c uint32) uint32 { return a | b | c },
	"and_or_b32":   func(a, b, c uint32) uint32 { return a&b | c },
	"bfi_b32":      func(a, b, c uint32) uint32 { return a&b | ^a&c },
	"bfm_b32":      func(a, b, _ uint32) uint32 { return (1<<(a&31) - 1) << (b & 31) },
	"lshl_b32":     func(a, b, _ uint32) uint32 { return a << (b & 31) },
	"lshr_b32":     func(a, b, _ uint32) uint32 { return a >> (b & 31) },
	"ashr_i32":     func(a, b, _ uint32) uint32 { return uint32(int32(a) >> (b & 31)) },
	"lshlrev_b32":  func(a, b, _ uint32) uint32 { return b << (a & 31) },
	"lshrrev_b32":  func(a, b, _ uint32) uint32 { return b >> (a & 31) },
	"ashrrev_i32":  func(a, b, _ uint32) uint32 { return uint32(int32(b) >> (a & 31)) },
	"lshl_add_u32": func(a, b, c uint32) uint32 { return a<<(b&31) + c },
	"lshl_or_b32":  func(a, b, c uint32) uint32 { return a<<(b&31) | c },
	"add_lshl_u32": func(a, b, c uint32) uint32 { return (a + b) << (c & 31) },

	"pack_ll_b32_b16": func(a, b, _ uint32) uint32 { return a&0xffff | b<<16 },
	"pack_hh_b32_b16": func(a, b, _ uint32) uint32 { return a>>16 | b&^0xffff },

	"lshl1_add_u32": func(a, b, _ uint32) uint32 { return a<<1 + b },
	"lshl2_add_u32": func(a, b, _ uint32) uint32 { return a<<2 + b },
	"lshl3_add_u32": func(a, b, _ uint32) uint32 { return a<<3 + b },
	"lshl4_add_u32": func(a, b, _ uint32) uint32 { return a<<4 + b },

	// These have a scalar form that differs from the vector one, or that reads its destination.
	"v_bfe_u32":     func(a, b, c uint32) uint32 { return a >> (b & 31) & (1<<(c&31) - 1) },
	"s_bfe_u32":     func(a, b, _ uint32) uint32 { return a >> (b & 31) & (1<<(b>>16&127) - 1) },
	"s_addk_i32":    func(a, _, old uint32) uint32 { return old + uint32(int16(a)) },
	"s_mulk_i32":    func(a, _, old uint32) uint32 { return old * uint32(int16(a)) },
	"s_bitset1_b32": func(a, _, old uint32) uint32 { return old | 1<<(a&31) },
	"s_bitset0_b32": func(a, _, old uint32) uint32 { return old &^ (1 << (a & 31)) },
}

func signed24(a uint32) uint32 { return uint32(int32(a<<8) >> 8) }

func median[T int32 | uint32](a, b, c T) uint32 { return uint32(max(min(a, b), min(max(a, b), c))) }

// logic has the scalar functions that are used on masks, where some bits may be unknown.
var logic = map[string]func(a, b partial) partial{
	"mov":      func(a, _ partial) partial { return a },
	"not":      func(a, _ partial) partial { return a.not() },
	"and":      partial.and,
	"or":       partial.or,
	"xor":      partial.xor,
	"xnor":     func(a, b partial) partial { return a.xor(b).not() },
	"nand":     func(a, b partial) partial { return a.and(b).not() },
	"nor":      func(a, b partial) partial { return a.or(b).not() },
	"and_not0": func(a, b partial) partial { return b.and(a.not()) },
	"and_not1": func(a, b partial) partial { return a.and(b.not()) },
	"or_not1":  func(a, b partial) partial { return a.or(b.not()) },
}

var relations = map[string]func(a, b int64) bool{
	"eq": func(a, b int64) bool { return a == b },
	"ne": func(a, b int64) bool { return a != b },
	"lg": func(a, b int64) bool { return a != b },
	"lt": func(a, b int64) bool { return a < b },
	"le": func(a, b int64) bool { return a <= b },
	"gt": func(a, b int64) bool { return a > b },
	"ge": func(a, b int64) bool { return a >= b },
}

var (
	logicName      = regexp.MustCompile(`^s_(\w+?)(_saveexec|_wrexec)?_b(32|64)$`)
	comparisonName = regexp.MustCompile(`^[sv]_cmpx?_(\w\w)_([iu])32$`)
	keepsCondition = regexp.MustCompile(`^s_(mov|mul|brev|bfm|bitset|pack|cvt|sext)`)
	noResult       = regexp.MustCompile(`^s_(wait|delay|clause|nop|barrier|sendmsg|set|inst_|code_end|round|denorm)|_store|_inv|^global_wb|^v_nop`)
)

// meaningOf returns what an instruction does to a wave's registers.
func meaningOf(in *instruction) meaning {
	name := in.name
	f := arithmetic[name]
	if f == nil {
		f = arithmetic[name[2:]]
	}
	if m := logicName.FindStringSubmatch(name); m != nil && logic[m[1]] != nil {
		return scalarLogic(logic[m[1]], m[1] != "mov", m[2])
	}
	if n, ok := in.modifier("vmcnt("); ok {
		return func(w *wave, _ *instruction) { w.await(n) }
	}
	switch {
	case name == "s_wait_loadcnt":
		return func(w *wave, in *instruction) { w.await(int(in.operands[0].value)) }
	case name == "s_wait_loadcnt_dscnt":
		return func(w *wave, in *instruction) { w.await(int(in.operands[0].value >> 8)) }
	case noResult.MatchString(name):
		return func(*wave, *instruction) {}
	case name == "s_branch":
		return func(w *wave, in *instruction) { w.next = in.target }
	case strings.HasPrefix(name, "s_cbranch_"):
		return branch(strings.TrimPrefix(name, "s_cbranch_"))
	case strings.HasPrefix(name, "s_load_"), strings.HasPrefix(name, "s_buffer_load_"):
		return scalarLoad(in)
	case strings.HasPrefix(name, "buffer_load_") && in.loadBytes >= 4:
		return (*wave).vectorLoad
	case strings.HasPrefix(name, "s_cselect_"):
		return (*wave).scalarSelect
	case strings.HasPrefix(name, "s_cmp_"), strings.HasPrefix(name, "s_bitcmp"):
		return scalarComparison(in)
	case strings.HasPrefix(name, "s_"):
		return scalarArithmetic(name, f)
	case strings.HasPrefix(name, "v_cmp"):
		return vectorComparison(in)
	case in.permuted || in.operands[0].half:
	case name == "v_cndmask_b32":
		return (*wave).vectorSelect
	case name == "v_readfirstlane_b32", name == "v_readlane_b32":
		return (*wave).readLane
	case strings.HasPrefix(name, "v_mbcnt_"):
		return (*wave).countLanesBelow
	case strings.HasPrefix(name, "v_") && f != nil && strings.Contains(in.text, "clamp"):
		if name == "v_sub_u32" {
			return vectorArithmetic(func(a, b, _ uint32) uint32 { return a - min(a, b) })
		}
	case strings.HasPrefix(name, "v_") && f != nil:
		return vectorArithmetic(f)
	}
	carries := strings.Contains(name, "_co_") || strings.Contains(name, "64_") || strings.HasPrefix(name, "v_div_scale")
	return func(w *wave, in *instruction) {
		if in.paired {
			w.result(in, new(lanes))
			return
		}
		if w.set(in.operands[0], partial{}); carries && in.operands[1].kind == scalar {
			w.set(in.operands[1], partial{})
		}
		w.endPair()
	}
}

// branch returns a conditional one, such as for "scc0" or "execnz".
func branch(condition string) meaning {
	ifSet := strings.HasSuffix(condition, "1") || strings.HasSuffix(condition, "nz")
	register := map[byte]int{'s': scc, 'v': vcc, 'e': exec}[condition[0]]
	return func(w *wave, in *instruction) {
		tested := w.mask(register)
		if register == scc {
			tested.count = 1
		}
		switch w.get(tested).nonzero() {
		case partial{}:
			w.Guesses++
		case truth(ifSet):
			w.next = in.target
		}
	}
}

func truth(b bool) partial {
	if b {
		return exactly(1)
	}
	return exactly(0)
}

// relationOf returns the test that a comparison makes, or nil if that is not on 32-bit integers.
func relationOf(in *instruction) func(a, b uint32) bool {
	m := comparisonName.FindStringSubmatch(in.name)
	switch {
	case m == nil || in.permuted || relations[m[1]] == nil:
		return nil
	case m[2] == "i":
		holds := relations[m[1]]
		return func(a, b uint32) bool { return holds(int64(int32(a)), int64(int32(b))) }
	}
	holds := relations[m[1]]
	return func(a, b uint32) bool { return holds(int64(a), int64(b)) }
}
