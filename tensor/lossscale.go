package tensor

import (
	"math"

	"github.com/reprise/reprise/internal/exec/ranks"
	"github.com/reprise/reprise/internal/trace"
)

// The loss scale halves when a gradient overflows, and otherwise doubles over
// so many steps. The limit keeps it from running away while gradients are zero.
const (
	doublingSteps     = 2000
	greatestLossScale = 1 << 24
)

// scaledGrad is Grad in mixed precision. The loss is scaled up, so that small
// gradients survive being rounded to float16, and the gradients back down.
func (s *Scope) scaledGrad(lossScale *Variable, loss *Tensor, wrt []*Variable) []*Tensor {
	scale := lossScale.Get(s).StopGrad()
	grads := s.grad(loss.Cast(Float32).Mul(scale), wrt)
	for i, g := range grads {
		if g != nil {
			grads[i] = g.Cast(Float32).Div(scale).Cast(g.DType())
		}
	}

	// A sum is finite only if all its terms are.
	total := Zeros()
	for _, g := range s.made(grads) {
		if g != nil {
			total = total.Add(g.Cast(Float32).Sum())
		}
	}
	// At a scale of 1 the fault is the model's. Hiding it would stall training in silence.
	finite := total.StopGrad().IsFinite()
	if ranks.Current() != nil {
		finite = (*Tensor)(s.state().OnAnyRank(finite.Not().state())).Not()
	}
	overflowed := finite.Not().And(scale.Greater(Ones()))
	for i, g := range grads {
		if g != nil {
			grads[i] = WithGrad(g.MaskedFill(overflowed, 0), refuseScaled, g)
		}
	}
	s.state().Body().NoteOverflow(overflowed.node())
	next := Where(finite, scale.Scale(math.Exp2(1.0/doublingSteps)), scale.Scale(0.5))
	lossScale.Set(s, next.Clamp(1, greatestLossScale))
	return grads
}

// refuseScaled is the gradient rule of a scaled gradient. Going back through its
// division would undo the scaling just before the float16 matmuls.
func refuseScaled(_, _ *Tensor, _ []*Tensor) []*Tensor {
	trace.Failf("Grad", "under MixedPrecision a result of Scope.Grad has no gradient; take the inner gradient with tensor.Grad, or StopGrad it")
	return nil
}

// Overflowed returns a bool scalar that says whether any Grad so far in this
// function overflowed under engine.MixedPrecision, and so gave zeros. It returns
// nil if none scaled its loss. An optimizer uses it to skip its step.
func (s *Scope) Overflowed() *Tensor {
	return (*Tensor)(s.begin("Overflowed").Body().Overflowed())
}
