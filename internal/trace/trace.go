package trace

import (
	"context"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/plan"
	"github.com/reprise/reprise/internal/exec"
)

// Trace is a function recorded for one signature. As a Block, its parameters
// are its inputs, its variables and, if it draws, its stream's key and base.
type Trace struct {
	*Block
	inputs    int
	variables []tracedVariable
	draws     int

	// Borrowed results are written to variables of their own.
	lease    *exec.Lease
	borrowed []*exec.Variable
}

type tracedVariable struct {
	closedOver *exec.Variable // or nil, for passed[position]
	position   int
	read       bool     // its value from before the call is used
	set        *ir.Node // its new value, or nil
}

// Options says what to trace, and how to plan it.
type Options struct {
	Inputs   []*ir.Node       // for their types and shapes
	Passed   []*exec.Variable // the variables among the inputs, each once
	Training Training
	Generic  bool        // see plan.Plan
	Budget   int         // see plan.Options
	Lease    *exec.Lease // if the results are borrowed
	Counters *exec.Counters
	NoLines  bool // the trace will only be compared, which saves reading the stack for each op
}

// Record traces fn, and returns a reference to the trace. fn is given a stand-in for
// each variable that is passed, so that the trace serves any other of its type and shape.
func Record(ctx context.Context, r *exec.Runtime, o Options, fn func(standIns []*exec.Variable) Function) (*Trace, error) {
	s := newScope(ctx, r, true)
	s.training = o.Training
	f := s.body.frame
	f.noLines = o.NoLines
	inputs := mapped(o.Inputs, paramLike)
	standIns := make([]*exec.Variable, len(o.Passed))
	positions := make(map[*exec.Variable]int)
	for i, v := range o.Passed {
		standIns[i] = v.StandIn()
		positions[v.Storage()] = i
	}
	var results []*ir.Node
	var err error
	if misuse := f.watch(func() { results, err = s.run(inputs, fn(standIns)) }); misuse != nil {
		return nil, misuse
	}
	if err != nil {
		return nil, err
	}

	t := &Trace{inputs: len(inputs), draws: f.stream.draws, lease: o.Lease}
	params, roots := slices.Clone(inputs), slices.Clone(results)
	var sets [][]*ir.Node
	for _, slot := range f.slots {
		v := tracedVariable{position: positions[slot.v], read: slot.read}
		if _, passed := positions[slot.v]; slot.closedOn || !passed {
			v.closedOver = slot.v
		}
		if len(slot.values) > 1 {
			v.set, sets, roots = slot.current(), append(sets, slot.values[1:]), append(roots, slot.values...)
		}
		t.variables, params = append(t.variables, v), append(params, slot.values[0])
		slot.v = nil // a passed variable is not kept alive
	}
	if t.draws > 0 {
		params = append(params, f.stream.key, f.stream.base)
	}
	for _, v := range standIns {
		v.Disown() // a custom gradient's closure may still point to it
	}
	f.ctx, f.byVar = nil, nil
	opts := plan.Options{Generic: o.Generic, Budget: o.Budget, Fold: exec.FoldOnHost(context.Background())}
	t.Block = newBlock(f, params, roots, opts, o.Counters)
	t.results, t.sets, t.Group = results, sets, new(exec.Group)
	t.Acquire()
	return t, nil
}

// ClosedOver returns the IDs of the variables that the function reached other
// than through its inputs.
func (t *Trace) ClosedOver() []int {
	var ids []int
	for _, v := range t.variables {
		if v.closedOver != nil {
			ids = append(ids, v.closedOver.ID())
		}
	}
	return ids
}

func (v tracedVariable) in(passed []*exec.Variable) *exec.Variable {
	if v.closedOver != nil {
		return v.closedOver
	}
	return passed[v.position].Storage()
}

// whole returns the graph of a call from outside any function.
func (t *Trace) whole() *ir.Graph {
	g := t.graph(t.results)
	for i, v := range t.variables {
		if v.set != nil {
			g.Writes = append(g.Writes, ir.Write{Param: t.inputs + i, Value: v.set})
		}
	}
	return g
}

// main returns the plan of a call from outside any function.
func (t *Trace) main(ctx context.Context) (*exec.Executable, error) {
	return t.plan(ctx, "", func() *ir.Graph {
		g := t.whole()
		if t.lease == nil {
			return g
		}
		g.Results, t.borrowed = nil, nil
		for _, n := range t.results {
			v := exec.NewBorrowed(n.DType, n.Shape)
			t.borrowed = append(t.borrowed, v)
			t.bytes.Add(int64(n.Bytes()))
			g.Writes = append(g.Writes, ir.Write{Param: len(g.Params), Value: n})
			g.Params = append(g.Params, ir.NewParam(n.DType, n.Shape))
		}
		return g
	})
}

// Compile builds the plan of a call from outside any function.
func (t *Trace) Compile(ctx context.Context) error {
	_, err := t.main(ctx)
	return err
}

