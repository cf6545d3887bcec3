// Package backend is the contract between the engine and a device.
//
// Programs have no need of it: [engine.Open] picks and opens a device. Nothing
// here or beneath it is promised to stay as it is.
//
// [engine.Open]: https://pkg.go.dev/github.com/reprise/reprise/engine#Open
package backend

import (
	"github.com/reprise/reprise/graph/plan"
)

// Device holds buffers and runs plans.
//
// The engine runs one plan at a time, and does not read, copy or free a buffer
// that a run is writing. Otherwise every method may be called from any
// goroutine, also during a run; Close alone is called with nothing in flight.
type Device interface {
	// Info names the device.
	Info() Info

	// Target returns the limits within which plans for the device are built.
	Target() plan.Target

	// Alloc returns a buffer of at least one byte, with undefined contents.
	Alloc(bytes int) (Buffer, error)

	// Load compiles a plan's kernels. Programs share the code of the kernels
	// that they have in common, and code that none uses is kept only up to a
	// bound.
	Load(p *plan.Plan) (Program, error)

	// Trim gives back the arena, which otherwise stays at the size of the
	// largest plan that has run, and any other idle memory. It waits for a run
	// in progress. Programs and recordings remain valid.
	Trim()

	// Stats returns the device's counters.
	Stats() Stats

	// Close frees everything, buffers and programs included. Nothing that came
	// from the device is used afterwards.
	Close() error
}
