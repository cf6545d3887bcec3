package trace

import (
	"cmp"
	"errors"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/autodiff"
	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/internal/exec/ranks"
)

// evaluation is one pass over a frame's pending nodes, in the order that they
// were recorded. Ordinary ops run as one plan from each call node to the next.
type evaluation struct {
	*frame
	nodes   []*ir.Node
	lastUse map[*ir.Node]int        // the index in nodes of the last that needs each value
	wanted  map[*ir.Node][]*ir.Node // by call: its Result nodes
	keep    map[*ir.Node]bool       // values that outlast the evaluation
	holders map[*ir.Node]*ir.Node   // of the lazy nodes
	final   bool

	dying    map[int][]*ir.Node // the values to release after each node
	released int                // the nodes before this index have had theirs released
}

// evaluate returns a reference to the value of each root. The final evaluation
// also writes the variables. Any other keeps what a gradient may yet want, as far
// as the cache has room.
func (f *frame) evaluate(roots []*ir.Node, final bool) ([]*exec.Blob, error) {
	if f.stream.draws > 0 && !f.drew {
		call, key, base := f.rt.Random.Take()
		f.drew, f.call = true, call
		f.give(f.stream.key, key)
		f.give(f.stream.base, base)
	}
	last := &ir.Graph{Results: roots}
	if final {
		for _, s := range f.slots {
			if len(s.values) > 1 {
				last.Writes = append(last.Writes, ir.Write{Param: len(last.Params), Value: s.current()})
				last.Params = append(last.Params, s.values[0])
			}
		}
	}
	if !f.rt.FindNaN {
		return f.evaluateGraph(last, final)
	}
	var job *ranks.Job
	if f.collective && (final || f.together) { // any other evaluation may be this rank's alone
		job = ranks.Current()
	}
	blobs, err := f.evaluateGraph(exec.WatchForNaN(last, job), final)
	if err != nil {
		return nil, err
	}
	g, operands := f.history(last)
	if f.collective && job == nil {
		g, operands = &ir.Graph{}, nil // one rank cannot go through the collectives again, so it finds no origin
	}
	return f.rt.Vet(f.ctx, blobs, g, operands)
}

// evaluateGraph evaluates a graph whose only parameters are the variables that it writes.
func (f *frame) evaluateGraph(last *ir.Graph, final bool) ([]*exec.Blob, error) {
	e := f.newEvaluation(last.Roots(), final)
	start := 0
	for i, n := range e.nodes {
		if n.Op != ir.Call {
			continue
		}
		if _, err := e.runOps(start, i, &ir.Graph{}, n.Operands()); err != nil {
			return nil, located(err)
		}
		if err := e.runCall(n); err != nil {
			return nil, located(err)
		}
		start = i + 1
		e.releaseUpTo(i)
	}
	blobs, err := e.runOps(start, len(e.nodes), last, nil)
	e.releaseUpTo(len(e.nodes))
	return blobs, located(err)
}

// holder returns the node whose memory has n's elements.
func (e *evaluation) holder(n *ir.Node) *ir.Node { return cmp.Or(e.holders[n], n) }

// lazy reports whether n is cheaper to derive again than to hold in memory. A seal is a view, but
// is held: the planner knows a composite op only if one plan has its whole definition.
func lazy(n *ir.Node) bool {
	return n.IsView() && !n.IsSeal() || n.Op == ir.Stop || n.Op == ir.Custom || n.Op == ir.Const || n.Op == ir.Iota || unpacksVariables(n)
}

// holdsMemory reports whether n is one value that is worth holding.
func holdsMemory(n *ir.Node) bool { return !lazy(n) && (n.Op == ir.Result || n.Op.Class() != ir.Tuple) }

func (f *frame) newEvaluation(roots []*ir.Node, final bool) *evaluation {
	e := &evaluation{
		frame: f, final: final, nodes: ir.Reach(roots, f.pending),
		lastUse: make(map[*ir.Node]int), wanted: make(map[*ir.Node][]*ir.Node), keep: make(map[*ir.Node]bool),
		holders: make(map[*ir.Node]*ir.Node), dying: make(map[int][]*ir.Node),
	}
	if !final {
		if siblings := e.siblingGradients(); siblings != nil {
			roots = append(siblings, roots...)
			e.nodes = ir.Reach(roots, f.pending)
		}
	}
	for i, n := range e.nodes {
		interval := f.regions.Transient(n)
		for _, in := range f.pending(n) {
			held := e.holder(in)
			if e.lastUse[held] = i; lazy(n) {
				e.holders[n] = held
			}
			if in.Op == ir.Call {
				e.wanted[in] = append(e.wanted[in], n)
			} else if !final && f.regions.Transient(held) != interval {
				e.keep[held] = true // it leaves its interval
			}
		}
		e.keep[n] = !final && (interval == nil || f.values[n] != nil)
	}
	for _, n := range roots {
		e.lastUse[e.holder(n)], e.keep[e.holder(n)] = len(e.nodes), !final
	}
	if !final {
		e.evict(roots)
	}
	for _, n := range e.nodes {
		if f.values[n] != nil {
			e.releaseLater(n)
		}
	}
	return e
}

