package nn

import (
	"math/bits"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/tensor"
)

// mostGroupRows fills a GEMM's tiles. A larger group would only be padded more.
const mostGroupRows = 128

// Routing says which experts of a mixture each token goes to. It lets a layer compute
// only those, and read their weights in place, in shapes that do not depend on the choice.
//
// The tokens are laid out in groups of equally many rows, each for one expert, so a
// layer is one batch of matmuls. An expert has as many groups as its tokens need.
// Padding adds at most half to the work, and nothing where the tokens are few.
type Routing struct {
	experts, rows int

	expertOf *tensor.Tensor // of each group
	tokenOf  *tensor.Tensor // of each row, [groups, rows]; padding has the first token
	rowOf    *tensor.Tensor // of each token's choices, [tokens, k], counting through all the groups
}

// Route sends each token to the k experts that have its highest scores [tokens, experts].
// It also returns those scores, [tokens, k], which carry the router's gradient.
func Route(scores *tensor.Tensor, k int) (*Routing, *tensor.Tensor) {
	if o := beginLayer("Route", scores); scores.Rank() != 2 || k < 1 || k > scores.Dim(1) {
		o.Failf("the scores must be [tokens, experts], and k, which is %d, from 1 to the number of experts", k)
	}
	best, chosen := scores.TopK(k, 1)
	choices, experts := chosen.Len(), scores.Dim(1)
	chosen = chosen.Cast(tensor.Int32).Reshape(choices)
	tokens := tensor.Arange(scores.Dim(0)).Unsqueeze(1).BroadcastTo(best.Shape()...).Reshape(choices)

	// Each expert's last group is padded, so a group has half of an expert's mean load at most.
	r := &Routing{experts: experts, rows: 1 << (bits.Len(uint(min(max(choices/experts/2, 1), mostGroupRows))) - 1)}
	if r.rows == 1 {
		r.expertOf, r.tokenOf, r.rowOf = chosen, tokens.Unsqueeze(1), tensor.Arange(choices).Reshape(best.Shape()...)
		return r, best
	}
	r.group(chosen, tokens)
	r.rowOf = r.rowOf.Reshape(best.Shape()...)
	return r, best
}

// group is a counting sort of the choices, given each one's expert and token.
func (r *Routing) group(chosen, tokens *tensor.Tensor) {
	groups := (chosen.Len() + r.experts*(r.rows-1)) / r.rows // the most that any choice needs
	rows := tensor.Scalar(int32(r.rows))
	is := chosen.Unsqueeze(0).Equal(tensor.Arange(r.experts).Unsqueeze(1)).Cast(tensor.Int32) // [experts, choices]
	counts := is.SumKeep(1).AddScalar(float64(r.rows - 1)).FloorDiv(rows)                     // of each expert's groups
	ends := counts.CumSum(0)

	r.rowOf = ends.Sub(counts).Mul(rows).Add(is.CumSum(1)).AddScalar(-1).Mul(is).Sum(0)
	r.expertOf = ends.LessEqual(tensor.Arange(groups)).Cast(tensor.Int32).Sum(0).Minimum(tensor.Scalar(int32(r.experts - 1)))
	o := begin("Route", r.rowOf, tokens)
	r.tokenOf = o.end(ir.NewConst(ir.Int32, ir.Shape{groups * r.rows}, 0).ScatterAdd(0, o.In[0], o.In[1])).Reshape(groups, r.rows)
}

// Dispatch maps x [tokens, width] to the experts' inputs, [groups, rows, width].
func (r *Routing) Dispatch(x *tensor.Tensor) *tensor.Tensor {
	if o := beginLayer("Dispatch", x); x.Rank() != 2 || x.Dim(0) != r.rowOf.Dim(0) {
		o.Failf("the input must be [%d, width], a row for each token", r.rowOf.Dim(0))
	}
	return pickRows(x, r.tokenOf)
}

