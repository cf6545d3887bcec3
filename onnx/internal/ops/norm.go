package ops

import (
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/onnx/internal/model"
	"github.com/reprise/reprise/tensor"
)

func init() {
	batch := func(since int, attrs Attrs) Row {
		attrs["epsilon"], attrs["momentum"] = Float, Float
		return Row{Name: "BatchNormalization", Since: since, Inputs: 5, Outputs: 3, Attrs: attrs, Check: checkBatchNorm, Multi: batchNorm}
	}
	trailing := Attrs{"axis": Int, "epsilon": Float, "stash_type": Int}
	register(
		batch(6, Attrs{"spatial": Int, "is_test": Int}), batch(7, Attrs{"spatial": Int}), batch(9, Attrs{}), batch(14, Attrs{"training_mode": Int}),
		Row{Name: "InstanceNormalization", Since: 6, Inputs: 3, Attrs: Attrs{"epsilon": Float}, Run: func(c *Call) *tensor.Tensor {
			return nn.GroupNormalize(c.In(0), c.In(1), c.In(2), c.In(0).Dim(1), normEpsilon(c))
		}},
		Row{
			Name: "GroupNormalization", Since: 18, Inputs: 3, Attrs: Attrs{"epsilon": Float, "num_groups": Int, "stash_type": Int},
			Check: func(n *Node) { n.Require("num_groups"); checkStash(n) }, Run: groupNorm,
		},
		// onnxruntime's optimiser writes the first two of these into the default domain, at any opset.
		Row{Name: "LayerNormalization", Since: 1, Inputs: 3, Outputs: 3, Attrs: trailing, Check: checkStash, Multi: layerNorm},
		Row{Name: "SimplifiedLayerNormalization", Since: 1, Inputs: 2, Outputs: 2, Attrs: trailing, Check: checkStash, Multi: rmsNorm},
		Row{Name: "RMSNormalization", Since: 23, Inputs: 2, Attrs: trailing, Check: checkStash, Multi: rmsNorm},
		Row{Name: "LpNormalization", Since: 1, Inputs: 1, Attrs: Attrs{"axis": Int, "p": Int}, Check: checkNormOrder, Run: lpNormalization},
		Row{Name: "MeanVarianceNormalization", Since: 9, Inputs: 1, Attrs: Attrs{"axes": Ints}, Run: meanVarianceNorm},
		Row{
			Name: "LRN", Since: 1, Inputs: 1, Attrs: Attrs{"alpha": Float, "beta": Float, "bias": Float, "size": Int},
			Check: func(n *Node) { n.Require("size") }, Run: localResponseNorm,
		},
	)
}

func normEpsilon(c *Call) float64 { return c.Float("epsilon", 1e-5) }

func checkStash(n *Node) { checkFloatAttribute(n, "stash_type") }

// checkFloatAttribute checks an attribute that names the type to compute in. Float32 serves for any that is narrower.
func checkFloatAttribute(n *Node, name string) {
	n.CheckDType(name)
	if dt, err := n.Facts.DType(model.Elem(n.Int(name, int(model.Float32)))); err == nil && !dt.IsFloat() {
		n.Refuse("%s %v is not supported", name, dt)
	}
}

// usesBatchStatistics reports whether a BatchNormalization is in training mode, which opsets say in three ways.
func usesBatchStatistics(n *Node) bool {
	switch {
	case n.Opset < 7:
		return !n.Flag("is_test", false)
	case n.Opset < 14:
		return used(n.Outputs) > 1
	}
	return n.Flag("training_mode", false)
}

func checkBatchNorm(n *Node) {
	if !n.Flag("spatial", true) {
		n.Refuse("spatial 0 is not supported")
	}
	if used(n.Outputs) > 1 && !usesBatchStatistics(n) {
		n.Refuse("the running statistics are outputs only in training mode")
	}
}

func batchNorm(c *Call) []Value {
	x, shape := c.In(0), c.In(0).Shape()
	if x.Rank() == 1 {
		x = x.Unsqueeze(1)
	}
	if !usesBatchStatistics(c.Node) {
		return Tensors(nn.BatchNormalize(x, c.In(1), c.In(2), c.In(3), c.In(4), normEpsilon(c)).Reshape(shape...))
	}
	y := nn.BatchNormalize(x, c.In(1), c.In(2), nil, nil, normEpsilon(c))
	wide, axes, momentum := x.Cast(tensor.Float32), slices.Delete(ir.Axes(x.Rank()), 1, 2), c.Float("momentum", 0.9)
	running := func(old, batch *tensor.Tensor) *tensor.Tensor {
		return old.Cast(tensor.Float32).Scale(momentum).Add(batch.Scale(1 - momentum)).Cast(old.DType())
	}
	centered := wide.Sub(wide.MeanKeep(axes...))
	return Tensors(y.Reshape(shape...), running(c.In(3), wide.Mean(axes...)), running(c.In(4), centered.Square().Mean(axes...)))
}

