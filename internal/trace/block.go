package trace

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/plan"
	"github.com/reprise/reprise/internal/exec"
)

// Block is a traced graph that an eager scope can call.
//
// A call node does not say what it computes: each Result node on it names any
// node of the block. So the activations that a gradient needs are simply more
// results, and are computed only when a gradient is evaluated. There is a plan
// for each set of results that has been asked for, and since fusion changes no
// bits, they all agree.
type Block struct {
	*exec.Group // the plans of the root, and of all its gradients

	rt       *exec.Runtime
	frame    *frame // that recorded it
	params   []*ir.Node
	results  []*ir.Node // of the user's function; nil in a gradient
	opts     plan.Options
	counters *exec.Counters
	root     *Block // the block that this one is a gradient of, at whatever order; or itself

	// A call has more operands than the block has parameters. The extra ones are
	// never evaluated, and only receive gradients: one for each variable that the
	// block Sets (see slot), and then one for each free tensor that it closes over.
	sets       [][]*ir.Node
	closedOver []*ir.Node

	// These are used in the root only.
	bytes atomic.Int64
	rules atomic.Pointer[ruleProbe] // as they were when the first gradient was taken

	mu        sync.Mutex
	plans     map[string]*exec.Executable
	gradients map[string]*Backward
	saved     []*ir.Node // what the newest gradient needed
}

// newBlock returns the block of a frame's nodes from params to roots.
func newBlock(f *frame, params, roots []*ir.Node, opts plan.Options, counters *exec.Counters) *Block {
	b := &Block{
		rt: f.rt, frame: f, params: params, opts: opts, counters: counters,
		plans: make(map[string]*exec.Executable), gradients: make(map[string]*Backward),
	}
	for _, n := range ir.Reach(roots, f.operandsWithin) {
		if f.precedes(n) && n.DType.IsFloat() {
			b.closedOver = append(b.closedOver, n)
		}
	}
	b.root = b
	return b
}

// Bytes estimates the memory that the block and its plans hold on to.
func (b *Block) Bytes() int64 { return b.root.bytes.Load() }

// What a node of a trace and a step of a plan cost to keep, roughly, with the
// step's commands.
const (
	nodeBytes = 256
	stepBytes = 4096
)

// Params returns the nodes that stand for a call's operands.
func (b *Block) Params() []*ir.Node { return b.params }

func (b *Block) graph(results []*ir.Node) *ir.Graph {
	return &ir.Graph{Params: slices.Clip(b.params), Results: results}
}

// precedes reports whether n was made before the function began, and so is free.
func (f *frame) precedes(n *ir.Node) bool { return n.ID < f.start }

func (f *frame) operandsWithin(n *ir.Node) []*ir.Node {
	if f.precedes(n) {
		return nil
	}
	return n.In
}

// plan returns a plan, which it builds once. The key "" is for a call from
// outside any function.
func (b *Block) plan(ctx context.Context, key string, build func() *ir.Graph) (*exec.Executable, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if exe := b.plans[key]; exe != nil {
		return exe, nil
	}
	g := build()
	load, opts := b.rt.Load, b.opts
	opts.Commit = key == "" && b.frame.collective
	if key == "" && b.rt.FindNaN { // an application is watched by its caller
		load = b.rt.LoadWatched
	}
	exe, err := load(ctx, g, opts, b.counters.Name(), b.counters)
	if err != nil {
		return nil, located(err)
	}
	b.plans[key] = exe
	b.Add(exe)
	bytes := len(g.Nodes())*nodeBytes + len(exe.Plan().Steps)*stepBytes
	for _, c := range exe.Plan().Constants {
		if _, folded := c.(*ir.Bytes); folded {
			bytes += len(c.Host())
		}
	}
	b.root.bytes.Add(int64(bytes))
	return exe, nil
}

func keyOf(nodes []*ir.Node) string {
	return fmt.Sprint(mapped(nodes, func(n *ir.Node) int { return n.ID }))
}

func (b *Block) savedSoFar() []*ir.Node {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.saved
}

// callNode records a call of a block, which the frame then keeps alive. The
// operands end with one for each of the block's sets.
func (f *frame) callNode(b *Block, operands []*ir.Node, captured bool) *ir.Node {
	if !slices.Contains(f.blocks, b.root) {
		b.Acquire()
		f.blocks = append(f.blocks, b.root)
	}
	return ir.NewCall(b, append(operands, b.closedOver...), len(b.params), captured)
}

// result returns the one node that is the value of a block's node in a call.
func (f *frame) result(call, inner *ir.Node) *ir.Node {
	key := [2]*ir.Node{call, inner}
	if f.results[key] == nil {
		f.results[key] = call.CallResult(inner)
	}
	return f.results[key]
}
