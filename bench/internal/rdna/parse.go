package rdna

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// The special scalar registers follow the numbered ones. Masks have two words.
const (
	vcc         = 128
	exec        = 130
	scc         = 132
	firstTemp   = 136 // ttmp0
	scalarCount = firstTemp + 16
	vectorCount = 256
)

type operandKind uint8

const (
	opaque operandKind = iota // a label, or what is not followed, such as a negated register
	constant
	scalar
	vector
)

// An operand is a constant, or some consecutive registers.
type operand struct {
	kind         operandKind
	first, count int
	value        int64
	half         bool // only 16 bits of the register
}

// An instruction has one name for all generations and encodings.
type instruction struct {
	name     string
	operands []operand
	text     string // all that follows the name
	target   int    // of a branch
	permuted bool   // it reads other lanes, or parts of words (DPP, SDWA)
	paired   bool   // it is issued with the next (VOPD), which sees the registers as they were

	cost
	run func(*wave, *instruction)
}

var (
	registers = regexp.MustCompile(`^(s|v|ttmp)(?:(\d+)(\.[lh])?|\[(\d+):(\d+)\])$`)
	spellings = strings.NewReplacer("_e32", "", "_e64", "", "_dpp", "", "_sdwa", "", "v_dual_", "v_", "_nc_", "_",
		"s_add_co_ci_", "s_addc_", "s_add_co_", "s_add_", "s_sub_co_", "s_sub_", "s_addk_co_", "s_addk_", "s_cmpk_", "s_cmp_",
		"andn2", "and_not1", "orn2", "or_not1", "andn1", "and_not0", "ds_read", "ds_load", "ds_write", "ds_store")
	namedRegisters = map[string]operand{
		"vcc": {kind: scalar, first: vcc, count: 2}, "vcc_lo": {kind: scalar, first: vcc, count: 1}, "vcc_hi": {kind: scalar, first: vcc + 1, count: 1},
		"exec": {kind: scalar, first: exec, count: 2}, "exec_lo": {kind: scalar, first: exec, count: 1}, "exec_hi": {kind: scalar, first: exec + 1, count: 1},
		"src_scc": {kind: scalar, first: scc, count: 1}, "scc": {kind: scalar, first: scc, count: 1}, "null": {kind: constant},
	}
)

// parse reads a listing in LLVM's syntax, whose labels are at the margin.
func parse(assembly string) ([]instruction, error) {
	var code []instruction
	labels := map[string]int{}
	for line := range strings.Lines(assembly) {
		line, _, _ = strings.Cut(line, ";")
		line = strings.TrimSpace(line)
		if label, ok := strings.CutSuffix(line, ":"); ok {
			labels[label] = len(code)
			continue
		}
		halves := strings.Split(line, " :: ")
		for i, half := range halves {
			if name, text, _ := strings.Cut(half, " "); strings.Contains(name, "_") {
				in := newInstruction(name, text)
				in.paired = i+1 < len(halves)
				code = append(code, in)
			}
		}
	}
	for i := range code {
		if in := &code[i]; in.name == "s_branch" || strings.HasPrefix(in.name, "s_cbranch") {
			var ok bool
			if in.target, ok = labels[in.text]; !ok {
				return nil, fmt.Errorf("the assembly has no label %s", in.text)
			}
		}
	}
	return code, nil
}

func newInstruction(name, text string) instruction {
	in := instruction{name: spellings.Replace(name), text: text}
	in.permuted = strings.HasSuffix(name, "_dpp") || strings.HasSuffix(name, "_sdwa") || strings.Contains(text, "op_sel")
	for field := range strings.SplitSeq(text, ", ") {
		field, _, _ = strings.Cut(field, " ") // modifiers follow the last
		in.operands = append(in.operands, parseOperand(field))
	}
	in.cost, in.run = costOf(in.name), meaningOf(&in)
	return in
}

func parseOperand(text string) operand {
	if named, ok := namedRegisters[text]; ok {
		return named
	}
	if n, err := strconv.ParseInt(text, 0, 64); err == nil {
		return operand{kind: constant, value: n}
	}
	if f, err := strconv.ParseFloat(text, 32); err == nil {
		return operand{kind: constant, value: int64(math.Float32bits(float32(f)))}
	}
	m := registers.FindStringSubmatch(text)
	if m == nil {
		return operand{}
	}
	first, _ := strconv.Atoi(m[2] + m[4]) // the pattern admits only digits
	last, _ := strconv.Atoi(m[2] + m[5])
	o := operand{kind: scalar, first: first, count: last - first + 1, half: m[3] != ""}
	switch m[1] {
	case "v":
		o.kind = vector
	case "ttmp":
		o.first += firstTemp
	}
	return o
}

// modifier returns the number that follows a prefix, such as "offset:" or "vmcnt(".
func (in *instruction) modifier(prefix string) (n int, found bool) {
	_, rest, found := strings.Cut(in.text, prefix)
	rest, _, _ = strings.Cut(strings.ReplaceAll(rest, ")", " "), " ")
	value, _ := strconv.ParseInt(rest, 0, 64) // 0 if there is none
	return int(value), found
}
