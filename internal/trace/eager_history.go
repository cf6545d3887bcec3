package trace

import (
	"maps"
	"runtime"
	"slices"
	"weak"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/autodiff"
)

// cacheBytes bounds the values that an eager call keeps only in case a gradient
// wants them. One that has been dropped is computed again, with the same bits.
const cacheBytes = 64 << 20

// memoryBounds is what keeps an eager call's memory flat.
type memoryBounds struct {
	// Every tensor of the call that may be in use. A weak pointer costs more than
	// a small op, so the newest get theirs only when that is needed.
	handles []weak.Pointer[Tensor]
	newest  []*Tensor
	grownAt int64 // the reading of grown when the call began

	held, needed int // the bytes in values: now, and that tensors in use needed at the last eviction

	surveyAt int // the number of handles at which the history is next weighed
	weight   int // of the history, after the last try to cut it
}

// mostNewest is how many tensors an eager call may keep from the collector.
const mostNewest = 4096

func (f *frame) track(t *Tensor) {
	if f.newest = append(f.newest, t); len(f.newest) == mostNewest {
		f.weaken()
	}
}

// weaken lets the collector have the newest tensors.
func (f *frame) weaken() {
	for _, t := range f.newest {
		f.handles = append(f.handles, weak.Make(t))
	}
	f.newest = slices.Delete(f.newest, 0, len(f.newest))
}

// collect runs the garbage collector, and then returns inUse.
func (f *frame) collect() []*ir.Node {
	f.weaken()
	runtime.GC()
	return f.inUse()
}

// inUse returns the nodes of the call's tensors that have not been collected,
// and the variables' values.
func (f *frame) inUse() (nodes []*ir.Node) {
	before := len(f.handles)
	f.handles = slices.DeleteFunc(f.handles, func(h weak.Pointer[Tensor]) bool {
		t := h.Value()
		if t == nil || t.body.state == returned {
			return true
		}
		if nodes = append(nodes, t.Node()); t.body.overflow != nil {
			nodes = append(nodes, t.body.overflow)
		}
		return false
	})
	f.surveyAt -= before - len(f.handles)
	for _, s := range f.slots {
		nodes = append(nodes, s.current())
	}
	return nodes
}

// evict bounds the cache, counting what the evaluation is about to add. It
// spares the roots, the values that the tensors in use need, and recurrent state
// (see carriedInto). Of the rest it keeps the newest.
func (e *evaluation) evict(roots []*ir.Node) {
	sizes, total := make(map[*ir.Node]int), e.held
	for _, n := range e.nodes {
		if e.keep[n] && e.pending(n) != nil {
			sizes[n] = keptBytes(n)
			total += sizes[n]
		}
	}
	if total <= cacheBytes+2*e.needed {
		return
	}
	for n := range e.values {
		sizes[n] = n.Bytes()
	}
	inUse := append(e.collect(), roots...)
	needed := setOf(ir.Reach(append(inUse, e.carriedInto(inUse)...), func(n *ir.Node) []*ir.Node {
		if _, kept := sizes[n]; kept && holdsMemory(n) {
			return nil
		}
		return e.pending(n)
	}))
	e.needed = 0
	room := cacheBytes / 2
	for _, n := range slices.SortedFunc(maps.Keys(sizes), func(a, b *ir.Node) int { return b.ID - a.ID }) {
		if n.Op == ir.Param || e.lasts(n) || needed[n] && n.Op != ir.Call {
			e.needed += sizes[n]
			continue
		}
		if room -= sizes[n]; room >= 0 {
			continue
		}
		if _, used := e.keep[n]; used {
			e.keep[n] = false
		} else {
			e.drop(n)
		}
	}
}

