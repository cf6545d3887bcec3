package models

import (
	"slices"
	"sync"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/models/internal/watch"
	"github.com/reprise/reprise/tensor"
)

// modelFunc is a function that closes over a model, and is compiled afresh when
// the model's layers change. It is safe for many goroutines.
type modelFunc[In, Out any] struct {
	engine  *engine.Engine
	model   quantizable
	fn      func(*tensor.Scope, In) Out
	options []engine.FuncOption

	mu       sync.Mutex
	layers   *watch.Snapshot // nil until the first use
	compiled *engine.Func[In, Out]
}

// modelState differs after any change to a model's layers or to its weights.
type modelState struct {
	layers *watch.Snapshot
	writes int64
}

func newModelFunc[In, Out any](e *engine.Engine, model quantizable, fn func(*tensor.Scope, In) Out, opts ...engine.FuncOption) *modelFunc[In, Out] {
	return &modelFunc[In, Out]{engine: e, model: model, fn: fn, options: slices.Clip(opts)}
}

// current returns the function for the model as it now is.
func (f *modelFunc[In, Out]) current() *engine.Func[In, Out] {
	compiled, _ := f.currentState()
	return compiled
}

// currentState also returns the model's state, by which a caller can tell that its KV cache is stale.
func (f *modelFunc[In, Out]) currentState() (*engine.Func[In, Out], modelState) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.layers == nil || f.layers.Changed() {
		if f.compiled != nil {
			f.compiled.Reset()
		}
		f.layers = watch.Take(f.model)
		options := f.options
		if !f.layers.Foreign() { // our own layers are pure, and any change to them shows in the snapshot
			options = append(options, engine.TraceOnce())
		}
		f.compiled = engine.Compile(f.engine, f.trace, options...)
	}
	return f.compiled, modelState{f.layers, f.layers.Writes()}
}

// trace is the function. It refuses a model that is too large before any weight goes to the device.
func (f *modelFunc[In, Out]) trace(s *tensor.Scope, in In) Out {
	if err := checkFit(f.model, 0, f.engine.Device()); err != nil {
		failf("CheckFit", "%w", err)
	}
	return f.fn(s, in)
}
