package exec

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/graph"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/plan"
	"github.com/reprise/reprise/internal/event"
	"github.com/reprise/reprise/internal/exec/ranks"
)

// verifying reports whether the planner is to run its verifier after every pass.
func verifying() bool { return os.Getenv("REPRISE_VERIFY_PLANS") == "1" }

// Operand is what a plan's parameter is in one run: a variable, or else a blob.
type Operand struct {
	Var  *Variable
	Blob *Blob
}

// Executable is a plan, loaded on a device.
type Executable struct {
	rt        *Runtime
	plan      *plan.Plan
	program   backend.Program
	exchange  *exchange // nil unless the plan has pauses
	constants []*Blob
	counters  *Counters
	name      string    // for events
	watched   *ir.Graph // what the plan is of, if that is watched for NaNs

	// These are used only during the runtime's turn.
	captures        captures
	params, results []backend.Arg
	key             []byte
}

// Load plans g for r's device, and compiles its kernels. If the driver fails at
// some, g is planned once more, without them.
func (r *Runtime) Load(ctx context.Context, g *ir.Graph, opts plan.Options, name string, counters *Counters) (*Executable, error) {
	opts.Target = r.Device.Target()
	e, err := r.load(ctx, g, opts, name, counters)
	if refused, ok := errors.AsType[*backend.RefusedError](err); ok {
		opts.Target = refused.Without
		return r.load(ctx, g, opts, name, counters)
	}
	return e, err
}

func (r *Runtime) load(ctx context.Context, g *ir.Graph, opts plan.Options, name string, counters *Counters) (*Executable, error) {
	e := &Executable{rt: r, name: name, counters: counters}
	err := r.Use(func() (err error) {
		if err := ctx.Err(); err != nil {
			return err
		}
		opts.Verify = verifying()
		if opts.Fold != nil { // the options outlive calls, and folding may be most of this one's work
			opts.Fold = FoldOnHost(ctx)
		}
		start := r.Observer.Now()
		if e.plan, err = graph.Build(g, opts); err != nil {
			return err
		}
		if r.Observer != nil {
			r.Observer.Since(start, event.Plan, name, fmt.Sprintf("%d kernels, %d bytes of temporaries", len(e.plan.Steps), e.plan.ArenaBytes()))
		}
		for i, stored := range e.plan.Constants {
			b, err := r.constant(stored, e.plan.Params[len(g.Params)+i].Bytes)
			if err != nil {
				return err
			}
			e.constants = append(e.constants, b)
		}
		return r.retrying(func() (err error) {
			if d, ok := r.Device.(backend.Driven); ok {
				e.program, err = d.LoadContext(ctx, e.plan)
			} else {
				e.program, err = r.Device.Load(e.plan)
			}
			return err
		})
	})
	if err == nil && e.plan.Pauses != nil {
		if e.exchange, err = newExchange(e.plan, e.program); err != nil {
			r.IfOpen(e.program.Release)
		}
	}
	if err != nil {
		releaseAll(e.constants)
		return nil, err
	}
	e.params, e.results = make([]backend.Arg, len(e.plan.Params)), make([]backend.Arg, len(e.plan.Results))
	for i := len(g.Results); i < len(e.results); i++ {
		e.results[i].Host = ir.NewBytes(e.plan.Results[i])
	}
	return e, nil
}

// Plan returns the plan that was loaded.
func (e *Executable) Plan() *plan.Plan { return e.plan }

// constant returns a reference to stored elements where r's device reads them
// without a transfer. Plans share the copy, which goes with the last of them.
func (r *Runtime) constant(stored ir.Stored, bytes int) (*Blob, error) {
	b, ok := stored.(*Blob)
	if !ok {
		b = HostBlob(stored.Host())
	}
	if b.lease != nil {
		return nil, errors.New("a function closes over a borrowed result; pass it as an input")
	}
	if b.on(r) && (r.direct || b.mem != nil) {
		return b, b.Acquire()
	}
	if mirror := b.mirror.Load(); mirror != nil && mirror.on(r) && mirror.Acquire() == nil {
		return mirror, nil
	}
	mirror, err := r.Upload(b, bytes)
	b.mirror.Store(mirror)
	return mirror, err
}

// Release frees a plan that nobody is running. It needs no turn, so a run that
// is short of memory can release others.
func (e *Executable) Release() {
	e.rt.IfOpen(func() {
		e.captures.clear()
		e.program.Release()
	})
	releaseAll(e.constants)
}

