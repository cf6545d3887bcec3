package vksim

import (
	"fmt"
	"math"
	"math/bits"

	"github.com/x448/float16"

	"github.com/reprise/reprise/graph/ir"
)

func float(x uint32) float32     { return math.Float32frombits(x) }
func half(x uint32) float32      { return float16.Frombits(uint16(x)).Float32() }
func ofFloat(x float32) word     { return word(math.Float32bits(x)) }
func ofBool(holds bool) word     { return word(ir.Flag(holds)) }
func unless(isDefined bool) word { return ofBool(!isDefined) * undefined }

func inFloat64(f func(float64) float64) func(x, _ uint32) word {
	return func(x, _ uint32) word { return ofFloat(float32(f(float64(float(x))))) }
}

// wordwise has the instructions that take one or two operands, a word at a time.
var wordwise = map[uint32]func(x, y uint32) word{
	opIAdd: func(x, y uint32) word { return word(x + y) },
	opISub: func(x, y uint32) word { return word(x - y) },
	opIMul: func(x, y uint32) word { return word(x * y) },
	opUDiv: func(x, y uint32) word {
		if y == 0 {
			failf("an integer is divided by zero")
		}
		return word(x / y)
	},
	opSDot: func(x, y uint32) word {
		var sum int32
		for shift := 0; shift < 32; shift += 8 {
			sum += int32(int8(x>>shift)) * int32(int8(y>>shift))
		}
		return word(uint32(sum))
	},
	glslUMin:     func(x, y uint32) word { return word(min(x, y)) },
	glslSMin:     func(x, y uint32) word { return word(uint32(min(int32(x), int32(y)))) },
	glslSMax:     func(x, y uint32) word { return word(uint32(max(int32(x), int32(y)))) },
	glslFindUMsb: func(x, _ uint32) word { return word(uint32(bits.Len32(x) - 1)) },

	opShiftLeftLogical:     func(x, y uint32) word { return word(x<<y) | unless(y < 32) },
	opShiftRightLogical:    func(x, y uint32) word { return word(x>>y) | unless(y < 32) },
	opShiftRightArithmetic: func(x, y uint32) word { return word(uint32(int32(x)>>y)) | unless(y < 32) },
	opBitwiseAnd:           func(x, y uint32) word { return word(x & y) },
	opBitwiseOr:            func(x, y uint32) word { return word(x | y) },
	opBitwiseXor:           func(x, y uint32) word { return word(x ^ y) },
	opNot:                  func(x, _ uint32) word { return word(^x) },
	opLogicalAnd:           func(x, y uint32) word { return word(x & y) },
	opLogicalOr:            func(x, y uint32) word { return word(x | y) },
	opLogicalNot:           func(x, _ uint32) word { return word(x ^ 1) },

	opLogicalEqual:      func(x, y uint32) word { return ofBool(x == y) },
	opLogicalNotEqual:   func(x, y uint32) word { return ofBool(x != y) },
	opIEqual:            func(x, y uint32) word { return ofBool(x == y) },
	opULessThan:         func(x, y uint32) word { return ofBool(x < y) },
	opSLessThan:         func(x, y uint32) word { return ofBool(int32(x) < int32(y)) },
	opFOrdEqual:         func(x, y uint32) word { return ofBool(float(x) == float(y)) },
	opFOrdLessThan:      func(x, y uint32) word { return ofBool(float(x) < float(y)) },
	opFOrdLessThanEqual: func(x, y uint32) word { return ofBool(float(x) <= float(y)) },

	opFAdd:        func(x, y uint32) word { return ofFloat(float(x) + float(y)) },
	opFSub:        func(x, y uint32) word { return ofFloat(float(x) - float(y)) },
	opFMul:        func(x, y uint32) word { return ofFloat(float(x) * float(y)) },
	opFDiv:        func(x, y uint32) word { return ofFloat(float(x) / float(y)) },
	glslRoundEven: inFloat64(math.RoundToEven),
	glslFloor:     inFloat64(math.Floor),
	glslExp2:      inFloat64(math.Exp2),
	glslSqrt:      inFloat64(math.Sqrt),

	opConvertSToF: func(x, _ uint32) word { return ofFloat(float32(int32(x))) },
	opConvertUToF: func(x, _ uint32) word { return ofFloat(float32(x)) },
	opConvertFToU: func(x, _ uint32) word { return word(uint32(float(x))) | unless(float(x) > -1 && float(x) < 1<<32) },
	opConvertFToS: func(x, _ uint32) word {
		return word(uint32(int32(float(x)))) | unless(float(x) >= -1<<31 && float(x) < 1<<31)
	},
}

