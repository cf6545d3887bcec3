package watch

import (
	"slices"
	"sync"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/tensor"
)

// Func is a function that closes over a model, and is compiled afresh when
// the model's layers change. It is safe for many goroutines.
type Func[In, Out any] struct {
	engine  *engine.Engine
	model   any
	fn      func(*tensor.Scope, In) Out
	options []engine.FuncOption

	mu       sync.Mutex
	layers   *Snapshot // nil until the first use
	compiled *engine.Func[In, Out]
}

// State differs after any change to a model's layers or to its weights.
type State struct {
	layers *Snapshot
	writes int64
}

// NewFunc returns a function of the model that a pointer leads to.
func NewFunc[In, Out any](e *engine.Engine, model any, fn func(*tensor.Scope, In) Out, opts ...engine.FuncOption) *Func[In, Out] {
	return &Func[In, Out]{engine: e, model: model, fn: fn, options: slices.Clip(opts)}
}

// Current returns the function for the model as it now is.
func (f *Func[In, Out]) Current() *engine.Func[In, Out] {
	compiled, _ := f.CurrentState()
	return compiled
}

// CurrentState also returns the model's state, by which a caller can tell that its KV cache is stale.
func (f *Func[In, Out]) CurrentState() (*engine.Func[In, Out], State) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.layers == nil || f.layers.Changed() {
		if f.compiled != nil {
			f.compiled.Reset()
		}
		f.layers = Take(f.model)
		options := f.options
		if !f.layers.Foreign() { // our own layers are pure, and any change to them shows in the snapshot
			options = append(options, engine.TraceOnce())
		}
		f.compiled = engine.Compile(f.engine, f.fn, options...)
	}
	return f.compiled, State{f.layers, f.layers.Writes()}
}
