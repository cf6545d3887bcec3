package trace

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/autodiff"
	"github.com/reprise/reprise/internal/exec"
)

// Training is a scope's training flag.
type Training uint8

// The flag is off unless it is set, but the difference shows up mistakes.
const (
	TrainingUnset Training = iota
	TrainingOff
	TrainingOn
)

// Scope is the state behind a tensor.Scope.
type Scope struct {
	body     *Body
	stream   *stream
	training Training
}

// Body is one run of a user's function. An applied function has a body of its
// own even where it shares its caller's frame, so that it may use the same
// tensors in every mode.
type Body struct {
	frame *frame
	state bodyState
	precision
	reduction *Reduction // of the gradient that is being taken, or nil

	// inputs are those of a function that is inlined. Its own gradients stop at
	// them, as they would if it were compiled.
	inputs []*ir.Node
}

// isInput reports whether n is among the inputs, which are numbered in order.
func (b *Body) isInput(n *ir.Node) bool {
	_, found := slices.BinarySearchFunc(b.inputs, n.ID, func(in *ir.Node, id int) int { return in.ID - id })
	return found
}

type bodyState uint8

const (
	running bodyState = iota
	applying
	returned
)

// usable says why a tensor or a scope of b cannot be used now, if it cannot.
func (b *Body) usable(what string) error {
	switch b.state {
	case applying:
		return foreign(what)
	case returned:
		return fmt.Errorf("the %s belongs to a function that has returned; to keep a value, return it or Set it in a variable", what)
	}
	return nil
}

func foreign(what string) error {
	if what == "scope" {
		return errors.New("the scope belongs to another function; use the one that this function was given")
	}
	return errors.New("the tensor belongs to another function; pass it as an input rather than closing over it")
}

// frame is the recording of one call, whether eager or traced. A function that is
// inlined records in its caller's.
type frame struct {
	rt      *exec.Runtime
	ctx     context.Context
	tracing bool
	start   int    // the nodes before this ID are free
	partial bool   // gradients stop at free nodes, as a block's do
	name    string // from Scope.Named, for what is being recorded

	slots   []*slot
	byVar   map[*exec.Variable]*slot
	stream  stream
	regions autodiff.Regions

	applications []application // by end

	// drawNumbers are the nodes that number a trace's random draws: a base plus a count.
	drawNumbers map[*ir.Node]bool
	noLines     bool // see Options

	nesting
	exchanges

	eager
}

// slot is what a frame knows of a variable.
//
// A gradient by a variable sums over all the values that it has had. Those that an
// applied block Set are inside the block, so each such call has one more operand,
// which only receives their gradient. Those operands are inBlocks.
type slot struct {
	v        *exec.Variable
	values   []*ir.Node // the parameter, then what each Set gave it
	inBlocks []*ir.Node
	version  int64 // when first used
	read     bool  // its value from before the call was used
	closedOn bool  // it was reached other than through a stand-in
	gathers
}

func (s *slot) current() *ir.Node { return s.values[len(s.values)-1] }

// get returns the current value, for a caller that may or may not use it.
func (s *slot) get(used bool) *ir.Node {
	s.read = s.read || used && len(s.values) == 1
	return s.current()
}

// mark returns n as a value of the variable, which no gradient goes back through.
func (s *slot) mark(n *ir.Node) *ir.Node {
	value := n.Mark(ir.Stop)
	value.SetOwner(s)
	return value
}

// HoldsVariable makes a slot an [autodiff.Slot].
func (*slot) HoldsVariable() {}

func newScope(ctx context.Context, r *exec.Runtime, tracing bool) *Scope {
	f := &frame{rt: r, ctx: ctx, tracing: tracing, start: ir.NextID(), byVar: make(map[*exec.Variable]*slot)}
	if tracing {
		f.drawNumbers = make(map[*ir.Node]bool)
	}
	f.stream = stream{key: ir.NewParam(ir.Int64, nil), base: ir.NewParam(ir.Int64, nil)}
	return &Scope{body: &Body{frame: f}, stream: &f.stream}
}

// Usable says why s cannot be used now, if it cannot.
func (s *Scope) Usable() error {
	if s == nil || s.body == nil {
		return errors.New("the scope is nil; use the one that engine.Run or a compiled function was given")
	}
	return s.body.usable("scope")
}

// Body returns the function body that s belongs to.
func (s *Scope) Body() *Body { return s.body }

// Runtime returns the runtime of the call.
func (s *Scope) Runtime() *exec.Runtime { return s.body.frame.rt }

// Context returns the context of the call.
func (s *Scope) Context() context.Context { return s.body.frame.ctx }

// Tracing reports whether s records a function to be compiled.
func (s *Scope) Tracing() bool { return s.body.frame.tracing }

// Training returns the training flag.
func (s *Scope) Training() Training { return s.training }

