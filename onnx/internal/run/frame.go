package run

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/onnx/internal/ops"
	"github.com/reprise/reprise/tensor"
)

// maxLiteral is the most elements of a known tensor that is computed at once, and that stays known across a cut.
const maxLiteral = 64

// The most nodes of loops that are unrolled.
const (
	maxUnrolledInPiece = 1 << 13 // after which the loop runs between pieces
	MaxUnrolled        = 1 << 18 // in a function of the user's that is traced, which cannot be cut
)

// place says where nodes are run, and so what becomes of one that needs a value which is not known.
type place uint8

const (
	inPiece      place = iota // the piece ends before it
	betweenCuts               // the value is read, and subgraphs are pieces
	inUsersScope              // the value is read, unless the scope is being traced
)

// state is the values of a graph at some point. A float that has been read is in both maps, so that it keeps its gradient.
type state struct {
	Values map[string]ops.Value
	Known  map[string]ops.Literal

	// Resident has copies of large values that a running loop captures. A replay on a GPU
	// copies its inputs, but not its variables.
	Resident map[string]*tensor.Variable
}

// IsPiece makes state a trace.Piece.
func (state) IsPiece() {}

func newState() state {
	return state{Values: make(map[string]ops.Value), Known: make(map[string]ops.Literal)}
}

// frame runs nodes. It is the ops.Runner of their rows. Its methods panic with a *tensor.Error.
type frame struct {
	*Program
	state
	place   place
	ctx     context.Context
	scope   *tensor.Scope // nil between the pieces of a call from outside any function
	session *Session      // set between cuts

	unrolled int                       // nodes, so far
	loaded   map[string]*tensor.Tensor // the variables that have been read with no scope, which a loop does only once
}

func (p *Program) frameIn(s *tensor.Scope, where place, values state) *frame {
	trace.Must("ONNX", (*trace.Scope)(s).Usable())
	return &frame{Program: p, state: values, place: where, ctx: (*trace.Scope)(s).Context(), scope: s}
}

// Forward records the whole graph in a scope, with no cut.
func (p *Program) Forward(s *tensor.Scope, inputs []ops.Value) []ops.Value {
	return p.frameIn(s, inUsersScope, newState()).runMain(inputs)
}

// runMain runs the model. Each output that is a free tensor has a handle of its own, which the caller may release.
func (f *frame) runMain(inputs []ops.Value) []ops.Value {
	held := make(map[*tensor.Tensor]bool)
	for _, v := range inputs {
		held[v.Tensor] = true
	}
	outputs := f.RunGraph(f.main, inputs...)
	for i, v := range outputs {
		if t := v.Tensor; t != nil && ops.Known(t) && (held[t] || f.isConstant[t]) {
			blob, err := (*trace.Tensor)(t).Value()
			trace.Must("ONNX", err)
			outputs[i].Tensor = (*tensor.Tensor)(trace.FromBlob(ir.DType(t.DType()), t.Shape(), blob))
		}
		held[v.Tensor] = true
	}
	return outputs
}

// cut is what a frame panics with to end a piece.
type cut struct {
	node *ops.Node // whose Host inputs are to be read; nil if a node must run alone
	read []string
}

func (f *frame) Context() context.Context { return f.ctx }

func (f *frame) Alone() {
	if f.place == inPiece {
		panic(cut{})
	}
}

const adviceToCut = "use Session.Run, or Session.Apply in an eager function"

func (f *frame) Read(t *tensor.Tensor) ops.Literal {
	if !ops.Known(t) {
		if f.Alone(); f.scope != nil && f.scope.Tracing() {
			trace.Failf("ONNX", "a shape or a branch depends on data here, so the model cannot be part of one compiled function; %s", adviceToCut)
		}
	}
	if t.Len() > ops.MaxRead {
		trace.Failf("ONNX", "it must read %d elements on the host; the limit is %d, so work in parts", t.Len(), ops.MaxRead)
	}
	l, err := ops.Evaluate(t)
	trace.Must("ONNX", err)
	return l
}

