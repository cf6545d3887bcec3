package autodiff

import (
	"cmp"
	"math"
	"slices"

	"github.com/reprise/reprise/graph/ir"
)

// backprop is one backward pass, from some nodes to earlier ones.
type backprop struct {
	rec        Recorder
	recomputed *recomputation
	needed     map[*ir.Node]bool       // the nodes that depend on one that the gradient is by
	grads      map[*ir.Node]*ir.Node   // so far
	results    map[*ir.Node][]*ir.Node // by tuple: its Result nodes that have gradients
	slices     map[sliced]int          // how many there are along each axis of each node
	pieces     map[*ir.Node][]*ir.Node // by node: its slices whose gradients are still to be joined

	// The nodes after the ID since, which the current step has made, get its site.
	site  *ir.Site
	since int
}

// Backprop records the gradient by each group of nodes, summed over the
// group, given the gradients of some later nodes. The regions may be nil.
func Backprop(rec Recorder, regions *Regions, of, seeds []*ir.Node, by [][]*ir.Node) []*ir.Node {
	// A free tensor may have had several nodes, which share an ID.
	ends, endsByID := make(map[*ir.Node]bool), make(map[int][]*ir.Node)
	earliest := math.MaxInt
	for _, n := range slices.Concat(by...) {
		endsByID[n.ID], earliest = nil, min(earliest, n.ID)
	}
	b := &backprop{
		rec: rec, recomputed: newRecomputation(rec, regions, ends),
		needed: make(map[*ir.Node]bool), grads: make(map[*ir.Node]*ir.Node), results: make(map[*ir.Node][]*ir.Node),
		slices: make(map[sliced]int), pieces: make(map[*ir.Node][]*ir.Node),
	}
	nodes := ir.Reach(of, func(n *ir.Node) []*ir.Node {
		if n.ID <= earliest || rec.Opaque(n) {
			return nil
		}
		return n.Differentiable()
	})
	for _, n := range nodes {
		if same, ok := endsByID[n.ID]; ok {
			ends[n], endsByID[n.ID] = true, append(same, n)
		}
		b.needed[n] = n.DType.IsFloat() && (ends[n] || b.needsAny(n.Differentiable()))
		if c, ok := slicedBy(n); ok {
			b.slices[c]++
		}
	}
	for i, n := range of {
		b.add(n, seeds[i])
	}
	for _, n := range slices.Backward(nodes) {
		b.joinPieces(n)
		if b.needsAny(n.Differentiable()) && !rec.Opaque(n) {
			b.site, b.since = rec.Site(n), ir.NextID()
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

	step := Step{Node: n, Grad: b.grads[n], Out: b.recomputed.value(n, n), pass: b}
	for _, in := range n.Differentiable() {
		step.In = append(step.In, b.recomputed.value(n, in))
	}
	b.rec.Rule(step)
}

// tupleStep is step for a node with several results.
func (b *backprop) tupleStep(n *ir.Node) {
	results, replay := b.results[n], b.recomputed.value(n, n)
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
		grads = b.rec.CallGradient(replay, results, seeds, wanted)
	case n.Op == ir.Attention && len(results) == 1 && results[0].ResultIndex() == 0:
		grads = replay.AttentionGrads(seeds[0])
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
	return Backprop(b.rec, b.recomputed.regions, of, seeds, by)
}
