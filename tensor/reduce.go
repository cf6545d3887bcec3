package tensor

import (
	"math"
	"slices"

	"github.com/reprise/reprise/graph/ir"
)

// axes returns the axes of the first operand that a reduction is over, in order.
func (o op) axes(axes []int) []int {
	if len(axes) == 0 {
		return ir.Axes(len(o.x.Shape))
	}
	return slices.Sorted(slices.Values(o.Axes(axes, len(o.x.Shape))))
}

// accumulable returns n in the type of its sums and products. Those of bools and of
// 8-bit and 16-bit integers are int64s, since hardly any would fit their own type.
func accumulable(n *ir.Node) *ir.Node {
	if !n.DType.IsFloat() && n.DType.Size() < 4 {
		return n.Cast(ir.Int64)
	}
	return n
}

// reduce records a primitive reduction, which keeps its axes.
func (t *Tensor) reduce(name string, prim ir.Op, axes []int) *Tensor {
	o := begin(name, t)
	if prim == ir.ReduceSum || prim == ir.ReduceProd {
		o.x = accumulable(o.x)
	}
	o.Accepts(prim, o.x)
	axes = o.axes(axes)
	for _, axis := range axes {
		if o.x.Shape[axis] == 0 && (prim == ir.ReduceMax || prim == ir.ReduceMin) {
			o.Failf("axis %d is empty, so it has no extreme; it needs at least one element", axis)
		}
	}
	return o.end(o.x.Alias().Reduce(prim, axes...))
}

// dropping returns a reduction's result without the axes that it kept.
func (t *Tensor) dropping(axes []int) *Tensor {
	if len(axes) == 0 {
		return t.Reshape()
	}
	return t.Squeeze(axes...)
}

// reduced returns how many elements of t go into each result of a reduction.
func (t *Tensor) reduced(name string, axes []int) float64 {
	o := begin(name, t)
	count := 1
	for _, axis := range o.axes(axes) {
		count *= o.x.Shape[axis]
	}
	return float64(count)
}

// Sum adds along axes, or along all if none are given. The same goes for the
// other reductions, and each has a twin that keeps those axes, with size 1.
// A sum of bools, or of 8-bit or 16-bit integers, is an int64.
// Wider integers keep their type, and wrap around.
func (t *Tensor) Sum(axes ...int) *Tensor {
	return t.reduce("Sum", ir.ReduceSum, axes).dropping(axes)
}

// SumKeep is Sum, keeping the axes.
func (t *Tensor) SumKeep(axes ...int) *Tensor { return t.reduce("SumKeep", ir.ReduceSum, axes) }

// Prod multiplies along axes, in the type that Sum gives.
func (t *Tensor) Prod(axes ...int) *Tensor {
	return t.reduce("Prod", ir.ReduceProd, axes).dropping(axes)
}

// ProdKeep is Prod, keeping the axes.
func (t *Tensor) ProdKeep(axes ...int) *Tensor { return t.reduce("ProdKeep", ir.ReduceProd, axes) }

// Max returns the largest element along axes, or NaN if any is. Elements that
// tie share the gradient equally.
func (t *Tensor) Max(axes ...int) *Tensor {
	return t.reduce("Max", ir.ReduceMax, axes).dropping(axes)
}

// MaxKeep is Max, keeping the axes.
func (t *Tensor) MaxKeep(axes ...int) *Tensor { return t.reduce("MaxKeep", ir.ReduceMax, axes) }

// Min is as Max, for the smallest element.
func (t *Tensor) Min(axes ...int) *Tensor {
	return t.reduce("Min", ir.ReduceMin, axes).dropping(axes)
}

// MinKeep is Min, keeping the axes.
func (t *Tensor) MinKeep(axes ...int) *Tensor { return t.reduce("MinKeep", ir.ReduceMin, axes) }

// Mean returns the average of floats along axes.
func (t *Tensor) Mean(axes ...int) *Tensor { return t.mean("Mean", axes).dropping(axes) }

// MeanKeep is Mean, keeping the axes.
func (t *Tensor) MeanKeep(axes ...int) *Tensor { return t.mean("MeanKeep", axes) }

func (t *Tensor) mean(name string, axes []int) *Tensor {
	n := t.reduced(name, axes)
	return t.composite(name, func(x *Tensor) *Tensor { return x.SumKeep(axes...).DivScalar(n) })
}

// Var returns the sample variance along axes, which divides by n−1.
func (t *Tensor) Var(axes ...int) *Tensor { return t.variance("Var", axes).dropping(axes) }

