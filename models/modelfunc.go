package models

import (
	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/models/internal/watch"
	"github.com/reprise/reprise/tensor"
)

// newModelFunc returns a [watch.Func] that refuses a model that is too large before any weight goes to the device.
func newModelFunc[In, Out any](e *engine.Engine, model quantizable, fn func(*tensor.Scope, In) Out, opts ...engine.FuncOption) *watch.Func[In, Out] {
	return watch.NewFunc(e, model, func(s *tensor.Scope, in In) Out {
		if err := checkFit(model, 0, e.Device()); err != nil {
			failf("CheckFit", "%w", err)
		}
		return fn(s, in)
	}, opts...)
}