// Run runs the plan and returns a reference to each result. If before is not
// nil, it is called when the run has the device, and may refuse it.
func (e *Executable) Run(ctx context.Context, captured bool, operands []Operand, before func() error) ([]*Blob, error) {
	defer e.rt.Events.Flush()

	// One slice holds the results, then the references to the operands.
	count := len(e.plan.Results) - len(e.plan.Checks)
	blobs := make([]*Blob, count, count+len(operands))
	err := func() (err error) {
		for _, o := range operands {
			if o.Var != nil {
				err = o.Var.Bind(e.rt)
			} else if o.Blob, err = o.Blob.Within(e.rt); err == nil {
				blobs = append(blobs, o.Blob)
			}
			if err != nil {
				return err
			}
		}
		for i := range count {
			if blobs[i], err = e.rt.newResult(e.plan.Results[i]); err != nil {
				return err
			}
		}
		return e.rt.exclusively(ctx, func() error {
			if before != nil {
				if err := before(); err != nil {
					return err
				}
			}
			return e.submit(ctx, captured, operands, blobs[count:], blobs[:count])
		})
	}()
	releaseAll(blobs[count:])
	clear(blobs[count:])
	if err != nil {
		if e.exchange != nil { // even if an eager function goes on, the other ranks may have had values from a failed run
			ranks.CallOf(ctx).Fail(err)
		}
		releaseAll(blobs[:count])
		return nil, err
	}
	if e.watched != nil {
		return e.rt.Vet(ctx, blobs[:count], e.watched, operands)
	}
	return blobs[:count], nil
}

// submit is run, during the runtime's turn. The inputs are the operands that are not variables.
func (e *Executable) submit(ctx context.Context, captured bool, operands []Operand, inputs, results []*Blob) error {
	defer clear(e.params)
	defer clear(e.results[:len(results)])
	for i, o := range operands {
		var b *Blob
		var err error
		if o.Var != nil {
			b, err = o.Var.home, o.Var.current()
		} else {
			b, err, inputs = inputs[0], inputs[0].expired(), inputs[1:]
		}
		if err != nil {
			return err
		}
		e.params[i] = b.arg()
	}
	for i, b := range e.constants {
		e.params[len(operands)+i] = b.arg()
	}
	for i, b := range results {
		e.results[i] = b.arg()
	}

	run, kind := e.program.Run, event.Run
	if captured {
		recording, err := e.capture(operands)
		if err != nil {
			return err
		}
		e.counters.Add(Replays)
		run, kind = recording.Replay, event.Replay
	}
	start := e.rt.Observer.Now()
	var abandoned error
	err := e.rt.retrying(func() (err error) {
		if e.exchange == nil {
			err = run(ctx, e.params, e.results)
		} else {
			abandoned, err = e.exchange.during(ctx, operands, func() error { return run(ctx, e.params, e.results) })
		}
		return e.outcome(err, operands)
	})
	if abandoned != nil {
		return abandoned
	}
	if errors.Is(err, backend.ErrOutOfMemory) || cancelled(err) {
		return err
	}
	e.rt.Observer.Since(start, kind, e.name, "")
	for i, o := range operands {
		if e.updates(i, o) {
			o.Var.version.Add(1)
			o.Var.spoiled = err
		}
	}
	if err != nil {
		return err
	}
	return badIndex(e.plan, e.results)
}

// updates reports whether a run writes operand i, and later ones depend on that.
func (e *Executable) updates(i int, o Operand) bool {
	return e.plan.Params[i].Written && !o.Var.borrowed
}

// cancelled reports whether a run stopped for its context, and so before it wrote anything.
func cancelled(err error) bool {
	return errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
}

// outcome returns the error of a run, as ErrSpoiled if it may have updated
// a variable. So a run that is still out of memory can be made again.
func (e *Executable) outcome(err error, operands []Operand) error {
	if err == nil || cancelled(err) || errors.Is(err, backend.ErrOutOfMemory) && !errors.Is(err, backend.ErrInterrupted) {
		return err
	}
	for i, o := range operands {
		if e.updates(i, o) {
			return spoiledBy(err)
		}
	}
	return err
}

// Capture records the plan for the variables among some operands, and runs nothing.
func (e *Executable) Capture(ctx context.Context, operands []Operand) error {
	for _, o := range operands {
		if o.Var != nil {
			if err := o.Var.Bind(e.rt); err != nil {
				return err
			}
		}
	}
	return e.rt.exclusively(ctx, func() error {
		_, err := e.capture(operands)
		return err
	})
}

// capture returns the recording for the operands' variables, during the runtime's turn.
func (e *Executable) capture(operands []Operand) (backend.Recording, error) {
	e.key = e.key[:0]
	for _, o := range operands {
		id := 0
		if o.Var != nil {
			id = o.Var.id
		}
		e.key = binary.AppendUvarint(e.key, uint64(id))
	}
	if recording := e.captures.find(e.key); recording != nil {
		return recording, nil
	}
	bound := make([]backend.Buffer, len(e.plan.Params))
	var homes []*memory
	for i, o := range operands {
		if o.Var == nil {
			continue
		}
		if err := o.Var.current(); err != nil {
			return nil, err
		}
		if m := o.Var.home.mem; m != nil {
			bound[i], homes = m.buffer, append(homes, m)
		}
	}
	for i, b := range e.constants {
		bound[len(operands)+i] = b.arg().Buffer
	}
	start := e.rt.Observer.Now()
	var recording backend.Recording
	if err := e.rt.retrying(func() (err error) {
		recording, err = e.program.Capture(bound)
		return err
	}); err != nil {
		return nil, err
	}
	e.captures.add(e.rt, string(e.key), recording, slices.Clip(homes))
	e.counters.Add(Captures)
	e.rt.Observer.Since(start, event.Capture, e.name, "")
	return recording, nil
}
