// Package backend is the contract between the engine and a device.
//
// Programs have no need of it: [engine.Open] picks and opens a device. Its
// interfaces speak in types internal to this module, so they cannot be
// implemented or driven from outside.
//
// [engine.Open]: https://pkg.go.dev/github.com/reprise/reprise/engine#Open
package backend

import (
	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/internal/plan"
)

// Device holds buffers and runs plans.
//
// The engine runs one plan at a time, and does not read, copy or free a buffer
// that a run is writing. Otherwise every method may be called from any
// goroutine, also during a run; Close alone is called with nothing in flight.
type Device interface {
	// Info names the device.
	Info() device.Info

	// Target returns the limits within which plans for the device are built.
	Target() plan.Target

	// Alloc returns a buffer of at least one byte, with undefined contents.
	Alloc(bytes int) (device.Buffer, error)

	// Load compiles a plan's kernels. Programs share the code of the kernels
	// that they have in common, and code that none uses is kept only up to a
	// bound.
	Load(p *plan.Plan) (device.Program, error)

	// Trim gives back the arena, which otherwise stays at the size of the
	// largest plan that has run, and any other idle memory. It waits for a run
	// in progress. Programs and recordings remain valid.
	Trim()

	// Stats returns the device's counters.
	Stats() device.Stats

	// Close frees everything, buffers and programs included. Nothing that came
	// from the device is used afterwards.
	Close() error
}
