package run

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/onnx/internal/ops"
	"github.com/reprise/reprise/tensor"
)

// Session is a program's compiled pieces on one engine. Goroutines may share it.
type Session struct {
	program *Program
	engine  *engine.Engine
	options []engine.FuncOption

	// readFirst has the inputs of each graph that its rows read, which need no cut.
	readFirst map[*ops.Graph][]string

	mu     sync.Mutex
	pieces map[position]*engine.Func[state, progress]
}

// position is where a piece starts.
type position struct {
	graph *ops.Graph
	node  int
}

// progress is the result of a piece.
type progress struct {
	New  state    // the values that it made and that are still needed
	Next int      // the first node that it did not run
	Read []string // the values that this node needs on the host; if there are none, it must run alone
}

// NewSession returns a session, each of whose pieces is compiled with some options.
func NewSession(e *engine.Engine, p *Program, opts ...engine.FuncOption) *Session {
	s := &Session{
		program: p, engine: e, options: opts,
		readFirst: make(map[*ops.Graph][]string), pieces: make(map[position]*engine.Func[state, progress]),
	}
	eachGraph(p.main, func(g *ops.Graph) {
		read := make(map[string]bool)
		for _, n := range g.Nodes {
			for _, name := range hostInputs(n) {
				read[name] = read[name] || !p.apart[n]
			}
		}
		s.readFirst[g] = slices.DeleteFunc(slices.Concat(g.Inputs, g.Captures), func(name string) bool { return !read[name] })
	})
	return s
}

// Run runs the graph from outside any function.
func (s *Session) Run(ctx context.Context, inputs []ops.Value) ([]ops.Value, error) {
	f := &frame{Program: s.program, place: betweenCuts, ctx: ctx, session: s, loaded: make(map[string]*tensor.Tensor)}
	outputs, err := tensor.Try(func() []ops.Value { return f.runMain(inputs) })
	if failed, ok := errors.AsType[*tensor.Error](err); ok && failed.Op == opOfEngine {
		return nil, failed.Err
	}
	return outputs, err
}

// opOfEngine is the op blamed for an error that is the engine's, such as a lack of memory.
const opOfEngine = "Run"

// Apply runs the graph in a scope: inlined if that is traced, and otherwise as compiled blocks.
func (s *Session) Apply(scope *tensor.Scope, inputs []ops.Value) []ops.Value {
	if scope.Tracing() {
		return s.program.Forward(scope, inputs)
	}
	f := s.program.frameIn(scope, betweenCuts, state{})
	f.session = s
	return f.runMain(inputs)
}

// Stats returns the counters of each piece.
func (s *Session) Stats() (stats []engine.Stats) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, piece := range s.pieces {
		stats = append(stats, piece.Stats())
	}
	return stats
}

func (s *Session) piece(at position) *engine.Func[state, progress] {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pieces[at] == nil {
		name := engine.Name(fmt.Sprintf("ONNX graph from node %q", at.graph.Nodes[at.node].Name))
		p := s.program
		s.pieces[at] = engine.Compile(s.engine, func(scope *tensor.Scope, in state) progress { return p.tracePiece(scope, at, in) },
			append([]engine.FuncOption{name, engine.TraceOnce()}, s.options...)...)
	}
	return s.pieces[at]
}

// tracePiece runs nodes until one needs a value that is not known.
func (p *Program) tracePiece(s *tensor.Scope, at position, in state) progress {
	f, g := p.frameIn(s, inPiece, state{Values: maps.Clone(in.Values), Known: in.Known}), at.graph
	for _, name := range slices.Sorted(maps.Keys(in.Resident)) {
		f.Values[name] = ops.Of(in.Resident[name].Get(s))
	}
	out := progress{New: newState(), Next: at.node}
	for ; out.Next < len(g.Nodes) && !in.hasSequenceFor(g.Nodes[out.Next]); out.Next++ {
		if c, stopped := f.try(g.Nodes[out.Next]); stopped {
			if c.node == g.Nodes[out.Next] { // and not one of a subgraph
				out.Read = c.read
			}
			break
		}
	}
	for _, n := range g.Nodes[at.node:out.Next] {
		for _, name := range n.Outputs {
			switch v := f.Values[name]; {
			case !p.live(g, name, out.Next):
			case isLiteral(v) && out.Next < len(g.Nodes):
				out.New.Known[name] = f.Read(v.Tensor)
			default:
				v.Items = slices.Clip(v.Items) // calls share a result's template, so none may append to it
				out.New.Values[name] = v
			}
		}
	}
	return out
}

