package tensor

import (
	"cmp"
	"math"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/core"
)

// backprop is one sweep from some nodes back to others.
type backprop struct {
	body       *core.Body
	recomputed *core.Recomputation
	needed     map[*ir.Node]bool       // the nodes that depend on one that the gradient is by
	grads      map[*ir.Node]*ir.Node   // so far
	results    map[*ir.Node][]*ir.Node // by tuple: its Result nodes that have gradients
	slices     map[cut]int             // how many there are of each cut
	pieces     map[*ir.Node][]*ir.Node // by node: its slices whose gradients are still to be joined

	// The nodes after the ID since, which the step in hand has made, get its site.
	site  *ir.Site
	since int
}

// backpropagate records the gradient by each group of nodes, summed over the
// group, given the gradients of some later nodes. It is a core.Differentiate.
func backpropagate(body *core.Body, of, seeds []*ir.Node, by [][]*ir.Node) []*ir.Node {
	// A free tensor may have had several nodes, which share an ID.
	ends, endsByID := make(map[*ir.Node]bool), make(map[int][]*ir.Node)
	earliest := math.MaxInt
	for _, n := range slices.Concat(by...) {
		endsByID[n.ID], earliest = nil, min(earliest, n.ID)
	}
	b := &backprop{
		body: body, recomputed: core.NewRecomputation(body, ends),
		needed: make(map[*ir.Node]bool), grads: make(map[*ir.Node]*ir.Node), results: make(map[*ir.Node][]*ir.Node),
		slices: make(map[cut]int), pieces: make(map[*ir.Node][]*ir.Node),
	}
	nodes := ir.Reach(of, func(n *ir.Node) []*ir.Node {
		if n.ID <= earliest || b.recomputed.Opaque(n) {
			return nil
		}
		return n.Differentiable()
	})
	for _, n := range nodes {
		if same, ok := endsByID[n.ID]; ok {
			ends[n], endsByID[n.ID] = true, append(same, n)
		}
		b.needed[n] = n.DType.IsFloat() && (ends[n] || b.needsAny(n.Differentiable()))
		if c, ok := cutOf(n); ok {
			b.slices[c]++
		}
	}
	for i, n := range of {
		b.add(n, seeds[i])
	}
	for _, n := range slices.Backward(nodes) {
		b.joinPieces(n)
		if b.needsAny(n.Differentiable()) && !b.recomputed.Opaque(n) {
			b.site, b.since = body.GradientSite(n), ir.NextID()
			b.step(n)
		}
	}

	grads := make([]*ir.Node, len(by))
	for i, group := range by {
		for _, n := range group {
			for _, same := range endsByID[n.ID] {
				grads[i] = sum(grads[i], b.grads[same])
			}
		}
	}
	return grads
}

func (b *backprop) needsAny(nodes []*ir.Node) bool {
	return slices.ContainsFunc(nodes, func(n *ir.Node) bool { return b.needed[n] })
}

func sum(a, b *ir.Node) *ir.Node {
	if a == nil || b == nil {
		return cmp.Or(a, b)
	}
	return ir.Apply(ir.Add, a, b)
}

func (b *backprop) add(n, grad *ir.Node) {
	if b.needed[n] {
		b.grads[n] = sum(b.grads[n], grad)
		if b.grads[n] != nil {
			ir.Stamp(b.grads[n], b.since, b.site)
		}
	}
}

func (b *backprop) tensor(n *ir.Node) *Tensor { return (*Tensor)(core.NewTensor(n, b.body)) }

// step passes n's gradient on to its operands.
func (b *backprop) step(n *ir.Node) {
	switch {
	case b.results[n] != nil:
		b.tupleStep(n)
		return
	case b.grads[n] == nil || b.keepPiece(n):
		return
	case n.Op == ir.Result:
		b.results[n.In[0]] = append(b.results[n.In[0]], n)
		return
	}

	d := derivative{node: n, g: b.tensor(b.grads[n]), out: b.tensor(b.recomputed.Value(n, n))}
	for _, in := range n.Differentiable() {
		d.in = append(d.in, b.tensor(b.recomputed.Value(n, in)))
	}
	if n.Op == ir.Custom {
		b.customStep(d)
		return
	}
	for i, in := range n.In {
		if b.needed[in] {
			b.add(in, rules[n.Op](d, i).node())
		}
	}
}

func (b *backprop) customStep(d derivative) {
	grads := d.node.Ref.(GradRule)(d.g, d.out, d.in)
	if len(grads) != len(d.in) {
		core.Failf("WithGrad", "the rule returned %d gradients for %d inputs", len(grads), len(d.in))
	}
	for i, in := range d.node.In[1:] {
		if grads[i] == nil {
			continue
		}
		g, err := grads[i].core().Operand(b.body)
		core.Must("WithGrad", err)
		if g.DType != in.DType || !g.Shape.Equal(in.Shape) {
			core.Failf("WithGrad", "the rule returned %v%v for input %d, which is %v%v", g.DType, g.Shape, i, in.DType, in.Shape)
		}
		b.add(in, g)
	}
}

// tupleStep is step for a node with several results.
func (b *backprop) tupleStep(n *ir.Node) {
	results, replay := b.results[n], b.recomputed.Value(n, n)
	seeds := make([]*ir.Node, len(results))
	for i, r := range results {
		seeds[i] = b.grads[r]
	}
	wanted := make([]bool, len(n.In))
	for i, in := range n.In {
		wanted[i] = b.needed[in]
	}

	var grads []*ir.Node
	switch {
	case n.Op == ir.Call:
		grads = b.body.CallGradient(replay, results, seeds, wanted, backpropagate)
	case n.Op == ir.Attention && len(results) == 1 && results[0].ResultIndex() == 0:
		args := replay.AttentionArgs()
		out, logSumExp := replay.AttentionResults()
		grads = ir.NewAttentionGrad(args, out, logSumExp, seeds[0])
		for i, g := range grads {
			grads[i] = g.Swap(1, 2)
		}
	default:
		grads = b.throughDefinition(replay, results, seeds, wanted)
	}
	for i, g := range grads {
		b.add(n.In[i], g)
	}
}

// throughDefinition differentiates a composite as the primitives that define it.
func (b *backprop) throughDefinition(n *ir.Node, results, seeds []*ir.Node, wanted []bool) []*ir.Node {
	in := slices.Clone(n.In)
	by := make([][]*ir.Node, len(in))
	for i := range in {
		if wanted[i] {
			in[i] = in[i].Alias() // two operands may be one node
			by[i] = in[i : i+1]
		}
	}
	defined := n.With(in).Expand()
	of := make([]*ir.Node, len(results))
	for i, r := range results {
		of[i] = defined[r.ResultIndex()]
	}
	return backpropagate(b.body, of, seeds, by)
}