// Linear maps x [groups, rows, in] to [groups, rows, out], each group by its own expert.
// The layer is all the experts' in order: its weight, which may be quantised, is [experts·out, in].
func (r *Routing) Linear(s *tensor.Scope, layer *Linear, x *tensor.Tensor) *tensor.Tensor {
	o := beginLayer("Routing.Linear", x)
	r.checkGroups(o, x)
	weight := o.matrix(s, layer.Weight, layer.Quantized)
	in, out := weight.Dim(1), weight.Dim(0)/r.experts
	if x.Dim(2) != in || out*r.experts != weight.Dim(0) {
		o.Failf("the weight is %v; it must be [%d experts · out, %d]", weight.Shape(), r.experts, x.Dim(2))
	}
	o = begin("Routing.Linear", weight, r.expertOf)
	matrices := o.end(o.In[0].Reshape(r.experts, out, in).PickMatrices(o.In[1]))
	y := layer.Quantized.projectEach(x, matrices)
	if layer.Bias == nil {
		return y
	}
	return y.Add(pickRows(layer.Bias.Get(s).Reshape(r.experts, out), r.expertOf).Cast(y.DType()).Unsqueeze(1))
}

// Combine maps the experts' results, y [groups, rows, width], to [tokens, width]: for
// each token, the sum of its experts' results times their weights [tokens, k].
func (r *Routing) Combine(y, weights *tensor.Tensor) *tensor.Tensor {
	o := begin("Combine", y, weights)
	if r.checkGroups(o, y); !o.In[1].Shape.Equal(r.rowOf.Shape()) {
		o.Failf("the weights must be %v, one for each token's choices", r.rowOf.Shape())
	}
	if r.rows == 1 {
		y = y.Reshape(append(weights.Shape(), y.Dim(2))...)
	} else {
		y = pickRows(y.Reshape(r.tokenOf.Len(), y.Dim(2)), r.rowOf)
	}
	return y.Mul(weights.Unsqueeze(2)).Sum(1)
}

func (r *Routing) checkGroups(o op, x *tensor.Tensor) {
	if x.Rank() != 3 || x.Dim(0) != r.tokenOf.Dim(0) || x.Dim(1) != r.rows {
		o.Failf("the input must be [%d, %d, width], as Dispatch returns it", r.tokenOf.Dim(0), r.rows)
	}
}

// pickRows is Take along a matrix's first axis, for indices that are known to be in range.
// A check of them would hold back every write of the call, such as a KV cache's.
func pickRows(table, index *tensor.Tensor) *tensor.Tensor {
	o := begin("Routing", table, index)
	n, width := index.Len(), table.Dim(1)
	o.Shape([]int{n, width})
	return o.end(o.In[0].Gather(0, o.In[1].Reshape(n, 1).Broadcast([]int{n, width})).Reshape(append(index.Shape(), width)...))
}

// projectEach is project for batches: x [batch, rows, in] by matrices [batch, out, in]. q may be nil.
func (q *Quantized) projectEach(x, matrices *tensor.Tensor) *tensor.Tensor {
	if q == nil || q.Float32Activations || q.FineActivations || x.Len() == 0 {
		return x.MatMul(matrices.Cast(x.DType()).Transpose(1, 2))
	}
	o := begin("Routing.Linear", x, matrices)
	rows := o.In[0].Cast(ir.Float32)
	y := rows.RoundedMatMul(o.In[1].Swap(1, 2), ir.ToBlocks)
	if q.RoundActivations {
		y = ir.NewIntegerMatMul(rows.RoundToBlocks(), o.In[1])
	}
	return tensor.WithGrad(o.end(y.Cast(o.In[0].DType)), func(grad, _ *tensor.Tensor, of []*tensor.Tensor) []*tensor.Tensor {
		return []*tensor.Tensor{grad.MatMul(of[1].Cast(grad.DType())), nil}
	}, x, matrices)
}
