package core

import (
	"context"
	"errors"
	"slices"

	"github.com/reprise/reprise/internal/ir"
)

// eager is the part of a frame that only an eager call uses.
type eager struct {
	values  map[*ir.Node]*Blob // a reference to each that is known
	results map[[2]*ir.Node]*ir.Node
	blocks  []*Block // a reference to each that a node calls
	call    int64    // the call's random number, once values has the stream's key
	drew    bool
}

// Argument is an input of a call: its elements, and a node with its type and shape.
type Argument struct {
	Like *ir.Node
	Blob *Blob
}

// RunEager calls fn, evaluates what it recorded, and only then writes its
// variables.
func (r *Runtime) RunEager(ctx context.Context, inputs []Argument, fn Function) (_ []*Tensor, err error) {
	s := newScope(ctx, r, false)
	f := s.body.frame
	f.values, f.results = make(map[*ir.Node]*Blob), make(map[[2]*ir.Node]*ir.Node)
	finished := false
	defer func() { f.end(finished) }()
	params := make([]*ir.Node, len(inputs))
	for i, in := range inputs {
		params[i] = ir.NewParam(in.Like.DType, in.Like.Shape)
		if err := in.Blob.acquire(); err != nil {
			return nil, err
		}
		f.values[params[i]] = in.Blob
	}

	results, err := s.run(params, fn)
	if err != nil {
		return nil, err
	}
	blobs, err := f.evaluate(results, true)
	if err != nil {
		return nil, err
	}
	finished = true
	tensors := make([]*Tensor, len(blobs))
	for i, b := range blobs {
		tensors[i] = FromBlob(results[i].DType, results[i].Shape, b)
	}
	return tensors, nil
}

func (f *frame) end(finished bool) {
	for _, b := range f.values {
		b.Release()
	}
	for _, b := range f.blocks {
		b.Release()
	}
	if f.drew && !finished {
		f.rt.Random.undo(f.call)
	}
	f.eager = eager{}
}

// read evaluates a node in the middle of the function.
func (f *frame) read(n *ir.Node) (*Blob, error) {
	if f.tracing {
		return nil, errors.New("a value cannot be read while its function is traced; " +
			"return it as a result, choose with tensor.Where, or run the function in Eager mode")
	}
	blobs, err := f.evaluate([]*ir.Node{n}, false)
	if err != nil {
		return nil, err
	}
	return blobs[0], nil
}

// unchanged fails if another call has written a variable that this one read.
func (f *frame) unchanged() error {
	if slices.ContainsFunc(f.slots, func(s *slot) bool { return s.read && s.v.version.Load() != s.version }) {
		return ErrConflict
	}
	return nil
}

// known returns where n's value is, if it has one.
func (f *frame) known(n *ir.Node) (Operand, bool) {
	if s, ok := n.Ref.(*slot); ok && n.Op == ir.Param {
		return Operand{Var: s.v}, true
	}
	b := f.values[n]
	if b == nil {
		b = memoOf(n)
	}
	return Operand{Blob: b}, b != nil
}

// pending returns the operands of n that evaluating it goes on to.
func (f *frame) pending(n *ir.Node) []*ir.Node {
	if _, ok := f.known(n); ok {
		return nil
	}
	return n.Operands()
}

// evaluation is one pass over a frame's pending nodes, in the order that they
// were recorded. Ordinary ops run as one plan from each call node to the next.
type evaluation struct {
	*frame
	nodes   []*ir.Node
	lastUse map[*ir.Node]int        // the index in nodes of the last that needs each value
	wanted  map[*ir.Node][]*ir.Node // by call: its Result nodes
	keep    map[*ir.Node]bool       // values that outlast the evaluation
	live    []*ir.Node              // values to release after their last use
}