func fma(x, y, z float32) float32 { return float32(float64(x)*float64(y) + float64(z)) }

// compute runs an instruction whose result follows from its lane's operands.
func (w *workgroup) compute(in instruction) {
	out, x, n := w.register(in.result), w.register(in.args[0]), w.size
	switch in.op {
	case opSelect:
		yes, no := w.register(in.args[1]), w.register(in.args[2])
		for _, l := range w.active {
			if out[l] = no[l] | x[l]&undefined; uint32(x[l]) != 0 {
				out[l] = yes[l] | x[l]&undefined
			}
		}
	case glslFma:
		y, z := w.register(in.args[1]), w.register(in.args[2])
		for _, l := range w.active {
			out[l] = ofFloat(fma(float(uint32(x[l])), float(uint32(y[l])), float(uint32(z[l])))) | (x[l]|y[l]|z[l])&undefined
		}
	case opFDot2MixAcc32VALVE:
		y, z := w.register(in.args[1]), w.register(in.args[2])
		for _, l := range w.active {
			sum := fma(half(uint32(x[l])), half(uint32(y[l])), float(uint32(z[l])))
			out[l] = ofFloat(fma(half(uint32(x[n+l])), half(uint32(y[n+l])), sum)) | (x[l]|x[n+l]|y[l]|y[n+l]|z[l])&undefined
		}
	case opUMulExtended:
		y := w.register(in.args[1])
		w.apply(out[:n], x, y, wordwise[opIMul])
		w.apply(out[n:], x, y, func(x, y uint32) word { return word(x) * word(y) >> 32 })
	case opCompositeExtract:
		w.move(out, x[int(in.args[1])*n:])
	case opCompositeConstruct:
		for i, part := range in.args {
			w.move(out[i*n:][:n], w.register(part))
		}
	case opBitcast:
		w.bitcast(out, x)
	case opFConvert:
		if w.ids[in.result].typ.bits == 16 {
			w.apply(out, x, x, func(x, _ uint32) word { return word(float16.Fromfloat32(float(x))) })
		} else {
			w.apply(out, x, x, func(x, _ uint32) word { return ofFloat(half(x)) })
		}
	default:
		f := wordwise[in.op]
		if f == nil {
			panic(fmt.Sprintf("vksim: there is no instruction %d", in.op))
		}
		w.apply(out, x, w.register(in.args[min(1, len(in.args)-1)]), f)
	}
}

func (w *workgroup) apply(out, x, y []word, f func(x, y uint32) word) {
	for i := 0; i < len(out); i += w.size {
		for _, l := range w.active {
			x, y := x[i+l], y[i+l]
			out[i+l] = f(uint32(x), uint32(y)) | (x|y)&undefined
		}
	}
}

func (w *workgroup) move(out, from []word) {
	for i := 0; i < len(out); i += w.size {
		for _, l := range w.active {
			out[i+l] = from[i+l]
		}
	}
}

// bitcast changes the number of words only to or from two 16-bit floats.
func (w *workgroup) bitcast(out, x []word) {
	switch n := w.size; {
	case len(out) == len(x):
		w.move(out, x)
	case len(out) < len(x):
		w.apply(out, x, x[n:], func(low, high uint32) word { return word(low | high<<16) })
	default:
		w.apply(out[:n], x, x, func(x, _ uint32) word { return word(x & 0xffff) })
		w.apply(out[n:], x, x, func(x, _ uint32) word { return word(x >> 16) })
	}
}