func (f *frame) RunGraph(g *ops.Graph, inputs ...ops.Value) []ops.Value {
	if len(inputs) != len(g.Inputs) {
		trace.Failf("ONNX", "a graph has %d inputs, but is given %d", len(g.Inputs), len(inputs))
	}
	trace.Must("ONNX", f.ctx.Err())
	if f.place == betweenCuts {
		return f.runPieces(g, inputs)
	}
	if f.repeated[g] {
		f.unroll(g)
	}
	for i, name := range g.Inputs {
		f.Values[name] = inputs[i]
	}
	for _, n := range g.Nodes {
		f.run(n)
	}
	return f.outputs(g)
}

// unroll counts one more copy of a graph in a loop.
func (f *frame) unroll(g *ops.Graph) {
	if f.unrolled += 1 + len(g.Nodes); f.unrolled > maxUnrolledInPiece {
		f.Alone()
	}
	if f.unrolled > MaxUnrolled && f.scope.Tracing() {
		trace.Failf("ONNX", "the model's loops unroll to more than %d nodes, so it cannot be part of one compiled function; %s", MaxUnrolled, adviceToCut)
	}
}

func (f *frame) outputs(g *ops.Graph) []ops.Value {
	outputs := make([]ops.Value, len(g.Outputs))
	for i, name := range g.Outputs {
		outputs[i] = f.value(name)
	}
	return outputs
}

func (f *frame) value(name string) ops.Value {
	if v, ok := f.Values[name]; ok {
		return v
	}
	if v := f.Variables[name]; v != nil && f.scope != nil {
		return ops.Of(v.Get(f.scope))
	} else if v != nil {
		if f.loaded[name] == nil {
			t, err := v.Load()
			trace.Must("ONNX", err)
			f.loaded[name] = t
		}
		return ops.Of(f.loaded[name])
	}
	if l, ok := f.Known[name]; ok {
		return ops.Of(l.Tensor())
	}
	return ops.Of(f.constants[name])
}

// arguments returns a node's inputs, or ends the piece if its row reads some that are not known.
func (f *frame) arguments(n *ops.Node) []ops.Value {
	args := make([]ops.Value, len(n.Inputs))
	var unknown []string
	for i, name := range n.Inputs {
		host := slices.Contains(n.Row.Host, i)
		if l, ok := f.Known[name]; ok && host {
			args[i] = ops.Of(l.Tensor())
		} else if name != "" {
			args[i] = f.value(name)
		}
		if host && args[i].Kind == ops.Single && args[i].Tensor.Len() > ops.MaxHost {
			trace.Failf(n.Op, "input %d has %d elements; the limit for a shape, axes or counts is %d", i, args[i].Tensor.Len(), ops.MaxHost)
		}
		if host && args[i].Kind == ops.Single && !ops.Known(args[i].Tensor) {
			unknown = append(unknown, name)
		}
	}
	if unknown != nil && f.place == inPiece {
		if f.apart[n] {
			f.Alone()
		}
		panic(cut{n, unknown})
	}
	return args
}

// run runs a node, under its name.
func (f *frame) run(n *ops.Node) {
	if f.scope != nil {
		f.scope.Named(n.Name, func() { f.invoke(n) })
		return
	}
	_, err := tensor.Try(func() bool { f.invoke(n); return true })
	if failed, ok := errors.AsType[*tensor.Error](err); ok {
		panic(&tensor.Error{Position: ir.JoinNames(n.Name, failed.Position), Op: failed.Op, Err: failed.Err})
	}
}

func (f *frame) invoke(n *ops.Node) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case runtime.Error: // the file is not trusted, and may break a rule that the row relies on
			trace.Must(n.Op, fmt.Errorf("its inputs or attributes are not what the op requires: %w", r))
		default:
			panic(r)
		}
	}()
	call := &ops.Call{Node: n, Runner: f, Args: f.arguments(n), Scope: f.scope}
	results := call.Invoke()
	for i, name := range n.Outputs {
		if name == "" {
			continue
		}
		if i >= len(results) {
			call.Failf("it names %d outputs, but has %d", len(n.Outputs), len(results))
		}
		v := results[i]
		if f.place != betweenCuts && isLiteral(v) && !v.Tensor.DType().IsFloat() { // so that arithmetic on shapes leaves no history
			v = ops.Of(f.Read(v.Tensor).Tensor())
		}
		f.Values[name] = v
	}
}

func isLiteral(v ops.Value) bool {
	return v.Kind == ops.Single && ops.Known(v.Tensor) && v.Tensor.Len() <= maxLiteral
}
