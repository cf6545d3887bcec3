package engine

import (
	"context"
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"sync"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/internal/exec/ranks"
	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/internal/tree"
	"github.com/reprise/reprise/tensor"
)

// Func is a compiled function.
type Func[In, Out any] struct {
	fn func(*tensor.Scope, In) Out
	f  *function
}

// Compile returns fn as a function of an engine. Nothing is compiled until it is
// called. Its plans are freed when it is collected, or by Reset.
func Compile[In, Out any](e *Engine, fn func(*tensor.Scope, In) Out, opts ...FuncOption) *Func[In, Out] {
	if _, ok := any((*In)(nil)).(trace.Piece); ok {
		opts = append(slices.Clip(opts), func(o *funcOptions) { o.piece, o.borrow = true, false })
	}
	f := &Func[In, Out]{fn: fn, f: newFunction(e, ir.Here("Compile", "").Position(), opts)}
	// Freeing plans waits for the device, which a clean-up must not do.
	runtime.AddCleanup(f, func(f *function) { go f.reset(false) }, f.f)
	return f
}

// call is the memory that one call works in.
type call struct {
	signature tree.Signature
	key       []byte
	arguments []trace.Argument
	workspace trace.Workspace
}

var calls = sync.Pool{New: func() any { return new(call) }}

// begin reads an input. The request must be ended, even if that fails.
func (f *Func[In, Out]) begin(in *In) (request, error) {
	r := request{call: calls.Get().(*call), input: tree.Root(in), fn: f}
	if f.f.options.err != nil {
		return r, f.f.errorf("%w", f.f.options.err)
	}
	if err := r.signature.Read(r.input); err != nil {
		return r, f.f.errorf("in the input, %w", err)
	}
	return r, nil
}

// beginReady is begin, and also fails unless the engine is ready.
func (f *Func[In, Out]) beginReady(ctx context.Context, in *In) (request, error) {
	r, err := f.begin(in)
	if err != nil {
		return r, err
	}
	return r, f.f.engine.ready(ctx)
}

func (c *call) end() {
	for _, a := range c.arguments {
		a.Blob.Release()
	}
	clear(c.arguments)
	c.arguments = c.arguments[:0]
	c.signature.Reset()
	c.workspace.Reset()
	calls.Put(c)
}

// evaluate gets the values of the input's tensors.
func (c *call) evaluate(rt *exec.Runtime) error {
	for _, t := range c.signature.Tensors {
		b, err := t.Input(rt)
		if err != nil {
			return trace.Blame("Call", err)
		}
		c.arguments = append(c.arguments, trace.Argument{Like: t.Node(), Blob: b})
	}
	return nil
}

// Call runs the function and waits for its result. A wrong op in it is returned
// as a [*tensor.Error]; any other panic goes on.
func (f *Func[In, Out]) Call(ctx context.Context, in In) (out Out, err error) {
	defer runtime.KeepAlive(f)
	if err := trace.OutsideTrace("Call", "Apply"); err != nil {
		return out, err
	}
	if job := ranks.Current(); job != nil {
		return f.callInJob(ctx, job, in)
	}
	return f.call(ctx, in)
}

func (f *Func[In, Out]) callInJob(ctx context.Context, job *ranks.Job, in In) (out Out, err error) {
	err = inJob(ctx, job, f.fn, func(ctx context.Context) (err error) {
		out, err = f.call(ctx, in)
		return err
	})
	return out, err
}

func (f *Func[In, Out]) call(ctx context.Context, in In) (out Out, err error) {
	r, err := f.beginReady(ctx, &in)
	defer r.end()
	if err != nil {
		return out, err
	}
	if err := r.evaluate(f.f.engine.rt); err != nil {
		return out, err
	}
	r.mode = f.f.mode(ctx, false)
	p, err := f.f.planFor(ctx, r)
	if err != nil {
		return out, err
	}

	if p == nil {
		out, err = f.uncompiled(&in, func(fn trace.Function) ([]*trace.Tensor, error) {
			results, err := f.f.engine.runEager(ctx, f.f.options.name, r.arguments, fn)
			if err == nil && f.f.lease != nil {
				trace.Lend(f.f.lease, results)
			}
			return results, err
		})
		return out, namingInput(err, r.input)
	}
	defer p.trace.Release()
	if !p.trace.HasCollectives() {
		ranks.CallOf(ctx).Alone()
	}
	results, err := p.trace.Call(ctx, r.mode == Captured, r.arguments, r.signature.Variables, &r.workspace)
	if err != nil {
		return out, namingInput(public(err), r.input)
	}
	return filled[Out](p.template, results)
}

