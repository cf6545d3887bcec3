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
				read[name] = true
			}
		}
		s.readFirst[g] = slices.DeleteFunc(slices.Concat(g.Inputs, g.Captures), func(name string) bool { return !read[name] })
	})
	return s
}

// Run runs the graph from outside any function.
func (s *Session) Run(ctx context.Context, inputs []ops.Value) ([]ops.Value, error) {
	f := &frame{Program: s.program, place: betweenCuts, ctx: ctx, session: s}
	outputs, err := tensor.Try(func() []ops.Value { return f.RunGraph(f.main, inputs...) })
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
	return f.RunGraph(f.main, inputs...)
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
	f, g := p.frameIn(s, inPiece, state{maps.Clone(in.Values), in.Known}), at.graph
	out := progress{New: newState(), Next: at.node}
	for ; out.Next < len(g.Nodes); out.Next++ {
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
	var out progress
	if piece := f.session.piece(at); f.scope != nil {
		out = piece.Apply(f.scope, f.state)
	} else {
		var err error
		out, err = piece.Call(f.ctx, f.state)
		trace.Must(opOfEngine, err)
	}
	maps.Copy(f.Values, out.New.Values)
	maps.Copy(f.Known, out.New.Known)
	if out.Next < len(g.Nodes) && len(out.Read) == 0 {
		f.run(g.Nodes[out.Next])
		return out.Next + 1
	}
	f.learn(out.Read)
	return out.Next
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