// try runs a node, unless it ends the piece.
func (f *frame) try(n *ops.Node) (c cut, stopped bool) {
	defer func() {
		r := recover()
		if c, stopped = r.(cut); r != nil && !stopped {
			panic(r)
		}
	}()
	f.run(n)
	return c, false
}

// runPieces runs a graph inside f's, a piece at a time.
func (f *frame) runPieces(g *ops.Graph, inputs []ops.Value) []ops.Value {
	inner := *f
	inner.state = newState()
	inner.Resident = f.Resident
	for _, name := range g.Captures {
		if v, ok := f.Values[name]; ok {
			inner.Values[name] = v
		}
		if l, ok := f.Known[name]; ok {
			inner.Known[name] = l
		}
	}
	for i, name := range g.Inputs {
		inner.Values[name] = inputs[i]
	}
	inner.learn(f.session.readFirst[g])
	for next := 0; next < len(g.Nodes); {
		next = inner.advance(position{g, next})
	}
	return inner.outputs(g)
}

// advance runs a piece and does what it stopped for. It returns where the next one starts.
func (f *frame) advance(at position) int {
	g := at.graph
	maps.DeleteFunc(f.Values, func(name string, _ ops.Value) bool { return !f.live(g, name, at.node) })
	maps.DeleteFunc(f.Known, func(name string, _ ops.Literal) bool { return !f.live(g, name, at.node) })
	out := progress{Next: at.node}
	if !f.hasSequenceFor(g.Nodes[at.node]) {
		out = f.call(f.session.piece(at))
	}
	maps.Copy(f.Values, out.New.Values)
	maps.Copy(f.Known, out.New.Known)
	if out.Next < len(g.Nodes) && len(out.Read) == 0 {
		f.runAlone(g.Nodes[out.Next])
		return out.Next + 1
	}
	f.learn(out.Read)
	return out.Next
}

// call runs a piece, which is told only the names of sequences. So their lengths need no plans, and cost no time.
func (f *frame) call(piece *engine.Func[state, progress]) progress {
	in := state{Values: maps.Clone(f.Values), Known: f.Known, Resident: make(map[string]*tensor.Variable)}
	for name, v := range in.Values {
		if v.Kind == ops.Sequence {
			in.Values[name] = ops.SequenceOf()
		} else if resident := f.Resident[name]; resident != nil {
			in.Resident[name] = resident
			delete(in.Values, name)
		}
	}
	if f.scope != nil {
		return piece.Apply(f.scope, in)
	}
	out, err := piece.Call(f.ctx, in)
	trace.Must(opOfEngine, err)
	return out
}

// hasSequenceFor reports whether a node uses one of the state's sequences. If that is the state at a cut, it runs alone.
func (s state) hasSequenceFor(n *ops.Node) bool {
	return slices.ContainsFunc(uses(n), func(name string) bool { return s.Values[name].Kind == ops.Sequence })
}

// residentBytes is the size from which what a loop captures is worth a variable.
const residentBytes = 256 << 10

// runAlone runs a node between two pieces.
func (f *frame) runAlone(n *ops.Node) {
	if !n.Row.Repeats || f.scope != nil { // no gradient would go back through a variable
		f.run(n)
		return
	}
	loop := *f
	loop.Resident = make(map[string]*tensor.Variable)
	maps.Copy(loop.Resident, f.Resident)
	var made []*tensor.Variable
	defer func() {
		for _, v := range made {
			v.Release()
		}
	}()
	for _, body := range n.Graphs {
		for _, name := range body.Captures {
			if t := f.Values[name].Tensor; t != nil && t.Len() >= residentBytes/t.DType().Size() && loop.Resident[name] == nil {
				loop.Resident[name] = tensor.NewVariable(t)
				made = append(made, loop.Resident[name])
			}
		}
	}
	loop.run(n)
}

// learn reads values, so that they are known in the pieces that follow.
func (f *frame) learn(names []string) {
	for _, name := range names {
		if v := f.value(name); v.Kind == ops.Single {
			if f.Known[name] = f.Read(v.Tensor); !v.Tensor.DType().IsFloat() {
				delete(f.Values, name)
			}
		}
	}
}
