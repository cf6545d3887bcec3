package ops

import (
	"math"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/tensor"
)

// A reducer combines the elements along some axes, which it keeps. Its result may be of a wider type.
type reducer func(x *tensor.Tensor, axes ...int) *tensor.Tensor

func init() {
	register(reductionRows("ReduceSum", 13, (*tensor.Tensor).SumKeep)...)
	for name, op := range map[string]reducer{
		"ReduceProd": (*tensor.Tensor).ProdKeep,
		"ReduceMean": reduceMean,
		"ReduceMax":  extremeReducer((*tensor.Tensor).MaxKeep, (*tensor.Tensor).AnyKeep, math.Inf(-1)),
		"ReduceMin":  extremeReducer((*tensor.Tensor).MinKeep, (*tensor.Tensor).AllKeep, math.Inf(1)),
		"ReduceL1":   func(x *tensor.Tensor, axes ...int) *tensor.Tensor { return x.Abs().SumKeep(axes...) },
		"ReduceSumSquare": func(x *tensor.Tensor, axes ...int) *tensor.Tensor {
			return ofType(x, tensor.DType(ir.DType(x.DType()).Wide())).Square().SumKeep(axes...)
		},
		"ReduceL2":        floatReducer((*tensor.Tensor).NormKeep),
		"ReduceLogSumExp": floatReducer((*tensor.Tensor).LogSumExpKeep),
		"ReduceLogSum":    floatReducer(func(x *tensor.Tensor, axes ...int) *tensor.Tensor { return x.SumKeep(axes...).Log() }),
	} {
		register(reductionRows(name, 18, op)...)
	}
}

// reductionRows returns the rows of a reduction, whose axes are an attribute until some opset, and then an input.
func reductionRows(name string, axesAsInput int, op reducer) []Row {
	run := func(c *Call) *tensor.Tensor { return runReduction(c, op) }
	return []Row{
		{Name: name, Since: 1, Inputs: 1, Attrs: Attrs{"axes": Ints, "keepdims": Int}, Run: run},
		{Name: name, Since: axesAsInput, Inputs: 2, Host: []int{1}, Attrs: Attrs{"keepdims": Int, "noop_with_empty_axes": Int}, Run: run},
	}
}

func runReduction(c *Call, op reducer) *tensor.Tensor {
	x := c.In(0)
	axes := convertEach(c.IntsFrom("axes", 1), func(axis int) int { return c.Axis(axis, x.Rank()) })
	slices.Sort(axes)
	if axes = slices.Compact(axes); len(axes) == 0 && !c.Flag("noop_with_empty_axes", false) {
		axes = ir.Axes(x.Rank())
	}
	if len(axes) == 0 { // each element is reduced alone, so that ReduceSumSquare still squares it
		return ofType(op(x.Reshape(x.Len(), 1), 1), x.DType()).Reshape(x.Shape()...)
	}
	result := ofType(op(x, axes...), x.DType())
	if c.Flag("keepdims", true) {
		return result
	}
	return result.Squeeze(axes...)
}

// reducedCount returns how many elements go into each result.
func reducedCount(x *tensor.Tensor, axes []int) int { return ir.Shape(convertEach(axes, x.Dim)).Len() }

func reduceMean(x *tensor.Tensor, axes ...int) *tensor.Tensor {
	if x.DType().IsFloat() {
		return x.MeanKeep(axes...)
	}
	if x.DType().Size() < 8 {
		x = x.Cast(tensor.Int64)
	}
	return x.SumKeep(axes...).DivScalar(float64(reducedCount(x, axes)))
}

// extremeReducer returns the maximum or the minimum. That of no numbers is the nearest to ofNone that their type has.
func extremeReducer(ofNumbers, ofBools reducer, ofNone float64) reducer {
	return func(x *tensor.Tensor, axes ...int) *tensor.Tensor {
		switch {
		case x.DType() == tensor.Bool:
			return ofBools(x, axes...)
		case reducedCount(x, axes) == 0:
			return tensor.Full(tensor.Float32, ofNone, x.SumKeep(axes...).Shape()...)
		}
		return ofNumbers(x, axes...)
	}
}

// floatReducer returns op computed in float32, which integers are converted to as well.
func floatReducer(op reducer) reducer {
	return func(x *tensor.Tensor, axes ...int) *tensor.Tensor {
		return truncatedTo(op(ofType(x, tensor.Float32), axes...), x.DType())
	}
}
