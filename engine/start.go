package engine

import (
	"context"

	"github.com/reprise/reprise/internal/exec/ranks"
	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/internal/tree"
)

// Pending is a call that has been started.
type Pending[Out any] struct {
	done     chan struct{}
	out      Out
	err      error
	panicked any
}

// Start is as Call, but returns once the input is on the device, which it need
// not wait for: so the next batch goes up while this one runs. An engine's
// started calls run in the order that they were started. Other calls, and a
// variable's Load and Store, do not wait for them.
func (f *Func[In, Out]) Start(ctx context.Context, in In) *Pending[Out] {
	p := &Pending[Out]{done: make(chan struct{})}
	e := f.f.engine
	var uploads []*trace.Tensor
	finish := func() {
		for _, t := range uploads {
			t.Release()
		}
		close(p.done)
	}
	var before <-chan struct{}
	uploads, failure := f.upload(&in)
	job := ranks.Current()
	if p.err = failure; failure == nil || job != nil { // the other ranks must hear of a failure in its turn
		before, p.err = e.enqueue(p.done)
	}
	if p.err != nil {
		finish()
		return p
	}
	go func() {
		defer finish()
		defer func() { p.panicked = recover() }()
		if before != nil {
			<-before
		}
		if failure != nil {
			p.err = inJob(ctx, job, f.fn, func(context.Context) error { return failure })
			return
		}
		p.out, p.err = f.Call(ctx, in)
	}()
	return p
}

// upload gives *in copies of its tensors that are on the device, and returns them.
func (f *Func[In, Out]) upload(in *In) ([]*trace.Tensor, error) {
	if err := trace.OutsideTrace("Start", "Apply"); err != nil {
		return nil, err
	}
	r, err := f.begin(in)
	defer r.end()
	if err != nil {
		return nil, err
	}
	var uploads []*trace.Tensor
	for _, t := range r.signature.Tensors {
		up, err := t.Uploaded(f.f.engine.rt)
		if err != nil {
			return uploads, trace.Blame("Start", err)
		}
		uploads = append(uploads, up)
	}
	return uploads, tree.Replace(tree.Mapper{Tensor: inTurn(uploads)}, in)
}

// enqueue makes a call the last started, and returns what it must wait for.
func (e *Engine) enqueue(done <-chan struct{}) (before <-chan struct{}, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return nil, ErrClosed
	}
	before, e.started = e.started, done
	return before, nil
}

// Wait returns what Call would have, or panics as it would have.
func (p *Pending[Out]) Wait() (Out, error) {
	<-p.done
	if p.panicked != nil {
		panic(p.panicked)
	}
	return p.out, p.err
}
