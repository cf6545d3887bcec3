package trace

import (
	"fmt"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/autodiff"
)

// Backward is a block that computes another's gradient. Its parameters are the
// gradients of some of that block's nodes, and then the values that it saved.
type Backward struct {
	block *Block
	saved []*ir.Node // nodes of the forward block
	grads []*ir.Node // for each operand of the forward call; nil where there is none
}

// CallGradient returns the gradient of each operand of a call node that is
// wanted, given those of some of its Result nodes. The values come from replay,
// which is the call or a recomputation of it.
func (r *recorder) CallGradient(replay *ir.Node, results, seeds []*ir.Node, wanted []bool) []*ir.Node {
	forward := replay.Callee().(*Block)
	backward := forward.backward(mapped(results, (*ir.Node).Inner), wanted, r.rules)

	operands := slices.Clone(seeds)
	if forward.root.frame.collective {
		operands = mapped(seeds, r.body.unlessIdle)
	}
	params := forward.graph(nil).ParamIndex()
	for _, n := range backward.saved {
		if i, ok := params[n]; ok {
			operands = append(operands, replay.In[i])
		} else {
			operands = append(operands, r.body.frame.result(replay, n))
		}
	}
	call := r.body.frame.callNode(backward.block, operands, replay.Captured())
	call.Site = replay.Site
	grads := make([]*ir.Node, len(wanted))
	for i, g := range backward.grads {
		if g != nil {
			grads[i] = r.body.frame.result(call, g)
		}
	}
	return grads
}

// backward returns the block that takes the gradients of some nodes to those of
// the wanted parameters. It is built whatever the compile limits say, since it
// is part of a function that was compiled within them.
func (b *Block) backward(of []*ir.Node, wanted []bool, rules Rules) *Backward {
	key := keyOf(of) + fmt.Sprint(wanted)
	b.mu.Lock()
	found := b.gradients[key]
	b.mu.Unlock()
	if found != nil {
		return found
	}

	// A user's gradient rule may run here, so no lock is held.
	built := b.buildBackward(of, wanted, rules)
	if b.results != nil && b.rules.Load() == nil {
		b.rules.Store(b.recordRules(rules))
	}
	params := b.graph(nil).ParamIndex()
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.gradients[key] == nil {
		b.gradients[key] = built
		b.saved = slices.DeleteFunc(slices.Clone(built.saved), func(n *ir.Node) bool {
			_, param := params[n]
			return param
		})
	}
	return b.gradients[key]
}

// differentiate records a gradient of b, in a frame of its own.
func (b *Block) differentiate(rules Rules, of, seeds []*ir.Node, by [][]*ir.Node) (grads []*ir.Node) {
	f := &frame{rt: b.rt, start: b.frame.start, partial: true, tracing: true, regions: b.frame.regions.ForGradient()}
	Must("Grad", f.watch(func() {
		grads = autodiff.Backprop(&recorder{body: &Body{frame: f}, rules: rules}, &f.regions, of, seeds, by)
	}))
	return grads
}

func (b *Block) buildBackward(of []*ir.Node, wanted []bool, rules Rules) *Backward {
	start := ir.NextID()
	seeds := mapped(of, paramLike)
	by := slices.Concat(slices.Collect(slices.Chunk(b.params, 1)), b.sets, slices.Collect(slices.Chunk(b.closedOver, 1)))
	for i := range by {
		if !wanted[i] {
			by[i] = nil
		}
	}
	grads := b.differentiate(rules, of, seeds, by)

	g := autodiff.Extract(grads, seeds, b.frame.start, start)
	back := &Backward{saved: g.Saved, grads: g.Grads}
	back.block = newBlock(&frame{rt: b.rt, start: b.frame.start}, g.Params, g.Roots, b.opts, b.counters)
	back.block.root, back.block.Group = b.root, b.Group
	return back
}
