package trace

import (
	"cmp"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/autodiff"
	"github.com/reprise/reprise/internal/event"
	"github.com/reprise/reprise/internal/exec"
)

// Rules records, in a body, the gradients of the operands of one node.
type Rules func(*Body, autodiff.Step)

// Gradient records the gradient of a loss in a body, which may be nil.
func (b *Body) Gradient(loss *ir.Node, by [][]*ir.Node, rules Rules) []*ir.Node {
	var regions *autodiff.Regions
	if b != nil {
		regions = &b.frame.regions
	}
	return regions.Grad(&recorder{body: b, rules: rules}, loss, by)
}

// Checkpoint makes a region of what fn records.
func (s *Scope) Checkpoint(keep func(*ir.Node) bool, fn func()) {
	f, reads := s.body.frame, s.body.frame.reads
	f.regions.Open(keep)
	defer func() {
		if r := f.regions.Close(); f.reads != reads {
			f.forget(r)
		}
	}()
	fn()
}

// recorder is the [autodiff.Recorder] of one gradient.
type recorder struct {
	body    *Body // nil for free tensors
	rules   Rules
	counted map[regionApplication]bool
}

// application is the nodes of a compiled function that ran eagerly.
type application struct {
	start, end int
	counters   *exec.Counters
}

type regionApplication struct {
	region *autodiff.Region
	start  int
}

func (r *recorder) Rule(step autodiff.Step) {
	if n := step.Node; n.IsCollective() && autodiff.IsVariable(n.In[0]) {
		step.Grad = r.body.unlessIdle(step.Grad)
	}
	r.rules(r.body, step)
}

func (r *recorder) CallResult(call, inner *ir.Node) *ir.Node { return r.body.frame.result(call, inner) }

// Opaque stops a block's gradient at its inputs and at the free tensors that it
// closes over. Its caller's takes over from there.
func (r *recorder) Opaque(n *ir.Node) bool {
	b := r.body
	return b != nil && (b.frame.partial && b.frame.precedes(n) || b.isInput(n))
}

func (r *recorder) Site(n *ir.Node) *ir.Site {
	if !r.body.notesSites() || n.Op == ir.Call { // a block's gradient keeps the sites of the block's ops
		return nil
	}
	return n.Site.Backward()
}

// Recomputed counts each application of a compiled function that is recomputed.
func (r *recorder) Recomputed(region *autodiff.Region, n *ir.Node) {
	f := r.body.frame
	if n.Op == ir.Call {
		counters := n.Callee().(*Block).counters
		counters.Add(exec.CompiledRecomputes)
		f.rt.Observer.Mark(event.Recompute, counters.Name(), "by its plan")
		return
	}
	if r.counted == nil {
		r.counted = make(map[regionApplication]bool)
	}
	all := f.applications
	i, _ := slices.BinarySearchFunc(all, n.ID, func(a application, id int) int { return cmp.Compare(a.end, id) })
	for ; i < len(all) && all[i].end < region.End(); i++ {
		if key := (regionApplication{region, all[i].start}); all[i].start < n.ID && !r.counted[key] {
			r.counted[key] = true
			all[i].counters.Add(exec.EagerRecomputes)
			f.rt.Observer.Mark(event.Recompute, all[i].counters.Name(), "eagerly")
		}
	}
}
