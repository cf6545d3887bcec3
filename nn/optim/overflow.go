package optim

import (
	"math"
	"slices"

	"github.com/reprise/reprise/internal/core"
	"github.com/reprise/reprise/tensor"
)

// Looking at every gradient would double a step's dispatches. So a sample stands
// for them: the start of each of a few, from the first parameter's to the last's.
const (
	sampledGradients = 6
	sampledElements  = 256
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
	given := slices.DeleteFunc(slices.Clone(u.grads), func(g *tensor.Tensor) bool { return g == nil || g.Len() == 0 })
	if len(given) == 0 {
		return own
	}
	var parts []*tensor.Tensor
	for i, n := 0, min(len(given), sampledGradients); i < n; i++ {
		g := given[i*(len(given)-1)/max(n-1, 1)]
		parts = append(parts, g.Reshape(-1).Slice(0, 0, min(g.Len(), sampledElements)))
	}
	sample := tensor.Concat(0, parts...)
	marked := isZero(sample).And(sample.Reciprocal().Equal(tensor.Scalar(math.Inf(-1)))).All()
	if own == nil {
		return marked
	}
	return own.Or(marked)
}