// Planned returns that plan, or nil if it has not been built.
func (t *Trace) Planned() *plan.Plan {
	t.mu.Lock()
	defer t.mu.Unlock()
	if exe := t.plans[""]; exe != nil {
		return exe.Plan()
	}
	return nil
}

// appendState adds the operands that follow the inputs.
func (t *Trace) appendState(operands []exec.Operand, passed []*exec.Variable, key, base *exec.Blob) []exec.Operand {
	for _, v := range t.variables {
		operands = append(operands, exec.Operand{Var: v.in(passed)})
	}
	if t.draws > 0 {
		operands = append(operands, exec.Operand{Blob: key}, exec.Operand{Blob: base})
	}
	for _, v := range t.borrowed {
		operands = append(operands, exec.Operand{Var: v})
	}
	return operands
}

// Capture records the plan for a set of variables, and runs nothing.
func (t *Trace) Capture(ctx context.Context, passed []*exec.Variable) error {
	exe, err := t.main(ctx)
	if err != nil {
		return err
	}
	return exe.Capture(ctx, t.appendState(make([]exec.Operand, t.inputs), passed, nil, nil))
}

// Workspace is memory that calls reuse, one at a time.
type Workspace struct {
	operands []exec.Operand
	results  []*Tensor
}

// Reset lets go of the last call's results.
func (w *Workspace) Reset() { clear(w.results) }

// Call runs the function. The slice that it returns is the workspace's.
func (t *Trace) Call(ctx context.Context, captured bool, inputs []Argument, passed []*exec.Variable, w *Workspace) ([]*Tensor, error) {
	exe, err := t.main(ctx)
	if err != nil {
		return nil, err
	}
	if outer := enclosing(); outer != nil {
		for _, v := range t.variables {
			if err := outer.stale(v.in(passed)); err != nil {
				return nil, Blame("Call", err)
			}
		}
	}
	w.operands = w.operands[:0]
	for _, in := range inputs {
		if t.lease.Owns(in.Blob) { // this call will write over it
			if in.Blob, err = t.rt.Upload(in.Blob, in.Like.Bytes()); err != nil {
				return nil, err
			}
			defer in.Blob.Release()
		}
		w.operands = append(w.operands, exec.Operand{Blob: in.Blob})
	}
	var call, term int64
	var key, base *exec.Blob
	if t.draws > 0 {
		call, key, base = t.rt.Random.Take()
	}
	w.operands = t.appendState(w.operands, passed, key, base)
	defer clear(w.operands)

	blobs, err := exe.Run(ctx, captured, w.operands, func() error {
		if t.lease != nil {
			term = t.lease.Add(1)
		}
		return nil
	})
	if err != nil {
		if t.draws > 0 {
			t.rt.Random.Undo(call)
		}
		return nil, located(err)
	}
	for _, v := range t.borrowed {
		b, err := v.Lend(t.lease, term)
		if err != nil {
			return nil, err
		}
		blobs = append(blobs, b)
	}
	w.results = w.results[:0]
	for i, n := range t.results {
		w.results = append(w.results, FromBlob(n.DType, n.Shape, blobs[i]))
	}
	return w.results, nil
}

// Lend makes an eager call's results expire as a compiled call's would.
func Lend(l *exec.Lease, results []*Tensor) {
	term := l.Add(1)
	for _, t := range results {
		t.Node().SetStored(t.stored().Lent(l, term))
	}
}

// Apply records the function as one call node in an eager scope.
func (t *Trace) Apply(s *Scope, captured bool, inputs []*ir.Node, passed []*exec.Variable) ([]*Tensor, error) {
	f := s.body.frame
	if t.HasCollectives() {
		f.noteCollective("Apply")
		f.deferred = true
	}
	operands := slices.Clone(inputs)
	var sets []*ir.Node
	for _, v := range t.variables {
		slot, err := f.slot(v.in(passed))
		if err != nil {
			return nil, err
		}
		operands, slot.applied = append(operands, slot.get(v.read)), slot.applied || v.read
		if v.set != nil {
			n := slot.mark(slot.current())
			sets, slot.inBlocks = append(sets, n), append(slot.inBlocks, n)
		}
	}
	if t.draws > 0 {
		operands = append(operands, s.stream.key, s.advance(t.draws))
	}
	call := f.callNode(t.Block, append(operands, sets...), captured)
	if f.name != "" { // one block serves calls under any name, so its own sites cannot have that
		call.Site = &ir.Site{Name: f.name}
	}
	for _, v := range t.variables {
		if v.set != nil {
			if err := s.Set(v.in(passed), f.result(call, v.set)); err != nil {
				return nil, err
			}
		}
	}
	results := mapped(t.results, func(n *ir.Node) *ir.Node { return f.result(call, n).Alias() }) // as Inline's are
	return s.tensors(results), nil
}
