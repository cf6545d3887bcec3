package run

import (
	"math"

	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/onnx/internal/model"
	"github.com/reprise/reprise/onnx/internal/ops"
	"github.com/reprise/reprise/tensor"
)

// An idiom is one of our ops, as exporters spell it out. For finite operands the two differ only in rounding,
// except where the spelling makes a NaN of what the op that was exported defines.
type idiom struct {
	name    string
	pattern pattern
	run     func(instance) *tensor.Tensor // nil if these operands make the nodes mean something else
}

// idioms is in order of preference: a layer norm ends in an RMS norm.
var idioms = []idiom{
	{"LayerNorm", overRootMeanSquare(shared("centered", op("Sub", operand("x"), mean(operand("x"), "axes")))), layerNorm},
	{"RMSNorm", overRootMeanSquare(operand("x")), rmsNorm},
	{"GELU", gated(erfGate()), gelu},
	{"GELUTanh", gated(tanhGate()), geluTanh},
	{"Attention", attentionPattern(), attention},
	{"Angle", anglePattern(), angle},
}

// mean fits ReduceMean, whose axes are an attribute or an input.
func mean(of pattern, axes string) pattern {
	return either(op("ReduceMean", of), op("ReduceMean", of, operand(axes)))
}

func overRootMeanSquare(x pattern) pattern {
	square := either(op("Pow", x, operand("exponent")), op("Mul", x, x))
	root := op("Sqrt", op("Add", mean(square, "axes of the square"), operand("epsilon")))
	return either(op("Div", x, root), op("Mul", x, either(op("Reciprocal", root), op("Div", operand("one"), root))))
}

// normOperands returns a norm's input, or nil unless its statistics are along the last axis.
func normOperands(in instance) (x *tensor.Tensor, epsilon float64) {
	if x = in.floats("x"); x == nil {
		return nil, 0
	}
	alongLast := func(n *ops.Node) bool {
		axes := n.Ints("axes")
		if t := in.input(n.Inputs[len(n.Inputs)-1]); n.HasInput(1) && t != nil && ops.Known(t) && t.Len() == 1 {
			axes = []int{int(in.call.Read(t).Float64s()[0])}
		}
		return n.Flag("keepdims", true) && len(axes) == 1 && (axes[0] == -1 || axes[0] == x.Rank()-1)
	}
	epsilon = in.number("epsilon", x)
	if epsilon > 0 && in.numbersAre(x, map[string]float64{"exponent": 2, "one": 1}) && in.every("ReduceMean", alongLast) {
		return x, epsilon
	}
	return nil, 0
}

func layerNorm(in instance) *tensor.Tensor {
	if x, epsilon := normOperands(in); x != nil {
		return nn.LayerNormalize(x, nil, nil, epsilon)
	}
	return nil
}

func rmsNorm(in instance) *tensor.Tensor {
	if x, epsilon := normOperands(in); x != nil {
		return nn.RMSNormalize(x, nil, epsilon)
	}
	return nil
}

// gated fits x · ½ · (1 + gate), multiplied in any order.
func gated(gate pattern) pattern {
	x, half, sum := operand("x"), operand("half"), op("Add", gate, operand("one"))
	return either(op("Mul", op("Mul", x, sum), half), op("Mul", op("Mul", half, sum), x), op("Mul", op("Mul", x, half), sum))
}

func erfGate() pattern {
	return op("Erf", either(op("Div", operand("x"), operand("√2")), op("Mul", operand("x"), operand("1/√2"))))
}

func tanhGate() pattern {
	x := operand("x")
	cube := either(op("Pow", x, operand("exponent")), op("Mul", x, op("Mul", x, x)))
	return op("Tanh", op("Mul", op("Add", x, op("Mul", cube, operand("cubic"))), operand("√(2/π)")))
}

var geluNumbers = map[string]float64{
	"half": 0.5, "one": 1, "√2": math.Sqrt2, "1/√2": 1 / math.Sqrt2, "exponent": 3, "cubic": 0.044715, "√(2/π)": math.Sqrt2 / math.SqrtPi,
}

func gelu(in instance) *tensor.Tensor {
	if x := in.floats("x"); x != nil && in.numbersAre(x, geluNumbers) {
		return x.GELU()
	}
	return nil
}

func geluTanh(in instance) *tensor.Tensor {
	if x := in.floats("x"); x != nil && in.numbersAre(x, geluNumbers) {
		return x.GELUTanh()
	}
	return nil
}