func groupNorm(c *Call) *tensor.Tensor {
	x, weight, bias, groups := c.In(0), c.In(1), c.In(2), c.Int("num_groups", 1)
	if c.Opset < 21 && groups > 0 { // they are for each group
		weight, bias = weight.Repeat(0, x.Dim(1)/groups), bias.Repeat(0, x.Dim(1)/groups)
	}
	return nn.GroupNormalize(x, weight, bias, groups, normEpsilon(c))
}

// trailingNorm is a norm over the axes of x from one onwards.
type trailingNorm struct {
	shape ir.Shape
	axis  int
	rows  *tensor.Tensor // x in float32, with those axes as one
}

func trailingNormOf(c *Call) trailingNorm {
	x := c.In(0)
	axis := c.Axis(c.Int("axis", -1), x.Rank())
	return trailingNorm{x.Shape(), axis, x.Cast(tensor.Float32).Flatten(axis)}
}

// vector returns a weight or a bias as nn takes it, or nil if it is nil or differs from row to row.
func (n trailingNorm) vector(t *tensor.Tensor) *tensor.Tensor {
	if t == nil || t.Rank() > len(n.shape)-n.axis {
		return nil
	}
	return t.BroadcastTo(n.shape[n.axis:]...).Reshape(n.rows.Dim(-1))
}

// affine returns normalised rows in x's shape, with what vector has left of a weight and a bias.
func (n trailingNorm) affine(y, weight, bias *tensor.Tensor) *tensor.Tensor {
	if y = y.Reshape(n.shape...); n.vector(weight) == nil {
		y = y.Mul(weight.Cast(tensor.Float32).BroadcastTo(n.shape...))
	}
	if bias != nil {
		y = y.Add(bias.Cast(tensor.Float32).BroadcastTo(n.shape...))
	}
	return y
}

// statistic returns a number for each row as an output.
func (n trailingNorm) statistic(c *Call, t *tensor.Tensor) *tensor.Tensor {
	shape := slices.Concat(n.shape[:n.axis], slices.Repeat(ir.Shape{1}, len(n.shape)-n.axis))
	return t.Reshape(shape...).Cast(c.DType("stash_type", tensor.Float32))
}

// inverseRMS returns the reciprocal of the root mean square along the last axis.
func inverseRMS(x *tensor.Tensor, epsilon float64) *tensor.Tensor {
	return x.Square().MeanKeep(-1).AddScalar(epsilon).Rsqrt()
}

func layerNorm(c *Call) []Value {
	n := trailingNormOf(c)
	y := n.affine(nn.LayerNormalize(n.rows, n.vector(c.In(1)), nil, normEpsilon(c)), c.In(1), c.Optional(2)).Cast(c.In(0).DType())
	if used(c.Outputs) < 2 {
		return Tensors(y)
	}
	mean := n.rows.MeanKeep(-1)
	return Tensors(y, n.statistic(c, mean), n.statistic(c, inverseRMS(n.rows.Sub(mean), normEpsilon(c))))
}

func rmsNorm(c *Call) []Value {
	n := trailingNormOf(c)
	y := n.affine(nn.RMSNormalize(n.rows, n.vector(c.In(1)), normEpsilon(c)), c.In(1), nil).Cast(c.In(1).DType())
	if !c.Wants(1) {
		return Tensors(y)
	}
	return Tensors(y, n.statistic(c, inverseRMS(n.rows, normEpsilon(c))))
}

func lpNormalization(c *Call) *tensor.Tensor {
	x := c.In(0)
	norm := lpNormKeep(x, c.Int("p", 2), c.Int("axis", -1))
	return x.Cast(tensor.Float32).Div(norm.MaskedFill(norm.Equal(tensor.FullLike(norm, 0)), 1)).Cast(x.DType())
}

func meanVarianceNorm(c *Call) *tensor.Tensor {
	const epsilon = 1e-9 // of the function that defines the op
	x, axes := c.In(0).Cast(tensor.Float32), c.Ints("axes", 0, 2, 3)
	x = x.Sub(x.MeanKeep(axes...))
	return x.Div(x.Square().MeanKeep(axes...).Sqrt().AddScalar(epsilon)).Cast(c.In(0).DType())
}

func localResponseNorm(c *Call) *tensor.Tensor {
	x, size := c.In(0).Cast(tensor.Float32), c.Int("size", 1)
	mean := x.Square().Pad(1, (size-1)/2, size/2).Unfold(1, size, 1).Mean(-1)
	factor := mean.Scale(c.Float("alpha", 1e-4)).AddScalar(c.Float("bias", 1)).PowScalar(-c.Float("beta", 0.75))
	return x.Mul(factor).Cast(c.In(0).DType())
}
