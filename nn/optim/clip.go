package optim

import (
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/exec/ranks"
	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/tensor"
)

// ClipNorm scales gradients down, if need be, so that their Euclidean norm, taken
// over all of them together, is at most limit. It also returns the norm that
// they had, as a float32 scalar. Those that are nil stay nil.
//
// Under [DataParallel], Step refuses gradients that each rank has clipped by its own norm. Use
// [Clip], or AllReduce them first.
func ClipNorm(grads []*tensor.Tensor, limit float64) (clipped []*tensor.Tensor, norm *tensor.Tensor) {
	checkLimit("ClipNorm", limit)
	norm = sumOfSquares(grads).Sqrt()
	factor := clipFactor(norm, limit)
	if f := (*trace.Tensor)(factor); ranks.Current() != nil && f.Body() != nil && slices.ContainsFunc(grads, isOwn) {
		f.Body().NoteOwnClipping(f.Node())
	}
	return scaled(grads, factor), norm
}

// isOwn reports whether a gradient, which may be nil, has not been summed over the ranks.
func isOwn(g *tensor.Tensor) bool {
	return g != nil && !madeOf(g, func(n *ir.Node) bool {
		return n.IsCollective() && n.Exchange().Kind == ir.AllReduce && n.DType.IsFloat() && n.Len() >= g.Len()
	})
}

// madeOf reports whether only views and elementwise ops lead to t from a node that passes a test.
func madeOf(t *tensor.Tensor, test func(*ir.Node) bool) bool {
	return slices.ContainsFunc(ir.Reach([]*ir.Node{(*trace.Tensor)(t).Node()}, func(n *ir.Node) []*ir.Node {
		if class := n.Op.Class(); n.IsView() || class == ir.Elementwise || class == ir.Marker {
			return n.In
		}
		return nil
	}), test)
}

func sumOfSquares(grads []*tensor.Tensor) *tensor.Tensor {
	squares := tensor.Zeros()
	for _, g := range grads {
		if g != nil {
			squares = squares.Add(g.Cast(tensor.Float32).Square().Sum())
		}
	}
	return squares
}

func clipFactor(norm *tensor.Tensor, limit float64) *tensor.Tensor {
	return tensor.Scalar(limit).Div(norm.AddScalar(1e-6)).Minimum(tensor.Ones())
}

func scaled(grads []*tensor.Tensor, factor *tensor.Tensor) []*tensor.Tensor {
	clipped := make([]*tensor.Tensor, len(grads))
	for i, g := range grads {
		if g != nil {
			clipped[i] = g.Cast(tensor.Float32).Mul(factor).Cast(g.DType())
		}
	}
	return clipped
}

func checkLimit(op string, limit float64) {
	require(limit > 0, op, "the limit of the norm is %v; it must be above 0", limit)
}
