package optim

import (
	"math"
	"slices"

	"github.com/reprise/reprise/internal/core"
	"github.com/reprise/reprise/tensor"
)

// overflowed returns a bool scalar that says whether the gradients overflowed
// under mixed precision, or nil if they cannot have.
//
// The function that took them knows. Any other has only their values to go by:
// every element is then −0, whereas a sum that comes to nothing is +0. The sign
// survives clipping, scaling, and a copy to the host or to another engine.
func (u *update) overflowed() *tensor.Tensor {
	own, body := u.scope.Overflowed(), (*core.Scope)(u.scope).Body()
	if slices.ContainsFunc(u.Params, func(p *tensor.Variable) bool { return body.TookGradient((*core.Variable)(p)) }) {
		return own
	}
	var marked *tensor.Tensor
	for _, g := range u.grads {
		if g == nil || g.Len() == 0 {
			continue
		}
		all := isZero(g).And(g.Reciprocal().Equal(tensor.Scalar(math.Inf(-1)))).All()
		if marked != nil {
			all = all.And(marked)
		}
		marked = all
	}
	switch {
	case marked == nil:
		return own
	case own == nil:
		return marked
	}
	return own.Or(marked)
}
