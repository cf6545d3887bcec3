package tensor

import "github.com/reprise/reprise/internal/trace"

// Scope is what the engine gives to a function that it runs. Variables, random
// numbers and the training flag are reached only through it.
type Scope trace.Scope

func (s *Scope) state() *trace.Scope { return (*trace.Scope)(s) }

func (s *Scope) begin(name string, operands ...*Tensor) op {
	return started(s.state().Begin(name, states(operands)...))
}

// WithTraining returns s with the training flag on or off. Dropout and batch
// norm follow it. It starts off, but a gradient through one of them is an error
// unless it has been set one way or the other.
func (s *Scope) WithTraining(on bool) *Scope {
	s.begin("WithTraining")
	flag := trace.TrainingOff
	if on {
		flag = trace.TrainingOn
	}
	return (*Scope)(s.state().WithTraining(flag))
}

// Training reports whether the training flag is on.
func (s *Scope) Training() bool {
	s.begin("Training")
	return s.state().Training() == trace.TrainingOn
}

// Tracing reports whether the function is being recorded to be compiled. If so
// one run serves many calls, and cannot read its tensors' values.
func (s *Scope) Tracing() bool {
	s.begin("Tracing")
	return s.state().Tracing()
}

// Named calls fn, and gives a name to the ops that it records, such as that of a
// layer or of a node in a model's file. Errors, engine.FindNaN and Explain say it
// beside the line, as in "model.go:18 (encoder/layer 3)", where two names are
// nested. A name changes no result and no kernel.
func (s *Scope) Named(name string, fn func()) {
	s.begin("Named")
	s.state().Named(name, fn)
}
