package ops

import (
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// These are com.microsoft's fusions of a few ordinary ops.
func init() {
	gelu := func(name string, inputs int, f func(*tensor.Tensor) *tensor.Tensor) Row {
		return Row{Name: name, Inputs: inputs, Run: func(c *Call) *tensor.Tensor {
			return f(plusOptional(c.In(0).Cast(tensor.Float32), c.Optional(1))).Cast(c.In(0).DType())
		}}
	}
	for _, r := range []Row{
		gelu("Gelu", 1, (*tensor.Tensor).GELU), gelu("BiasGelu", 2, (*tensor.Tensor).GELU), gelu("FastGelu", 2, (*tensor.Tensor).GELUTanh),
		{Name: "QuickGelu", Inputs: 1, Attrs: Attrs{"alpha": Float}, Run: func(c *Call) *tensor.Tensor {
			x := c.In(0).Cast(tensor.Float32)
			return x.Mul(x.Scale(c.Float("alpha", 1.702)).Sigmoid()).Cast(c.In(0).DType())
		}},
		{
			Name: "FusedMatMul", Inputs: 2, Run: fusedMatMul,
			Attrs: Attrs{"alpha": Float, "transA": Int, "transB": Int, "transBatchA": Int, "transBatchB": Int},
		},
		{
			Name: "FusedConv", Inputs: 4, Check: checkFusedConv, Run: fusedConv,
			Attrs: windowAttrs(Attrs{"group": Int, "activation": Text, "activation_params": Floats}),
		},
		{Name: "SkipLayerNormalization", Inputs: 5, Outputs: 4, Attrs: Attrs{"epsilon": Float}, Multi: skipLayerNorm},
		{Name: "SkipSimplifiedLayerNormalization", Inputs: 4, Outputs: 4, Attrs: Attrs{"epsilon": Float}, Multi: skipRMSNorm},
		{Name: "EmbedLayerNormalization", Inputs: 9, Outputs: 3, Attrs: Attrs{"epsilon": Float, "mask_index_type": Int}, Multi: embedLayerNorm},
	} {
		r.Domain, r.Since = Microsoft, 1
		register(r)
	}
}

func fusedMatMul(c *Call) *tensor.Tensor {
	operand := func(x *tensor.Tensor, name string) *tensor.Tensor {
		if c.Flag("transBatch"+name, false) && x.Rank() > 2 { // the first axis is the matrices' rows
			x = x.Permute(slices.Insert(ir.Axes(x.Rank())[1:], x.Rank()-2, 0)...)
		}
		if c.Flag("trans"+name, false) && x.Rank() > 1 {
			x = x.Transpose(-2, -1)
		}
		return x
	}
	return operand(c.In(0), "A").MatMul(operand(c.In(1), "B")).Scale(c.Float("alpha", 1))
}

func checkFusedConv(n *Node) {
	if checkWindows(n); n.Has("activation") {
		parameters := n.Floats("activation_params")
		n.State = readActivations(n, []string{n.Text("activation", "")}, parameters, parameters[min(len(parameters), 1):])[0]
	}
}

func fusedConv(c *Call) *tensor.Tensor {
	y := plusOptional(convolveWith(c, c.In(0), c.In(1), c.Optional(2)), c.Optional(3))
	if activation, ok := c.State.(namedActivation); ok {
		return activation.apply(y)
	}
	return y
}

func contribEpsilon(c *Call) float64 { return c.Float("epsilon", 1e-12) }

// skipSum returns the input of a norm that has a skip connection, in float32. The bias may be nil.
func skipSum(c *Call, bias *tensor.Tensor) *tensor.Tensor {
	return plusOptional(plusOptional(c.In(0).Cast(tensor.Float32), c.In(1)), bias)
}

func skipLayerNorm(c *Call) []Value {
	sum, dt := skipSum(c, c.Optional(4)), c.In(0).DType()
	mean := sum.MeanKeep(-1)
	y := nn.LayerNormalize(sum, c.In(2), c.Optional(3), contribEpsilon(c))
	return Tensors(y.Cast(dt), mean, inverseRMS(sum.Sub(mean), contribEpsilon(c)), sum.Cast(dt))
}

func skipRMSNorm(c *Call) []Value {
	sum, dt := skipSum(c, c.Optional(3)), c.In(0).DType()
	return Tensors(nn.RMSNormalize(sum, c.In(2), contribEpsilon(c)).Cast(dt), sum.MeanKeep(-1), inverseRMS(sum, contribEpsilon(c)), sum.Cast(dt))
}

func embedLayerNorm(c *Call) []Value {
	ids, positions, dt := c.In(0), c.Optional(8), c.In(2).DType()
	if positions == nil {
		positions = tensor.Arange(ids.Dim(1))
	}
	sum := plusOptional(c.In(2).Take(0, ids).Cast(tensor.Float32), c.In(3).Take(0, positions))
	if c.HasInput(1) || c.HasInput(4) {
		sum = plusOptional(sum, c.In(4).Take(0, c.In(1)))
	}
	lengths := tensor.Full(tensor.Int32, 0, ids.Dim(0))
	if mask := c.Optional(7); mask != nil {
		lengths = mask.Equal(tensor.FullLike(mask, 1)).Cast(tensor.Int32).Sum(1)
	}
	return Tensors(nn.LayerNormalize(sum, c.In(5), c.In(6), contribEpsilon(c)).Cast(dt), lengths, sum.Cast(dt))
}
