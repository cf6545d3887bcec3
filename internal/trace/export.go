package trace

import (
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/exec"
)

// VariableUse is what a trace does with one variable.
type VariableUse struct {
	Variable   *exec.Variable
	ClosedOver bool     // it was reached other than through the input
	Old, New   *ir.Node // its parameter, and what it is Set to or nil
}

// Stream is the random numbers that a graph draws.
type Stream struct {
	Key, Base *ir.Node // Int64 scalars; nil if there are no draws
	Draws     int
}

// Parameters returns what a trace computes from: a node for each input, its
// variables, given those that were passed, and its stream.
func (t *Trace) Parameters(passed []*exec.Variable) (inputs []*ir.Node, variables []VariableUse, stream Stream) {
	for i, v := range t.variables {
		variables = append(variables, VariableUse{v.in(passed), v.closedOver != nil, t.params[t.inputs+i], v.set})
	}
	if t.draws > 0 {
		last := t.params[t.inputs+len(t.variables):]
		stream = Stream{last[0], last[1], t.draws}
	}
	return t.params[:t.inputs], variables, stream
}

// Draw takes the scope's next draws, for a graph that was recorded elsewhere.
func (s *Scope) Draw(count int) Stream { return Stream{s.stream.key, s.advance(count), count} }
