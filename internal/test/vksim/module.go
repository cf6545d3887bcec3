package vksim

import "github.com/reprise/reprise/graph/ir"

// These have their names and numbers from the SPIR-V specification.
const (
	opExtInst                    = 12
	opExecutionMode              = 16
	opTypeBool                   = 20
	opTypeInt                    = 21
	opTypeFloat                  = 22
	opTypeVector                 = 23
	opTypeArray                  = 28
	opTypeRuntimeArray           = 29
	opTypeStruct                 = 30
	opTypePointer                = 32
	opConstantTrue               = 41
	opConstantFalse              = 42
	opConstant                   = 43
	opConstantComposite          = 44
	opConstantNull               = 46
	opFunctionEnd                = 56
	opVariable                   = 59
	opLoad                       = 61
	opStore                      = 62
	opAccessChain                = 65
	opDecorate                   = 71
	opCompositeConstruct         = 80
	opCompositeExtract           = 81
	opConvertFToU                = 109
	opConvertFToS                = 110
	opConvertSToF                = 111
	opConvertUToF                = 112
	opFConvert                   = 115
	opBitcast                    = 124
	opIAdd                       = 128
	opFAdd                       = 129
	opISub                       = 130
	opFSub                       = 131
	opIMul                       = 132
	opFMul                       = 133
	opUDiv                       = 134
	opFDiv                       = 136
	opUMulExtended               = 151
	opLogicalEqual               = 164
	opLogicalNotEqual            = 165
	opLogicalOr                  = 166
	opLogicalAnd                 = 167
	opLogicalNot                 = 168
	opSelect                     = 169
	opIEqual                     = 170
	opULessThan                  = 176
	opSLessThan                  = 177
	opFOrdEqual                  = 180
	opFOrdLessThan               = 184
	opFOrdLessThanEqual          = 188
	opShiftRightLogical          = 194
	opShiftRightArithmetic       = 195
	opShiftLeftLogical           = 196
	opBitwiseOr                  = 197
	opBitwiseXor                 = 198
	opBitwiseAnd                 = 199
	opNot                        = 200
	opControlBarrier             = 224
	opAtomicAnd                  = 240
	opAtomicOr                   = 241
	opPhi                        = 245
	opLoopMerge                  = 246
	opSelectionMerge             = 247
	opLabel                      = 248
	opBranch                     = 249
	opBranchConditional          = 250
	opReturn                     = 253
	opGroupNonUniformElect       = 333
	opGroupNonUniformShuffleXor  = 346
	opGroupNonUniformIAdd        = 349
	opGroupNonUniformFAdd        = 350
	opGroupNonUniformIMul        = 351
	opGroupNonUniformFMul        = 352
	opGroupNonUniformUMax        = 357
	opSDot                       = 4450
	opTypeCooperativeMatrixKHR   = 4456
	opCooperativeMatrixLoadKHR   = 4457
	opCooperativeMatrixStoreKHR  = 4458
	opCooperativeMatrixMulAddKHR = 4459
	opFDot2MixAcc32VALVE         = 6916

	// An instruction of GLSL.std.450 is decoded to its number there plus glsl.
	glsl          = 1 << 16
	glslRoundEven = glsl + 2
	glslFloor     = glsl + 8
	glslExp2      = glsl + 29
	glslSqrt      = glsl + 31
	glslUMin      = glsl + 38
	glslSMin      = glsl + 39
	glslSMax      = glsl + 42
	glslFma       = glsl + 50
	glslFindUMsb  = glsl + 75

	classInput, classUniform, classWorkgroup    = 1, 2, 4
	decorationBuiltIn, decorationBinding        = 11, 33
	builtInNumWorkgroups, builtInWorkgroupID    = 24, 26
	builtInLocalIndex, builtInNumSubgroups      = 29, 38
	builtInSubgroupID                           = 40
	executionModeLocalSize, layoutColumnMajor   = 17, 1
	headerWords, headerBound, signedMatrixFlags = 5, 3, 15
)

// typ is a type. A number narrower than a word has a word to itself.
type typ struct {
	words      int  // that each invocation holds of a value
	elem       *typ // of a composite or a matrix, or what a pointer points to
	length     int  // of a composite; 0 if the binding decides
	bits       int  // of a number
	float      bool
	rows, cols int // of a matrix
}