// WithTraining returns s with another training flag.
func (s *Scope) WithTraining(t Training) *Scope {
	derived := *s
	derived.training = t
	return &derived
}

func (f *frame) slot(v *exec.Variable) (*slot, error) {
	actual := v.Storage()
	s := f.byVar[actual]
	if s == nil {
		if !f.tracing {
			if err := f.outer.stale(actual); err != nil {
				return nil, err
			}
			if err := actual.Bind(f.rt); err != nil {
				return nil, err
			}
		}
		s = &slot{v: actual, values: []*ir.Node{ir.NewParam(v.DType(), actual.Shape())}, version: actual.Writes()}
		s.values[0].SetOwner(s)
		f.byVar[actual], f.slots = s, append(f.slots, s)
	}
	s.closedOn = s.closedOn || v == v.Actual()
	return s, nil
}

// Get returns the variable's value at this point of the call.
func (s *Scope) Get(v *exec.Variable) (*ir.Node, error) { return s.get(v, false) }

func (s *Scope) get(v *exec.Variable, held bool) (*ir.Node, error) {
	slot, err := s.body.frame.slot(v)
	if err != nil {
		return nil, err
	}
	if v.Spread() == exec.Sharded {
		return s.body.frame.whole(slot, v.Shape(), held)
	}
	return slot.get(true), nil
}

// Set gives the variable a value, which no gradient goes back through.
func (s *Scope) Set(v *exec.Variable, n *ir.Node) error {
	if err := v.Fits(n); err != nil {
		return err
	}
	slot, err := s.body.frame.slot(v)
	if err != nil {
		return err
	}
	if v.Spread() != exec.Sharded {
		slot.values = append(slot.values, slot.mark(n))
	} else if slot.values = append(slot.values, slot.mark(s.body.frame.shardOf(n))); !v.Trainable() {
		// The ranks' values may differ until the optimizer has averaged them.
		slot.wholes, slot.shard, slot.region = append(slot.wholes, n.Mark(ir.Stop)), slot.current(), nil
	}
	s.body.frame.enter()
	return nil
}

// ValuesOf returns every node that a Get of the variable may have returned.
func (s *Scope) ValuesOf(v *exec.Variable) []*ir.Node {
	if slot := s.body.frame.byVar[v.Storage()]; slot != nil {
		slot.closedOn = slot.closedOn || v == v.Actual()
		return slices.Concat(slot.values, slot.inBlocks)
	}
	return nil
}

// Inline runs fn as a function applied in s, recording its ops in s's frame. It
// gets a tensor for each input, and its results come back as tensors of s.
// A checkpoint that records those ops again adds to the counters, if any.
func (s *Scope) Inline(inputs []*ir.Node, counters *exec.Counters, fn Function) ([]*Tensor, error) {
	inner := *s
	start := ir.NextID()
	inner.body = &Body{frame: s.body.frame, inputs: mapped(inputs, (*ir.Node).Alias)}
	if f := s.body.frame; !f.tracing {
		for _, n := range inner.body.inputs {
			n.SetOwner(f) // what follows is the frame's own, even if the input is free
		}
	}
	defer s.Suspend()()
	results, err := inner.run(inner.body.inputs, fn)
	results = mapped(results, (*ir.Node).Alias) // a gradient must not see that one was computed from another
	if counters != nil {
		f := s.body.frame
		f.applications = append(f.applications, application{start, ir.NextID(), counters})
	}
	return s.tensors(results), err
}

// mapped returns f of each element, in order.
func mapped[T, U any](list []T, f func(T) U) []U {
	out := make([]U, len(list))
	for i, x := range list {
		out[i] = f(x)
	}
	return out
}

func paramLike(n *ir.Node) *ir.Node { return ir.NewParam(n.DType, n.Shape) }

// Suspend makes s and its tensors unusable while a function that it applies
// runs, and returns what ends that.
func (s *Scope) Suspend() (resume func()) {
	was := s.body.state
	s.body.state = applying
	return func() { s.body.state = was }
}

// Function is a user's function, with its inputs and results as lists.
type Function func(s *Scope, inputs []*Tensor) ([]*Tensor, error)

// run calls fn as the whole of s's body.
func (s *Scope) run(inputs []*ir.Node, fn Function) (results []*ir.Node, err error) {
	defer func() { s.body.state = returned }()
	defer Recover(&err)
	tensors, err := fn(s, s.tensors(inputs))
	if err != nil {
		return nil, err
	}
	results = make([]*ir.Node, len(tensors))
	for i, t := range tensors {
		if results[i], err = t.Operand(s.body); err != nil {
			return nil, Errorf("return", "%w", err)
		}
	}
	return results, nil
}

func (s *Scope) tensors(nodes []*ir.Node) []*Tensor {
	return mapped(nodes, func(n *ir.Node) *Tensor { return NewTensor(n, s.body) })
}
