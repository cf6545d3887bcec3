package models

import (
	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/models/internal/watch"
	"github.com/reprise/reprise/tensor"
)

// modelFunc is a [watch.Func] that refuses a model that is too large before any weight goes to the device.
type modelFunc[In, Out any] struct{ *watch.Func[In, Out] }

func newModelFunc[In, Out any](e *engine.Engine, model quantizable, fn func(*tensor.Scope, In) Out, opts ...engine.FuncOption) *modelFunc[In, Out] {
	return &modelFunc[In, Out]{watch.NewFunc(e, model, func(s *tensor.Scope, in In) Out {
		if err := checkFit(model, 0, e.Device()); err != nil {
			failf("CheckFit", "%w", err)
		}
		return fn(s, in)
	}, opts...)}
}

// current returns the function for the model as it now is.
func (f *modelFunc[In, Out]) current() *engine.Func[In, Out] { return f.Current() }