// id is what is known of a result before a run.
type id struct {
	typ      *typ   // its type or, if it is one, itself
	register int    // its first word, among all that an invocation holds
	constant uint32 // or a built-in's number, a binding's or a label's block
	variable uint32 // into which a pointer points
	class    uint32 // of a variable
}

type instruction struct {
	op, result uint32
	args       []uint32
}

// block ends with its branch.
type block struct {
	label      uint32
	phis, code []instruction
}

// module is a shader, for subgroups of one size.
type module struct {
	ids                  []id
	constants, variables []uint32
	blocks               []block
	size, subgroup       int
	registers            int // words that an invocation holds
}

func decode(code []uint32, subgroup int) *module {
	m := &module{ids: make([]id, code[headerBound]), subgroup: subgroup}
	for rest := code[headerWords:]; len(rest) > 0; rest = rest[rest[0]>>16:] {
		switch op, args := rest[0]&0xffff, rest[1:rest[0]>>16]; {
		case op == opLabel:
			m.ids[args[0]].constant = uint32(len(m.blocks))
			m.blocks = append(m.blocks, block{label: args[0]})
		case m.blocks != nil:
			m.append(op, args)
		default:
			m.declare(op, args)
		}
	}
	return m
}

// define gives a result, whose type and id start args, its registers.
func (m *module) define(args []uint32) *id {
	v := &m.ids[args[1]]
	v.typ, v.register = m.ids[args[0]].typ, m.registers
	m.registers += v.typ.words
	return v
}

// declare takes an instruction that comes before the code.
func (m *module) declare(op uint32, args []uint32) {
	array := func(length int) *typ {
		elem := m.ids[args[1]].typ
		return &typ{words: length * elem.words, elem: elem, length: length}
	}
	switch op {
	case opExecutionMode:
		if args[1] == executionModeLocalSize {
			m.size = int(args[2])
		}
	case opDecorate:
		if args[1] == decorationBuiltIn || args[1] == decorationBinding {
			m.ids[args[0]].constant = args[2]
		}
	case opTypeBool:
		m.ids[args[0]].typ = &typ{words: 1}
	case opTypeInt, opTypeFloat:
		m.ids[args[0]].typ = &typ{words: int(args[1]+31) / 32, bits: int(args[1]), float: op == opTypeFloat}
	case opTypeVector:
		m.ids[args[0]].typ = array(int(args[2]))
	case opTypeArray:
		m.ids[args[0]].typ = array(int(m.ids[args[2]].constant))
	case opTypeRuntimeArray:
		m.ids[args[0]].typ = array(0)
	case opTypeStruct: // whose members are all alike
		m.ids[args[0]].typ = array(len(args) - 1)
	case opTypePointer:
		m.ids[args[0]].typ = &typ{words: 1, elem: m.ids[args[2]].typ}
	case opTypeCooperativeMatrixKHR:
		rows, cols := int(m.ids[args[3]].constant), int(m.ids[args[4]].constant)
		m.ids[args[0]].typ = &typ{words: (rows*cols + m.subgroup - 1) / m.subgroup, elem: m.ids[args[1]].typ, rows: rows, cols: cols}
	case opConstantTrue, opConstantFalse, opConstantNull:
		m.define(args).constant, m.constants = uint32(ir.Flag(op == opConstantTrue)), append(m.constants, args[1])
	case opConstant:
		m.define(args).constant, m.constants = args[2], append(m.constants, args[1])
	case opConstantComposite: // a matrix that has one number throughout
		m.define(args).constant, m.constants = m.ids[args[2]].constant, append(m.constants, args[1])
	case opVariable:
		v := m.define(args)
		v.variable, v.class, m.variables = args[1], args[2], append(m.variables, args[1])
	}
}

// append adds an instruction to the last block.
func (m *module) append(op uint32, args []uint32) {
	in, b := instruction{op: op, args: args}, &m.blocks[len(m.blocks)-1]
	switch op {
	case opLoopMerge, opSelectionMerge, opFunctionEnd:
		return
	case opStore, opCooperativeMatrixStoreKHR, opControlBarrier, opBranch, opBranchConditional, opReturn:
	default:
		m.define(args)
		in.result, in.args = args[1], args[2:]
	}
	switch op {
	case opPhi:
		b.phis = append(b.phis, in)
		return
	case opExtInst:
		in.op, in.args = glsl+in.args[1], in.args[2:]
	case opAccessChain:
		m.ids[in.result].variable = in.args[0]
	}
	b.code = append(b.code, in)
}
