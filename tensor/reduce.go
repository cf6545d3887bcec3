package tensor

import (
	"math"
	"slices"

	"github.com/reprise/reprise/internal/ir"
)

// axes returns the axes of the first operand that a reduction is over, in order.
func (o op) axes(axes []int) []int {
	if len(axes) == 0 {
		return ir.Axes(len(o.x.Shape))
	}
	return slices.Sorted(slices.Values(o.Axes(axes, len(o.x.Shape))))
}

// reduce records a primitive reduction, which keeps its axes.
func (t *Tensor) reduce(name string, prim ir.Op, axes []int) *Tensor {
	o := begin(name, t)
	o.Accepts(prim, o.x)
	axes = o.axes(axes)
	for _, axis := range axes {
		if o.x.Shape[axis] == 0 && (prim == ir.ReduceMax || prim == ir.ReduceMin) {
			o.Failf("axis %d is empty, so it has no extreme", axis)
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
func (t *Tensor) Sum(axes ...int) *Tensor { return t.SumKeep(axes...).dropping(axes) }

// SumKeep is Sum, keeping the axes.
func (t *Tensor) SumKeep(axes ...int) *Tensor { return t.reduce("Sum", ir.ReduceSum, axes) }

// Prod multiplies along axes.
func (t *Tensor) Prod(axes ...int) *Tensor { return t.ProdKeep(axes...).dropping(axes) }

// ProdKeep is Prod, keeping the axes.
func (t *Tensor) ProdKeep(axes ...int) *Tensor { return t.reduce("Prod", ir.ReduceProd, axes) }

// Max returns the largest element along axes, or NaN if any is. Elements that
// tie share the gradient equally.
func (t *Tensor) Max(axes ...int) *Tensor { return t.MaxKeep(axes...).dropping(axes) }

// MaxKeep is Max, keeping the axes.
func (t *Tensor) MaxKeep(axes ...int) *Tensor { return t.reduce("Max", ir.ReduceMax, axes) }

// Min is as Max, for the smallest element.
func (t *Tensor) Min(axes ...int) *Tensor { return t.MinKeep(axes...).dropping(axes) }

// MinKeep is Min, keeping the axes.
func (t *Tensor) MinKeep(axes ...int) *Tensor { return t.reduce("Min", ir.ReduceMin, axes) }

// Mean returns the average of floats along axes.
func (t *Tensor) Mean(axes ...int) *Tensor { return t.MeanKeep(axes...).dropping(axes) }

// MeanKeep is Mean, keeping the axes.
func (t *Tensor) MeanKeep(axes ...int) *Tensor {
	n := t.reduced("Mean", axes)
	return t.composite("Mean", func(x *Tensor) *Tensor { return x.SumKeep(axes...).DivScalar(n) })
}

// Var returns the sample variance along axes, which divides by n−1.
func (t *Tensor) Var(axes ...int) *Tensor { return t.VarKeep(axes...).dropping(axes) }

// VarKeep is Var, keeping the axes.
func (t *Tensor) VarKeep(axes ...int) *Tensor {
	n := t.reduced("Var", axes)
	return t.composite("Var", func(x *Tensor) *Tensor {
		return x.Sub(x.MeanKeep(axes...)).Square().SumKeep(axes...).DivScalar(max(n-1, 0))
	})
}

// Std returns the square root of Var.
func (t *Tensor) Std(axes ...int) *Tensor { return t.StdKeep(axes...).dropping(axes) }

// StdKeep is Std, keeping the axes.
func (t *Tensor) StdKeep(axes ...int) *Tensor {
	return t.composite("Std", func(x *Tensor) *Tensor { return x.VarKeep(axes...).sqrtFlatAtZero() })
}

// Norm returns the Euclidean length along axes. Its gradient at 0 is 0.
func (t *Tensor) Norm(axes ...int) *Tensor { return t.NormKeep(axes...).dropping(axes) }

// NormKeep is Norm, keeping the axes.
func (t *Tensor) NormKeep(axes ...int) *Tensor {
	t.reduced("Norm", axes)
	return t.composite("Norm", func(x *Tensor) *Tensor { return x.Square().SumKeep(axes...).sqrtFlatAtZero() })
}

func (t *Tensor) sqrtFlatAtZero() *Tensor {
	zero := t.is(0)
	return t.MaskedFill(zero, 1).Sqrt().MaskedFill(zero, 0)
}

// LogSumExp returns log Σ eᵗ along axes, without overflow. Where all elements
// are −Inf it is −Inf, with a gradient of 0.
func (t *Tensor) LogSumExp(axes ...int) *Tensor { return t.LogSumExpKeep(axes...).dropping(axes) }

// LogSumExpKeep is LogSumExp, keeping the axes.
func (t *Tensor) LogSumExpKeep(axes ...int) *Tensor {
	n := t.reduced("LogSumExp", axes)
	return t.composite("LogSumExp", func(x *Tensor) *Tensor {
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
func (t *Tensor) Any(axes ...int) *Tensor { return t.AnyKeep(axes...).dropping(axes) }

// AnyKeep is Any, keeping the axes.
func (t *Tensor) AnyKeep(axes ...int) *Tensor {
	return t.bools("Any").Cast(Int32).reduce("Any", ir.ReduceSum, axes).Cast(Bool)
}

// All reports whether every bool along axes is true.
func (t *Tensor) All(axes ...int) *Tensor { return t.AllKeep(axes...).dropping(axes) }

// AllKeep is All, keeping the axes.
func (t *Tensor) AllKeep(axes ...int) *Tensor {
	return t.bools("All").Cast(Int32).reduce("All", ir.ReduceProd, axes).Cast(Bool)
}

func (t *Tensor) bools(name string) *Tensor {
	o := begin(name, t)
	o.Accepts(ir.Not, o.x)
	return t
}

// CumSum returns the running sum along an axis.
func (t *Tensor) CumSum(axis int) *Tensor {
	o := begin("CumSum", t)
	o.Accepts(ir.CumSum, o.x)
	return o.end(o.x.CumSum(o.axis(axis)))
}
