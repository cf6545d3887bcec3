package engine

import "github.com/reprise/reprise/backend"

// WrapDevice changes the device of an engine that has not been used.
func WrapDevice(e *Engine, wrap func(backend.Device) backend.Device) { e.rt.Device = wrap(e.rt.Device) }