// anglePattern fits atan2, as TorchScript's exporter spells it.
func anglePattern() pattern {
	y, x := operand("y"), operand("x")
	atan := shared("atan", op("Atan", op("Div", y, x)))
	turned := op("Where", op("Greater", y, operand("zero for y")), op("Add", atan, operand("π added")), op("Sub", atan, operand("π taken")))
	return op("Where", op("Less", x, operand("zero for x")), turned, atan)
}

// angle is those nodes, but gives the origin an angle of 0 as atan2 does, and not 0/0. A real signal's
// last frequency has an imaginary part of exactly 0, and in a smooth one its real part often rounds to 0 too.
func angle(in instance) *tensor.Tensor {
	y, x := in.floats("y"), in.floats("x")
	if y == nil || x == nil || !in.numbersAre(x, map[string]float64{"zero for y": 0, "zero for x": 0, "π added": math.Pi, "π taken": math.Pi}) {
		return nil
	}
	zero := tensor.Full(x.DType(), 0)
	atan := y.Div(x.MaskedFill(x.Equal(zero).And(y.Equal(zero)), 1)).Atan()
	return tensor.Where(x.Less(zero), tensor.Where(y.Greater(zero), atan.AddScalar(math.Pi), atan.AddScalar(-math.Pi)), atan)
}

func attentionPattern() pattern {
	products := op("MatMul", operand("queries"), operand("transposed keys"))
	scaled := either(op("Mul", products, operand("factor")), op("Div", products, operand("divisor")), products)
	softmax := shared("softmax", op("Softmax", either(op("Add", scaled, operand("bias")), scaled)))
	guarded := op("Where", op("IsNaN", softmax), operand("zero"), softmax) // for a query that sees no key
	return op("MatMul", either(guarded, op("Cast", op("Cast", softmax)), op("Cast", softmax), softmax), operand("values"))
}

func attention(in instance) *tensor.Tensor {
	q, k, v, bias := in.floats("queries"), in.floats("transposed keys"), in.floats("values"), in.floats("bias")
	if q == nil || k == nil || v == nil || in.has("bias") && bias == nil || !areHeads(q, k, v, bias) {
		return nil
	}
	scale, rank := 1.0, q.Rank()
	if in.has("factor") {
		scale = in.number("factor", q)
	} else if in.has("divisor") {
		scale = 1 / in.number("divisor", q)
	}
	alongLast := func(n *ops.Node) bool {
		axis := n.Int("axis", -1)
		return (n.Has("axis") || n.Opset >= 13) && (axis == -1 || axis == rank-1)
	}
	toFloat32 := func(n *ops.Node) bool { return model.Elem(n.Int("to", 0)) == model.Float32 }
	if usual := scale > 1e-30 && scale < 1e30; !usual || !in.numbersAre(q, map[string]float64{"zero": 0}) ||
		!in.every("Softmax", alongLast) || !in.every("Cast", toFloat32) {
		return nil
	}
	if bias != nil && !in.has("zero") { // a query that sees no key gets NaN from Softmax, but would get zeros from Attention
		bias = bias.MaskedFill(bias.MaxKeep(-1).Equal(tensor.Full(tensor.Float32, math.Inf(-1))), math.NaN())
	}
	y := nn.Attention(asHeads(q), asHeads(k).Transpose(2, 3), asHeads(v), nn.ScoreScale(scale), nn.ScoreBias(asHeads(bias)))
	return y.Reshape(append(q.Shape()[:rank-1], v.Dim(-1))...)
}

// areHeads reports whether the operands have the same one or two leading axes, and a bias, if any, does not enlarge the scores.
func areHeads(q, transposedKeys, v, bias *tensor.Tensor) bool {
	rank := q.Rank()
	if rank < 3 || rank > 4 || transposedKeys.Rank() != rank || v.Rank() != rank || bias != nil && bias.Rank() > rank {
		return false
	}
	scores := q.Shape()
	scores[rank-1] = transposedKeys.Dim(-1)
	for axis, size := range scores {
		if axis < rank-2 && (transposedKeys.Dim(axis) != size || v.Dim(axis) != size) {
			return false
		}
		if bias != nil && rank-axis <= bias.Rank() && bias.Dim(axis-rank) != 1 && bias.Dim(axis-rank) != size {
			return false
		}
	}
	return q.Dim(-1) == transposedKeys.Dim(-2) && v.Dim(-2) == transposedKeys.Dim(-1)
}

// asHeads gives a tensor of three axes, which may be nil, a batch of one.
func asHeads(t *tensor.Tensor) *tensor.Tensor {
	if t != nil && t.Rank() == 3 {
		return t.Unsqueeze(0)
	}
	return t
}
