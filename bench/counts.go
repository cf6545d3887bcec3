package main

import (
	"runtime"

	"github.com/reprise/reprise/engine"
)

// counts is what one call costs, in terms that do not depend on the machine.
type counts struct {
	Dispatches  int64 `json:"dispatches"`
	Barriers    int64 `json:"barriers"`
	Submissions int64 `json:"submissions"`
	Uploaded    int64 `json:"uploaded_bytes"`
	Downloaded  int64 `json:"downloaded_bytes"`
	Allocations int64 `json:"go_allocations"`

	// PerLayer shares out all the dispatches, the embedding's and the output's too.
	PerLayer float64 `json:"dispatches_per_layer,omitempty"`

	// Arena holds the temporaries, which in training are chiefly the activations.
	// Eager mode keeps no plan, so it has no LargestLive.
	Arena       int64 `json:"arena_bytes"`
	LargestLive int64 `json:"largest_live_bytes,omitempty"`
	Peak        int64 `json:"peak_bytes"` // of all device memory
}

// meters is a reading of the running totals.
type meters struct {
	engine.Work
	engine.Memory
	allocations int64
}

func readMeters(eng *engine.Engine) meters {
	var heap runtime.MemStats
	runtime.ReadMemStats(&heap)
	return meters{eng.Work(), eng.Memory(), int64(heap.Mallocs)}
}

// countsOf returns the cost of each of the calls between two readings.
func countsOf(before, after meters, calls int, j job) counts {
	each := func(before, after int64) int64 { return (after - before + int64(calls/2)) / int64(calls) }
	c := counts{
		Dispatches:  each(before.Dispatches, after.Dispatches),
		Barriers:    each(before.Barriers, after.Barriers),
		Submissions: each(before.Submissions, after.Submissions),
		Uploaded:    each(before.Uploaded, after.Uploaded),
		Downloaded:  each(before.Downloaded, after.Downloaded),
		Allocations: each(before.allocations, after.allocations),
		Peak:        after.Peak,
	}
	if j.layers > 0 {
		c.PerLayer = float64(c.Dispatches) / float64(j.layers)
	}
	plans := j.plans()
	if len(plans) == 0 {
		c.Arena = after.Arena
	}
	for _, p := range plans {
		c.Arena, c.LargestLive = max(c.Arena, p.Arena), max(c.LargestLive, p.LargestLive)
	}
	return c
}