// Apply calls the function from inside another, as a block that gradients flow
// through. While that one is traced, this one is inlined. In an eager scope it
// runs in its own mode, with a plan for its result and another for its gradient.
//
// The function must take its caller's tensors as input, and not close over them.
func (f *Func[In, Out]) Apply(s *tensor.Scope, in In) Out {
	defer runtime.KeepAlive(f)
	scope := (*trace.Scope)(s)
	r, err := f.begin(&in)
	defer r.end()
	trace.Must("Apply", err)
	inputs := scope.Begin("Apply", r.signature.Tensors...).In
	if scope.Runtime() != f.f.engine.rt {
		trace.Must("Apply", f.f.errorf("it was compiled for another engine"))
	}
	scope.Body().TrimHistory()
	defer scope.Suspend()()

	var p *cachedPlan
	var counters *exec.Counters
	if !scope.Tracing() {
		r.mode, r.training, r.applied = f.f.mode(scope.Context(), true), scope.Training(), true
		p, err = f.f.planFor(scope.Context(), r)
		trace.Must("Apply", err)
		counters = &f.f.counters
	}

	if p == nil {
		out, err := f.uncompiled(&in, func(fn trace.Function) ([]*trace.Tensor, error) { return scope.Inline(inputs, counters, fn) })
		trace.Must("Apply", err)
		return out
	}
	defer p.trace.Release()
	results, err := p.trace.Apply(scope, r.mode == Captured, inputs, r.signature.Variables)
	trace.Must("Apply", err)
	out, err := filled[Out](p.template, results)
	trace.Must("Apply", err)
	return out
}

// Prepare compiles and captures the function for an input's signature, so that
// the first call only replays. It reads no tensor's value, so [tensor.Full] will
// do for each; it runs nothing, and changes no variable or random state.
//
// It returns the memory that such a call needs: Live is what stays on the
// device, and Peak adds the inputs and the results.
func (f *Func[In, Out]) Prepare(ctx context.Context, in In) (Memory, error) {
	defer runtime.KeepAlive(f)
	r, err := f.beginReady(ctx, &in)
	defer r.end()
	if err != nil {
		return Memory{}, err
	}
	r.mode, r.prepare = f.f.mode(ctx, false), true
	return f.f.prepare(ctx, r)
}

// Reset drops the function's plans, and starts its compile limit, warm-up and
// strictness afresh. Its counters go on. A gradient that is still to be taken
// keeps the plans that it needs.
func (f *Func[In, Out]) Reset() { f.f.reset(true) }

// Stats returns the function's counters.
func (f *Func[In, Out]) Stats() Stats { return statsOf(&f.f.counters) }

// Plans describes the plans that the function holds, the last used first.
func (f *Func[In, Out]) Plans() []PlanInfo { return f.f.describePlans() }

// anyFunc is a Func, whatever its types.
type anyFunc interface {
	// run calls the user's function on a copy of an input, with other tensors and
	// variables in it. It returns the function's result, and the tensors in that.
	run(s *trace.Scope, input reflect.Value, replace tree.Mapper) (reflect.Value, []*trace.Tensor, error)
}

func (f *Func[In, Out]) run(s *trace.Scope, input reflect.Value, replace tree.Mapper) (none reflect.Value, _ []*trace.Tensor, _ error) {
	in := *input.Addr().Interface().(*In)
	if err := tree.Replace(replace, &in); err != nil {
		return none, nil, err
	}
	s.Body().MixPrecision((*exec.Variable)(f.f.options.lossScale))
	out := f.fn((*tensor.Scope)(s), in)

	var result tree.Signature
	if err := result.Read(tree.Root(&out)); err != nil {
		return none, nil, trace.Blame("return", f.f.errorf("in the result, %w", err))
	}
	if len(result.Variables) > 0 {
		return none, nil, f.f.errorf("the result holds a variable; return its value, from Get")
	}
	return tree.Root(&out), result.Tensors, tree.Replace(tree.Mapper{}, &out) // the caller may go on to change what it returned
}

// uncompiled runs the user's function without a plan, by way of an eager call or
// of inlining, and returns its result with the tensors that this gives.
func (f *Func[In, Out]) uncompiled(in *In, by func(trace.Function) ([]*trace.Tensor, error)) (out Out, err error) {
	var template reflect.Value
	results, err := by(func(s *trace.Scope, inputs []*trace.Tensor) (results []*trace.Tensor, err error) {
		template, results, err = f.run(s, tree.Root(in), tree.Mapper{Tensor: inTurn(inputs)})
		return results, err
	})
	if err != nil {
		return out, err
	}
	return filled[Out](template, results)
}

// inTurn returns a replacement that gives each of the tensors in turn.
func inTurn(tensors []*trace.Tensor) func(*tensor.Tensor) *tensor.Tensor {
	return func(*tensor.Tensor) *tensor.Tensor {
		t := tensors[0]
		tensors = tensors[1:]
		return (*tensor.Tensor)(t)
	}
}

// filled returns a copy of a function's result, with other tensors in it.
func filled[Out any](template reflect.Value, tensors []*trace.Tensor) (Out, error) {
	out := *template.Addr().Interface().(*Out)
	err := tree.Replace(tree.Mapper{Tensor: inTurn(tensors)}, &out)
	return out, err
}

func (f *function) errorf(format string, args ...any) error {
	return fmt.Errorf("function %s: %w", f.options.name, fmt.Errorf(format, args...))
}
