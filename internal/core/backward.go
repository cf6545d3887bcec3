package core

import (
	"fmt"
	"slices"

	"github.com/reprise/reprise/graph/ir"
)

// Backward is a block that computes another's gradient. Its parameters are the
// gradients of some of that block's nodes, and then the values that it saved.
type Backward struct {
	block *Block
	saved []*ir.Node // nodes of the forward block
	grads []*ir.Node // for each operand of the forward call; nil where there is none
}

// Differentiate records, in a body, the gradient by each group of nodes, given
// the gradients of some later nodes.
type Differentiate func(body *Body, of, seeds []*ir.Node, by [][]*ir.Node) []*ir.Node

// CallGradient returns the gradient of each operand of a call node that is
// wanted, given those of some of its Result nodes. The values come from replay,
// which is the call or a recomputation of it.
func (b *Body) CallGradient(replay *ir.Node, results, seeds []*ir.Node, wanted []bool, diff Differentiate) []*ir.Node {
	forward := replay.Ref.(*Block)
	of := make([]*ir.Node, len(results))
	for i, r := range results {
		of[i] = r.Ref.(*ir.Node)
	}
	backward := forward.backward(of, wanted, diff)

	operands := slices.Clone(seeds)
	params := forward.graph(nil).ParamIndex()
	for _, n := range backward.saved {
		if i, ok := params[n]; ok {
			operands = append(operands, replay.In[i])
		} else {
			operands = append(operands, b.frame.result(replay, n))
		}
	}
	call := b.frame.callNode(backward.block, operands, replay.Captured())
	grads := make([]*ir.Node, len(wanted))
	for i, g := range backward.grads {
		if g != nil {
			grads[i] = b.frame.result(call, g)
		}
	}
	return grads
}

// backward returns the block that takes the gradients of some nodes to those of
// the wanted parameters. It is built whatever the compile limits say, since it
// is part of a function that was compiled within them.
func (b *Block) backward(of []*ir.Node, wanted []bool, diff Differentiate) *Backward {
	key := keyOf(of) + fmt.Sprint(wanted)
	b.mu.Lock()
	found := b.gradients[key]
	b.mu.Unlock()
	if found != nil {
		return found
	}

	// A user's gradient rule may run here, so no lock is held.
	built := b.buildBackward(of, wanted, diff)
	if b.results != nil && b.rules.Load() == nil {
		b.rules.Store(b.recordRules(diff))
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

// gradientFrame returns a frame in which to record a gradient of b.
func (b *Block) gradientFrame() *frame {
	return &frame{rt: b.rt, start: b.frame.start, partial: true, tracing: true, regions: Regions{all: b.frame.regions.all, differentiating: 1}}
}

func (f *frame) differentiate(diff Differentiate, of, seeds []*ir.Node, by [][]*ir.Node) (grads []*ir.Node) {
	Must("Grad", f.watch(func() { grads = diff(&Body{frame: f}, of, seeds, by) }))
	return grads
}

func (b *Block) buildBackward(of []*ir.Node, wanted []bool, diff Differentiate) *Backward {
	start := ir.NextID()
	seeds := make([]*ir.Node, len(of))
	for i, n := range of {
		seeds[i] = ir.NewParam(n.DType, n.Shape)
	}
	by := slices.Concat(slices.Collect(slices.Chunk(b.params, 1)), b.sets, slices.Collect(slices.Chunk(b.closedOver, 1)))
	for i := range by {
		if !wanted[i] {
			by[i] = nil
		}
	}
	f := b.gradientFrame()
	grads := f.differentiate(diff, of, seeds, by)

	// Copy the gradient's nodes, with a parameter for each forward value.
	saves := func(n *ir.Node) bool {
		// A rule may pick a result out of a forward node that has several.
		return !f.precedes(n) && (n.ID < start && !cheapToRepeat(n) || n.Op == ir.Result && n.In[0].ID < start)
	}
	back := &Backward{}
	copies := make(map[*ir.Node]*ir.Node)
	params := slices.Clone(seeds)
	for _, seed := range seeds {
		copies[seed] = seed
	}
	roots := slices.DeleteFunc(slices.Clone(grads), func(n *ir.Node) bool { return n == nil })
	for _, n := range ir.Reach(roots, func(n *ir.Node) []*ir.Node {
		if saves(n) {
			return nil
		}
		return f.operandsWithin(n)
	}) {
		switch {
		case copies[n] != nil:
		case saves(n):
			copies[n] = ir.NewParam(n.DType, n.Shape)
			back.saved, params = append(back.saved, n), append(params, copies[n])
		case f.precedes(n):
			copies[n] = n
		default:
			var in []*ir.Node
			for _, x := range n.In {
				in = append(in, copies[x])
			}
			copies[n] = n.With(in)
		}
	}
	for _, g := range grads {
		back.grads = append(back.grads, copies[g])
	}
	for i, n := range roots {
		roots[i] = copies[n]
	}
	back.block = newBlock(&frame{rt: b.rt, start: f.start}, params, roots, b.opts, b.counters)
	back.block.root = b.root
	return back
}

// cheapToRepeat reports whether a backward block computes a forward node again,
// rather than have it saved: it takes next to no work, and no more memory.
func cheapToRepeat(n *ir.Node) bool {
	if isVariable(n) {
		return false // a gradient of the gradient must find it
	}
	if n.Op.Class() != ir.Elementwise {
		return n.IsView() || n.Op == ir.Stop || n.Op == ir.Dequantize || n.Op == ir.Check || n.Op.Class() == ir.Leaf && n.Op != ir.Param
	}
	large := 0
	for _, in := range n.In {
		if in.Op != ir.Broadcast && in.Op != ir.Const {
			large += in.Bytes()
		}
	}
	return n.Op.Cost() == 1 && large <= n.Bytes()
}