// VarKeep is Var, keeping the axes.
func (t *Tensor) VarKeep(axes ...int) *Tensor { return t.variance("VarKeep", axes) }

func (t *Tensor) variance(name string, axes []int) *Tensor {
	n := t.reduced(name, axes)
	return t.composite(name, func(x *Tensor) *Tensor {
		// The second mean is the first one's rounding error, which is not variance.
		x = x.Sub(x.MeanKeep(axes...).StopGrad())
		return x.Sub(x.MeanKeep(axes...)).Square().SumKeep(axes...).DivScalar(max(n-1, 0))
	})
}

// Std returns the square root of Var.
func (t *Tensor) Std(axes ...int) *Tensor { return t.std("Std", axes).dropping(axes) }

// StdKeep is Std, keeping the axes.
func (t *Tensor) StdKeep(axes ...int) *Tensor { return t.std("StdKeep", axes) }

func (t *Tensor) std(name string, axes []int) *Tensor {
	t.reduced(name, axes)
	return t.composite(name, func(x *Tensor) *Tensor { return x.VarKeep(axes...).sqrtFlatAtZero() })
}

// Norm returns the Euclidean length along axes. Its gradient at 0 is 0.
func (t *Tensor) Norm(axes ...int) *Tensor { return t.norm("Norm", axes).dropping(axes) }

// NormKeep is Norm, keeping the axes.
func (t *Tensor) NormKeep(axes ...int) *Tensor { return t.norm("NormKeep", axes) }

func (t *Tensor) norm(name string, axes []int) *Tensor {
	t.reduced(name, axes)
	return t.composite(name, func(x *Tensor) *Tensor { return x.Square().SumKeep(axes...).sqrtFlatAtZero() })
}

func (t *Tensor) sqrtFlatAtZero() *Tensor {
	zero := t.is(0)
	return t.MaskedFill(zero, 1).Sqrt().MaskedFill(zero, 0)
}

// LogSumExp returns log Σ eᵗ along axes, without overflow. Where all elements
// are −Inf it is −Inf, with a gradient of 0.
func (t *Tensor) LogSumExp(axes ...int) *Tensor { return t.logSumExp("LogSumExp", axes).dropping(axes) }

// LogSumExpKeep is LogSumExp, keeping the axes.
func (t *Tensor) LogSumExpKeep(axes ...int) *Tensor { return t.logSumExp("LogSumExpKeep", axes) }

func (t *Tensor) logSumExp(name string, axes []int) *Tensor {
	n := t.reduced(name, axes)
	return t.composite(name, func(x *Tensor) *Tensor {
		if n == 0 {
			return x.SumKeep(axes...).AddScalar(math.Inf(-1))
		}
		top := x.MaxKeep(axes...).StopGrad()
		top = top.MaskedFill(top.IsInf(), 0)
		sum := x.Sub(top).Exp().SumKeep(axes...)
		none := sum.is(0)
		return sum.MaskedFill(none, 1).Log().Add(top).MaskedFill(none, math.Inf(-1))
	})
}

// Any reports whether any bool along axes is true.
func (t *Tensor) Any(axes ...int) *Tensor { return t.logical("Any", ir.ReduceSum, axes).dropping(axes) }

// AnyKeep is Any, keeping the axes.
func (t *Tensor) AnyKeep(axes ...int) *Tensor { return t.logical("AnyKeep", ir.ReduceSum, axes) }

// All reports whether every bool along axes is true.
func (t *Tensor) All(axes ...int) *Tensor {
	return t.logical("All", ir.ReduceProd, axes).dropping(axes)
}

// AllKeep is All, keeping the axes.
func (t *Tensor) AllKeep(axes ...int) *Tensor { return t.logical("AllKeep", ir.ReduceProd, axes) }

// logical reduces bools as integers, and keeps the axes.
func (t *Tensor) logical(name string, prim ir.Op, axes []int) *Tensor {
	o := begin(name, t)
	o.Accepts(ir.Not, o.x)
	return t.Cast(Int32).reduce(name, prim, axes).Cast(Bool)
}

// CumSum returns the running sum along an axis, in the type that Sum gives.
func (t *Tensor) CumSum(axis int) *Tensor {
	o := begin("CumSum", t)
	return o.end(accumulable(o.x).CumSum(o.axis(axis)))
}

// CumProd returns the running product along an axis, in the type that Prod gives.
func (t *Tensor) CumProd(axis int) *Tensor {
	o := begin("CumProd", t)
	x := accumulable(o.x)
	return o.end(x.Cast(x.DType.Wide()).RunningProduct(o.axis(axis)).Cast(x.DType))
}
