package graph

import (
	"fmt"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
)

// expand replaces attention with its definition in primitives, where the
// device has no kernel for it.
func expand(p *planner) error {
	if !p.has(func(n *ir.Node) bool { return n.Op == ir.Result }) {
		return nil
	}
	for _, n := range p.nodes {
		if n.Op != ir.Result {
			continue
		}
		a := n.In[0].AttentionArgs()
		if scores := a.Scores(); !scores.Possible() && !p.hasKernel(n.In[0]) {
			return fmt.Errorf("attention's scores %v are too large for a device with no kernel for these sizes; use a smaller batch", scores)
		}
	}
	results := make(map[*ir.Node][]*ir.Node)
	p.rewrite(func(n *ir.Node) *ir.Node {
		if n.Op != ir.Result || p.hasKernel(n.In[0]) {
			return n
		}
		tuple := n.In[0]
		if results[tuple] == nil {
			results[tuple] = tuple.Expand()
		}
		return results[tuple][n.ResultIndex()]
	})
	return nil
}

func (p *planner) hasKernel(n *ir.Node) bool {
	a, has := n.AttentionArgs(), p.opts.Target.Attention
	spec := attentionSpec(a)
	spec.ForwardOnly = n.Op == ir.Attention
	return has != nil && a.Q.Len() > 0 && a.K.Len() > 0 && a.V.Len() > 0 && a.Keys() > 0 && has(spec)
}

// attentionSpec returns a spec without its views.
func attentionSpec(a ir.AttentionArgs) *kernel.AttentionSpec {
	q, v := a.Q.Shape, a.V.Shape
	spec := &kernel.AttentionSpec{
		Batch: q[0], Heads: q[1], Queries: q[2], Width: q[3],
		KeyHeads: v[1], Keys: a.Keys(), ValueWidth: v[3],
		Scale: a.Scale, SoftCap: a.SoftCap, Causal: a.Causal, Masked: a.Mask != nil, Window: a.Window,
	}
	if a.Bias != nil {
		spec.BiasShape = [4]int(a.Bias.Shape)
	}
	if a.Pages != nil {
		spec.PoolPages, spec.PageSize = v[0], v[2]
	}
	return spec
}
