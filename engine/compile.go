package engine

import (
	"context"
	"math"
	"reflect"

	"github.com/reprise/reprise/internal/event"
	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/internal/tree"
	"github.com/reprise/reprise/tensor"
)

// request is a call, an application or a Prepare that needs a plan.
type request struct {
	*call
	input    reflect.Value
	fn       anyFunc
	mode     Mode
	training trace.Training
	applied  bool
	prepare  bool
}

// planFor returns a reference to the plan for a request, compiling it if need
// be, or nil if the function is to run eagerly.
func (f *function) planFor(ctx context.Context, r request) (p *cachedPlan, err error) {
	defer f.engine.rt.Events.Flush()
	if !r.mode.valid() {
		return nil, f.errorf("there is no %v", r.mode)
	}
	if r.mode != Eager {
		if p, err = f.findOrCompile(ctx, r); err != nil {
			return nil, err
		}
	}
	if !r.prepare {
		f.counters.Add(exec.Calls)
		if p == nil {
			f.counters.Add(exec.EagerCalls)
		}
	}
	return p, nil
}

// findOrCompile compiles each signature once, however many goroutines want it.
// If that fails, or its context is cancelled, the next one tries for itself.
func (f *function) findOrCompile(ctx context.Context, r request) (*cachedPlan, error) {
	for {
		f.mu.Lock()
		p := f.find(r)
		busy := f.compiling[string(r.key)]
		if p == nil && busy == nil {
			return f.admitAndCompile(ctx, r) // unlocks
		}
		f.mu.Unlock()
		if p != nil {
			return f.retraced(ctx, r, p)
		}
		select {
		case <-busy:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// admitAndCompile is called with the function locked, and unlocks it before any
// of the user's code runs.
func (f *function) admitAndCompile(ctx context.Context, r request) (p *cachedPlan, err error) {
	key := string(r.key)
	verdict, err := f.admit(r)
	if err != nil || !verdict.compile {
		f.mu.Unlock()
		f.warn(ctx, verdict.warning)
		return nil, err
	}
	done := make(chan struct{})
	f.compiling[key] = done
	f.mu.Unlock()
	defer func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		if p == nil {
			f.refund(verdict)
		}
		delete(f.compiling, key)
		close(done)
	}()

	traced, err := f.trace(ctx, r, verdict.cause)
	if err != nil {
		return nil, err
	}
	if !r.applied { // which plans an application needs is not known until it is evaluated
		if err := traced.compile(ctx); err != nil {
			traced.trace.Release()
			return nil, err
		}
	}
	traced.cause = verdict.cause
	traced.count(r)
	f.counters.Add(exec.Compiles)
	f.keep(r, traced, verdict.fields)
	return traced, nil
}

// trace runs the user's function on stand-ins for the request's input.
func (f *function) trace(ctx context.Context, r request, cause string) (*cachedPlan, error) {
	observer := f.engine.rt.Observer
	defer observer.Since(observer.Now(), event.Trace, f.options.name, cause)
	return f.record(ctx, r, true)
}

// record is trace, without the event.
func (f *function) record(ctx context.Context, r request, lines bool) (*cachedPlan, error) {
	o := trace.Options{
		Passed: r.signature.Variables, Training: r.training, Generic: len(f.options.dynamic) > 0,
		Budget: int(min(f.options.budget, math.MaxInt)), Lease: f.lease, Counters: &f.counters, NoLines: !lines,
	}
	for _, t := range r.signature.Tensors {
		o.Inputs = append(o.Inputs, t.Node())
	}
	p := &cachedPlan{}
	var err error
	p.trace, err = trace.Record(ctx, f.engine.rt, o, func(standIns []*exec.Variable) trace.Function {
		standIn := func(v *tensor.Variable) *tensor.Variable {
			return (*tensor.Variable)(standIns[r.signature.Position((*exec.Variable)(v))])
		}
		return func(s *trace.Scope, inputs []*trace.Tensor) (results []*trace.Tensor, err error) {
			p.template, results, err = r.fn.run(s, r.input, tree.Mapper{Tensor: inTurn(inputs), Variable: standIn})
			return results, err
		}
	})
	return p, err
}

// compile builds the plan of a call from outside any function, unless it is built.
func (p *cachedPlan) compile(ctx context.Context) error { return public(p.trace.Compile(ctx)) }

func (f *function) prepare(ctx context.Context, r request) (Memory, error) {
	defer f.engine.rt.Events.Flush()
	if r.mode == Eager {
		r.mode = Compiled // for the figures
	}
	p, err := f.planFor(ctx, r)
	if err != nil {
		return Memory{}, err
	}
	defer p.trace.Release()
	if err := p.compile(ctx); err != nil {
		return Memory{}, err
	}
	if r.mode == Captured {
		if err := p.trace.Capture(ctx, r.signature.Variables); err != nil {
			return Memory{}, err
		}
	}
	x := memoryOf(p.trace.Planned(), len(r.signature.Tensors))
	live := x.Variables + x.Arena
	return Memory{Live: live, Peak: live + x.Inputs + x.Results, Arena: x.Arena}, nil
}
