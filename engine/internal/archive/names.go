package archive

import "github.com/reprise/reprise/graph/ir"

// What becomes of an op that has no name in a file.
const (
	dropped = "(dropped)" // it only steers gradients, so its operand stands for it
	never   = "(never)"   // no trace has it
)

// opNames is each op's name in a file. A name never changes, and nor does what
// the op's operands, Ints and Value mean under it. An op may be added within a
// version, since an earlier Reprise refuses just the files that use it.
var opNames = [ir.NumOps]string{
	ir.Param: "param", ir.Data: "data", ir.Const: "const", ir.Iota: "iota",

	ir.Neg: "neg", ir.Abs: "abs", ir.Exp: "exp", ir.Expm1: "expm1", ir.Log: "log", ir.Log1p: "log1p",
	ir.Sqrt: "sqrt", ir.Sin: "sin", ir.Cos: "cos", ir.Tanh: "tanh", ir.Erf: "erf", ir.Sigmoid: "sigmoid",
	ir.Floor: "floor", ir.Round: "round", ir.Not: "not", ir.Cast: "cast", ir.Bitcast: "bitcast",

	ir.Add: "add", ir.Sub: "sub", ir.Mul: "mul", ir.Div: "div", ir.Rem: "rem", ir.Fmod: "fmod", ir.Pow: "pow", ir.Atan2: "atan2",
	ir.Max: "max", ir.Min: "min", ir.And: "and", ir.Or: "or", ir.Xor: "xor", ir.Shl: "shift_left", ir.Shr: "shift_right",
	ir.Less: "less", ir.LessEqual: "less_equal", ir.Equal: "equal", ir.Where: "where", ir.Philox: "philox",

	ir.Reshape: "reshape", ir.Permute: "permute", ir.Broadcast: "broadcast", ir.Slice: "slice", ir.Window: "window", ir.Pad: "pad",
	ir.Concat: "concat", ir.Gather: "gather", ir.SliceAt: "slice_at", ir.Dequantize: "dequantize",

	ir.ReduceSum: "reduce_sum", ir.ReduceProd: "reduce_prod", ir.ReduceMax: "reduce_max", ir.ReduceMin: "reduce_min",

	ir.MatMul: "matmul", ir.CumSum: "cumsum", ir.ArgSort: "argsort", ir.TopK: "topk",
	ir.ScatterAdd: "scatter_add", ir.UpdateSlice: "update_slice",
	ir.Attention: "attention", ir.AttentionGrad: "attention_grad", ir.Result: "result",

	ir.Check: "check", ir.Recall: "recall", ir.Fence: "fence",

	ir.Stop: dropped, ir.Custom: dropped,
	ir.Invalid: never, ir.Call: never, ir.Field: never, ir.Load: never, ir.Index: never, ir.Inside: never,
	ir.Collective: never, // Export refuses it
	ir.Convolve:   never, ir.ConvolveGrad: never, ir.CumProd: never, ir.ScatterLast: never, ir.Fourier: never,
}

// dtypeNames is as opNames, for element types.
var dtypeNames = [ir.NumDTypes]string{
	ir.Float32: "f32", ir.Float16: "f16", ir.BFloat16: "bf16", ir.Int32: "i32", ir.Int64: "i64", ir.Uint8: "u8", ir.Bool: "bool",
	ir.Int8: "i8", ir.Int16: "i16", ir.Uint16: "u16", ir.Uint32: "u32", ir.Uint64: "u64",
}

var (
	opsByName    = byName[ir.Op](opNames[:])
	dtypesByName = byName[ir.DType](dtypeNames[:])
)

func byName[T ~uint8](names []string) map[string]T {
	values := make(map[string]T, len(names))
	for i, name := range names {
		if name != dropped && name != never {
			values[name] = T(i)
		}
	}
	return values
}
