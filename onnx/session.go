package onnx

import (
	"cmp"
	"context"
	"maps"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/onnx/internal/ops"
	"github.com/reprise/reprise/onnx/internal/run"
	"github.com/reprise/reprise/tensor"
)

// Session runs a model on an engine. Goroutines may share it.
//
// A model is one compiled function, with a plan for each set of input shapes. Where a shape or a
// branch depends on data, it is cut into several, and that data is read between them.
type Session struct {
	model  *Model
	pieces *run.Session
	whole  *engine.Func[Tensors, Tensors]
	err    error // the weights do not fit the graph
}

// NewSession returns a session. The options, such as the limits on plans, apply to each of its compiled functions.
func NewSession(e *engine.Engine, m *Model, opts ...engine.FuncOption) *Session {
	kept := *m
	kept.Weights = maps.Clone(m.Weights)
	program, err := m.program.With(kept.Weights)
	return &Session{&kept, run.NewSession(e, cmp.Or(program, m.program), opts...), engine.Compile(e, kept.Forward, opts...), err}
}

// Run computes all of the model's outputs. An error in a node names it.
func (s *Session) Run(ctx context.Context, inputs Tensors) (Tensors, error) {
	args, err := s.model.arguments(inputs)
	if err = cmp.Or(s.err, err); err != nil {
		return nil, err
	}
	values, err := s.pieces.Run(ctx, args)
	if err != nil {
		return nil, err
	}
	return s.model.results(values)
}

// Apply runs the model inside another function, and gradients flow through it. While that is
// traced, it is [Model.Forward]. In an eager one it runs compiled, and its shapes may depend on data.
func (s *Session) Apply(scope *tensor.Scope, inputs Tensors) Tensors {
	trace.Must("Apply", s.err)
	return s.model.within("Apply", inputs, func(args []ops.Value) []ops.Value { return s.pieces.Apply(scope, args) })
}

// Entry returns the model as a function from [Tensors] to [Tensors] for [engine.Export], with an example
// of each signature. A model with a shape or a branch that depends on data cannot be exported.
func (s *Session) Entry(name string, examples ...Tensors) engine.Entry {
	return s.whole.Entry(name, examples...)
}

// Stats returns the counters of the session's compiled functions, added up.
func (s *Session) Stats() (total engine.Stats) {
	for _, piece := range s.pieces.Stats() {
		total.Calls += piece.Calls
		total.EagerCalls += piece.EagerCalls
		total.EagerFallbacks += piece.EagerFallbacks
		total.Compiles += piece.Compiles
		total.Captures += piece.Captures
		total.Replays += piece.Replays
		total.Evictions += piece.Evictions
		total.CompiledRecomputes += piece.CompiledRecomputes
		total.EagerRecomputes += piece.EagerRecomputes
	}
	return total
}
