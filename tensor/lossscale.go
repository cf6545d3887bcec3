package tensor

import "math"

// The loss scale halves when a gradient overflows, and otherwise doubles over
// so many steps. The limits keep it from running away while gradients are all
// zero, or all NaN.
const (
	doublingSteps     = 2000
	leastLossScale    = 1
	greatestLossScale = 1 << 24
)

// scaledGrad is Grad in mixed precision. The loss is scaled up, so that small
// gradients survive being rounded to float16, and the gradients back down.
func (s *Scope) scaledGrad(lossScale *Variable, loss *Tensor, wrt []*Variable) []*Tensor {
	scale := lossScale.Get(s).StopGrad()
	grads := s.grad(loss.Cast(Float32).Mul(scale), wrt)

	// A sum is finite only if all its terms are.
	total := Zeros()
	for i, g := range grads {
		if g != nil {
			grads[i] = g.Cast(Float32).Div(scale).Cast(g.DType())
			total = total.Add(grads[i].Cast(Float32).Sum())
		}
	}
	finite := total.StopGrad().IsFinite()
	for i, g := range grads {
		if g != nil {
			grads[i] = g.MaskedFill(finite.Not(), 0)
		}
	}
	s.core().Body().NoteFinite(finite.node())
	next := Where(finite, scale.Scale(math.Exp2(1.0/doublingSteps)), scale.Scale(0.5))
	lossScale.Set(s, next.Clamp(leastLossScale, greatestLossScale))
	return grads
}
