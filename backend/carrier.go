package backend

import "github.com/reprise/reprise/graph/plan"

// Carrier is a device whose compiled kernels can travel in an exported file.
//
// An entry is opaque. Its key covers the device, its driver and the entry's own
// layout, so other devices never look it up. It does not cover the executable:
// the caller compares the generators of the two programs.
type Carrier interface {
	// Collect loads a plan, and adds to entries all that would spare another
	// process from generating or tuning any of its kernels.
	Collect(p *plan.Plan, entries map[string][]byte) error

	// Seed makes the device look among entries before it looks in the disk
	// cache, even if it has none. It does not change them, nor copy them to disk.
	Seed(entries map[string][]byte)
}
