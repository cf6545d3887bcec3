package tensor

import (
	"math"
	"slices"

	"github.com/reprise/reprise/graph/ir"
)

// Normalize divides t by its Euclidean length along an axis, or by 1e-12 if that is greater.
func (t *Tensor) Normalize(axis int) *Tensor {
	begin("Normalize", t).axis(axis)
	return t.composite("Normalize", func(x *Tensor) *Tensor { return x.normalized(axis, 1e-12) })
}

// CosineSimilarity returns the cosine of the angle between the vectors of t and u along an
// axis, once the two are broadcast. A length below 1e-8 counts as that, so zeros give 0.
func (t *Tensor) CosineSimilarity(u *Tensor, axis int) *Tensor {
	o := begin("CosineSimilarity", t, u)
	o.Floats(o.In...)
	shape := o.Common(o.In[0].Shape, o.In[1].Shape)
	axis = o.Axis(axis, len(shape))
	unit := func(x *Tensor) *Tensor {
		// Only its own axis is broadcast first, so that each length is computed once.
		own := append(slices.Repeat(ir.Shape{1}, len(shape)-x.Rank()), x.Shape()...)
		return x.Cast(Float32).BroadcastTo(own.With(axis, shape[axis])...).normalized(axis, 1e-8)
	}
	return unit(t).Mul(unit(u)).Sum(axis).Cast(t.DType())
}

func (t *Tensor) normalized(axis int, least float64) *Tensor {
	return t.Div(t.NormKeep(axis).Clamp(least, math.Inf(1)))
}
