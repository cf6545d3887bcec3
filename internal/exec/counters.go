package exec

import "sync/atomic"

// Counters is where a function's work is counted. Each count also goes to Parent.
type Counters struct {
	Parent   *Counters
	Function string // its name, for events
	counts   [numCounts]atomic.Int64
}

// Count names one of the Counters.
type Count int

// The counts, as engine.Stats describes them.
const (
	Calls Count = iota
	EagerCalls
	EagerFallbacks
	Compiles
	Captures
	Replays
	Evictions
	CompiledRecomputes
	EagerRecomputes
	numCounts
)

// Add counts one. The counters may be nil.
func (c *Counters) Add(which Count) {
	for ; c != nil; c = c.Parent {
		c.counts[which].Add(1)
	}
}

// Name returns the function's name. The counters may be nil.
func (c *Counters) Name() string {
	if c == nil {
		return ""
	}
	return c.Function
}

// Get returns a count.
func (c *Counters) Get(which Count) int64 { return c.counts[which].Load() }