// siblingGradients returns all the results of each Grad that the evaluation has
// any part of to compute. What lies between them is not kept, so computing
// them one read at a time would repeat it.
func (e *evaluation) siblingGradients() []*ir.Node {
	var results []*ir.Node
	seen := make(map[*autodiff.Gradient]bool)
	for _, n := range e.nodes {
		if g := e.regions.GradientOf(n); g != nil && !seen[g] && !lazy(n) && e.pending(n) != nil {
			seen[g], results = true, append(results, g.Results...)
		}
	}
	return results
}

// runOps evaluates nodes[start:end], as far as later nodes need them, together
// with g, whose results it returns. The nodes in exact get values even if lazy.
func (e *evaluation) runOps(start, end int, g *ir.Graph, exact []*ir.Node) ([]*exec.Blob, error) {
	own := len(g.Results)
	g.Results = slices.Clone(g.Results)
	last := end == len(e.nodes)
	for _, n := range e.nodes[start:end] {
		needed := e.keep[n] || !last && e.lastUse[n] >= end
		if needed && holdsMemory(n) && e.pending(n) != nil {
			g.Results = append(g.Results, n)
		}
	}
	for _, n := range exact {
		n = e.verbatim(n)
		if _, ok := e.known(n); !ok && !slices.Contains(g.Results, n) {
			g.Results = append(g.Results, n)
		}
	}
	if len(g.Results)+len(g.Writes) == 0 {
		return nil, errors.Join(e.ctx.Err(), e.unchanged())
	}

	params := g.ParamIndex()
	for _, n := range ir.Reach(g.Roots(), e.pending) {
		_, listed := params[n]
		if _, ok := e.known(n); ok && !listed {
			g.Params = append(g.Params, n)
		}
	}
	blobs, err := e.rt.RunOnce(e.ctx, e.Name, g, last && e.final && e.collective, e.operands(g.Params), e.unchanged)
	if err != nil {
		return nil, err
	}
	e.remember(g.Results[own:], blobs[own:])
	return blobs[:own], nil
}

// verbatim returns the earliest node that has n's elements in n's order.
func (e *evaluation) verbatim(n *ir.Node) *ir.Node {
	for lazy(n) && (n.Op == ir.Reshape || n.Op.Class() == ir.Marker) && e.pending(n) != nil {
		n = n.In[0]
	}
	return n
}

func (e *evaluation) operands(nodes []*ir.Node) []exec.Operand {
	operands := make([]exec.Operand, len(nodes))
	for i, n := range nodes {
		operands[i], _ = e.known(e.verbatim(n))
	}
	return operands
}

func (e *evaluation) runCall(call *ir.Node) error {
	block, results := call.Callee().(*Block), e.wanted[call]
	if e.keep[call] {
		for _, inner := range block.savedSoFar() {
			n := e.result(call, inner)
			if e.keep[n] = true; e.values[n] == nil && !slices.Contains(results, n) {
				results = append(results, n)
			}
		}
	}
	slices.SortFunc(results, func(a, b *ir.Node) int { return a.Inner().ID - b.Inner().ID })
	inner := mapped(results, (*ir.Node).Inner)
	exe, err := block.plan(e.ctx, keyOf(inner), func() *ir.Graph { return block.graph(inner) })
	if err != nil {
		return err
	}
	blobs, err := exe.Run(e.ctx, call.Captured(), e.operands(call.Operands()), e.unchanged)
	if bad, ok := errors.AsType[*exec.IndexError](err); ok && call.Site != nil {
		bad.Site = bad.Site.Within(call.Site.Name)
	}
	if err != nil {
		return err
	}
	e.remember(results, blobs)
	return nil
}

func (e *evaluation) remember(nodes []*ir.Node, blobs []*exec.Blob) {
	for i, n := range nodes {
		e.put(n, blobs[i])
		e.releaseLater(n)
	}
}

func (e *evaluation) releaseLater(n *ir.Node) {
	if !e.keep[n] || lazy(n) {
		i := max(e.lastUse[n], e.released)
		e.dying[i] = append(e.dying[i], n)
	}
}

// releaseUpTo frees the values that nothing after nodes[i] needs.
func (e *evaluation) releaseUpTo(i int) {
	for ; e.released <= i; e.released++ {
		for _, n := range e.dying[e.released] {
			e.drop(n)
		}
	}
}