// carriedInto returns the nodes from before the last gradient that later ones were
// built on, such as a recurrent network's state. Without their values, each step's
// gradient would compute all the steps before it again.
func (f *frame) carriedInto(inUse []*ir.Node) []*ir.Node {
	last := f.regions.LastGradient()
	if last == 0 {
		return nil
	}
	step := ir.Reach(inUse, func(n *ir.Node) []*ir.Node {
		if n.ID < last || autodiff.IsVariable(n) {
			return nil
		}
		return n.Operands()
	})
	return slices.DeleteFunc(step, func(n *ir.Node) bool { return n.ID > last })
}

// keptBytes returns the memory that keeping n takes. For a call of a block that
// is what its gradient will want.
func keptBytes(n *ir.Node) (bytes int) {
	if holdsMemory(n) {
		return n.Bytes()
	}
	if block, ok := n.Callee().(*Block); ok {
		for _, saved := range block.savedSoFar() {
			bytes += saved.Bytes()
		}
	}
	return bytes
}

// TrimHistory weighs an eager call's history when that is due, and cuts it if
// it has doubled. The nodes are changed in place, so it must be called between
// ops, when every node that will be built on is a tensor's or a variable's.
func (b *Body) TrimHistory() {
	f := b.frame
	// The search for a NaN goes back to the start of the call.
	if f.tracing || f.regions.Differentiating() || f.rt.FindNaN {
		return
	}
	if f.handles == nil && grown.Load()-f.grownAt < historySlack {
		return // with few ops and little new data, there is nothing worth a cut
	}
	if f.weaken(); len(f.handles) < f.surveyAt {
		return
	}
	history := historyOf(append(f.inUse(), f.retained()...))
	if weigh(history) > historySlack+2*f.weight {
		history = f.cut()
		f.weight = weigh(history)
	}
	f.surveyAt = len(f.handles) + leastHistory + len(history)/4
}

// retained returns the nodes that the frame's tables keep alive.
func (f *frame) retained() []*ir.Node {
	nodes := slices.AppendSeq(slices.Collect(maps.Keys(f.values)), maps.Values(f.results))
	for _, s := range f.slots {
		nodes = append(append(nodes, s.values...), s.inBlocks...)
	}
	return append(nodes, f.regions.Retained()...)
}

// cut cuts the history of what is in use, forgets all else, and returns what is left.
func (f *frame) cut() []*ir.Node {
	inUse := f.collect()
	history := historyOf(inUse)
	targets := setOf(f.regions.WithCopies(inUse))
	target := func(n *ir.Node) bool { return targets[n] || autodiff.IsVariable(n) || handlesOf(n) != nil }
	own := make(map[*ir.Node]bool) // the other nodes may be free, and shared
	for _, n := range history {
		own[n] = n.Op == ir.Param || n.Op == ir.Call || n.Owner() == f || slices.ContainsFunc(n.In, func(in *ir.Node) bool { return own[in] })
	}
	if cuts := chooseCuts(inUse, history, target, func(n *ir.Node) bool { return own[n] }); cuts != nil {
		f.reads++
		values, _ := f.evaluate(cuts, false) // on a failure nothing is cut, and whoever needs them is told
		for i, value := range values {
			f.drop(cuts[i])
			cutTo(cuts[i], value)
			cuts[i].SetOwner(f)
		}
		history = historyOf(inUse)
	}

	left := setOf(history)
	gone := func(n *ir.Node) bool { return !left[n] }
	for n := range f.values {
		if gone(n) && n.Op != ir.Param && (n.Op != ir.Result || gone(n.In[0])) {
			f.drop(n)
		}
	}
	maps.DeleteFunc(f.results, func(key [2]*ir.Node, n *ir.Node) bool { return gone(key[0]) || n.Op != ir.Result })
	for _, s := range f.slots {
		s.values = slices.DeleteFunc(s.values, func(n *ir.Node) bool { return gone(n) && n.Op != ir.Param })
		s.inBlocks = slices.DeleteFunc(s.inBlocks, gone)
	}
	f.regions.Forget(gone)
	return history
}