// evaluate returns a reference to the value of each root. The final evaluation
// also writes the variables. Any other keeps what a gradient may yet want.
func (f *frame) evaluate(roots []*ir.Node, final bool) ([]*Blob, error) {
	if f.stream.draws > 0 && !f.drew {
		f.drew = true
		f.call, f.values[f.stream.key], f.values[f.stream.base] = f.rt.Random.take()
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
	e := f.newEvaluation(last.Roots(), final)
	start := 0
	for i, n := range e.nodes {
		if n.Op != ir.Call {
			continue
		}
		if _, err := e.runOps(start, i, &ir.Graph{}, n.In); err != nil {
			return nil, err
		}
		if err := e.runCall(n); err != nil {
			return nil, err
		}
		start = i + 1
		e.releaseUpTo(i)
	}
	blobs, err := e.runOps(start, len(e.nodes), last, nil)
	e.releaseUpTo(len(e.nodes))
	return blobs, err
}

// holder returns the node whose memory has n's elements.
func (f *frame) holder(n *ir.Node) *ir.Node {
	for lazy(n) && f.pending(n) != nil {
		n = n.In[0]
	}
	return n
}

// lazy reports whether n is cheaper to derive again than to hold in memory.
func lazy(n *ir.Node) bool {
	return n.IsView() || n.Op == ir.Stop || n.Op == ir.Custom || n.Op == ir.Const || n.Op == ir.Iota
}

func (f *frame) newEvaluation(roots []*ir.Node, final bool) *evaluation {
	e := &evaluation{
		frame: f, nodes: ir.Reach(roots, f.pending),
		lastUse: make(map[*ir.Node]int), wanted: make(map[*ir.Node][]*ir.Node), keep: make(map[*ir.Node]bool),
	}
	for i, n := range e.nodes {
		region := f.regions.outermost(n)
		for _, in := range f.pending(n) {
			held := f.holder(in)
			e.lastUse[held] = i
			if in.Op == ir.Call {
				e.wanted[in] = append(e.wanted[in], n)
			} else if !final && f.regions.outermost(held) != region {
				e.keep[held] = true // it leaves its region
			}
		}
		e.keep[n] = !final && (region == nil || f.values[n] != nil)
		if f.values[n] != nil {
			e.live = append(e.live, n)
		}
	}
	for _, n := range roots {
		e.lastUse[f.holder(n)] = len(e.nodes)
	}
	return e
}

// runOps evaluates nodes[start:end], as far as later nodes need them, together
// with g, whose results it returns. The nodes in exact get values even if lazy.
func (e *evaluation) runOps(start, end int, g *ir.Graph, exact []*ir.Node) ([]*Blob, error) {
	own := len(g.Results)
	g.Results = slices.Clone(g.Results)
	last := end == len(e.nodes)
	for _, n := range e.nodes[start:end] {
		needed := e.keep[n] || !last && e.lastUse[n] >= end
		if needed && !lazy(n) && e.pending(n) != nil && (n.Op == ir.Result || n.Op.Class() != ir.Tuple) {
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
	blobs, err := e.rt.runOnce(e.ctx, g, e.operands(g.Params), e.unchanged)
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

func (e *evaluation) operands(nodes []*ir.Node) []Operand {
	operands := make([]Operand, len(nodes))
	for i, n := range nodes {
		operands[i], _ = e.known(e.verbatim(n))
	}
	return operands
}

func (e *evaluation) runCall(call *ir.Node) error {
	block, results := call.Ref.(*Block), e.wanted[call]
	if e.keep[call] {
		for _, inner := range block.savedSoFar() {
			n := e.result(call, inner)
			if e.keep[n] = true; e.values[n] == nil && !slices.Contains(results, n) {
				results = append(results, n)
			}
		}
	}
	slices.SortFunc(results, func(a, b *ir.Node) int { return a.Ref.(*ir.Node).ID - b.Ref.(*ir.Node).ID })
	inner := make([]*ir.Node, len(results))
	for i, n := range results {
		inner[i] = n.Ref.(*ir.Node)
	}
	exe, err := block.computing(inner)
	if err != nil {
		return err
	}
	blobs, err := exe.run(e.ctx, call.Ints[0] == 1, e.operands(call.In), e.unchanged)
	if err != nil {
		return err
	}
	e.remember(results, blobs)
	return nil
}

func (e *evaluation) remember(nodes []*ir.Node, blobs []*Blob) {
	for i, n := range nodes {
		e.values[n] = blobs[i]
	}
	e.live = append(e.live, nodes...)
}

// releaseUpTo frees the values that nothing after nodes[i] needs.
func (e *evaluation) releaseUpTo(i int) {
	e.live = slices.DeleteFunc(e.live, func(n *ir.Node) bool {
		if e.keep[n] && !lazy(n) || e.lastUse[n] > i {
			return false
		}
		e.values[n].Release()
		delete(e.values, n)
		return true
	})
}
