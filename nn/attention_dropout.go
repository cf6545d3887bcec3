package nn

import (
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/tensor"
)

// scoresAtOnce is about how many scores attention with dropout holds: 32 MiB of float32.
const scoresAtOnce = 1 << 23

// AttentionDropout applies [Dropout] to the attention weights, after the softmax. Outside
// training, or at a rate of 0, it costs nothing.
//
// In training it is slower than flash attention, since it computes every score, seen or not.
// Its memory is still linear in the length: past 32 MiB of scores it takes the queries in
// chunks, and the gradient computes each chunk's weights and random numbers again.
func AttentionDropout(s *tensor.Scope, rate float64) AttentionOption {
	return func(o *attentionOptions) { o.dropout = attentionDropout{s, rate, scoresAtOnce} }
}

type attentionDropout struct {
	s      *tensor.Scope
	rate   float64
	atOnce int
}

// attend returns the attention that a describes, as [batch, heads, queries, width].
func (d attentionDropout) attend(o op, a ir.AttentionArgs) *tensor.Tensor {
	queries := a.Q.Shape[2]
	most := max(d.atOnce/a.Scores().With(2, 1).Len(), chunkUnit)
	if queries <= most {
		return d.attendAtOnce(o, a)
	}
	size := ceilDiv(ceilDiv(queries, ceilDiv(queries, most)), chunkUnit) * chunkUnit
	// The chunks' gradients are to be summed in float32, whatever the operands' types.
	if a.K, a.V = a.K.Cast(ir.Float32), a.V.Cast(ir.Float32); a.Bias != nil {
		a.Bias = a.Bias.Cast(ir.Float32)
	}
	var parts []*tensor.Tensor
	for start := 0; start < queries; start += size {
		(*trace.Scope)(d.s).Checkpoint(nil, func() {
			parts = append(parts, d.attendAtOnce(o, someQueries(a, start, min(size, queries-start))))
		})
	}
	return tensor.Concat(2, parts...)
}

func (d attentionDropout) attendAtOnce(o op, a ir.AttentionArgs) *tensor.Tensor {
	o.Shape(a.Scores())
	weights, values := a.Weights()
	return Dropout(d.s, o.end(weights), d.rate).MatMul(o.end(values)).Reshape(a.Q.Shape.With(3, values.Shape[3])...)
}

// someQueries returns a for only count of its queries.
func someQueries(a ir.AttentionArgs, start, count int) ir.AttentionArgs {
	rows := func(n *ir.Node) *ir.Node {
		if n == nil || n.Shape[2] == 1 {
			return n
		}
		return n.Slice(2, start, 1, count)
	}
	a.Q, a.Mask, a.Bias = rows(a.Q), rows(a.Mask), rows(a.Bias)
	a.QueryOffset = ir.Apply(ir.Add, a.QueryOffset, a.QueryOffset.Like(float64(start)))
	return a
}
