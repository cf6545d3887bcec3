package engine

import (
	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/internal/exec"
)

// Stats counts what a compiled function has done, or all of an engine's together.
type Stats struct {
	Calls          int64 // by Call and Start, and by Apply in an eager scope
	EagerCalls     int64 // those that ran eagerly, for whatever reason
	EagerFallbacks int64 // those that did because a compile limit was spent

	Compiles  int64 // signatures compiled; their gradients are not counted apart
	Captures  int64 // recordings of a plan, for one set of variables
	Replays   int64 // runs of a recording, the first included
	Evictions int64 // plans dropped to keep to MaxPlans or MaxPlanBytes, or for lack of memory

	// These count the applications, in an eager scope, that a checkpoint has
	// recomputed, by the mode that they first ran in.
	CompiledRecomputes, EagerRecomputes int64
}

func statsOf(c *exec.Counters) Stats {
	return Stats{
		Calls: c.Get(exec.Calls), EagerCalls: c.Get(exec.EagerCalls), EagerFallbacks: c.Get(exec.EagerFallbacks),
		Compiles: c.Get(exec.Compiles), Captures: c.Get(exec.Captures), Replays: c.Get(exec.Replays), Evictions: c.Get(exec.Evictions),
		CompiledRecomputes: c.Get(exec.CompiledRecomputes), EagerRecomputes: c.Get(exec.EagerRecomputes),
	}
}

// Stats returns the counts of all the engine's functions together.
func (e *Engine) Stats() Stats { return statsOf(&e.counters) }

// PlanInfo describes a plan that a function holds.
type PlanInfo struct {
	Signature string
	Cause     string // why it was compiled: how it differs from the nearest earlier signature
	Bytes     int64  // what counts against MaxPlanBytes

	// The rest are 0 if the plan has only been applied, and never called.
	Kernels     int
	Arena       int64 // bytes of temporaries, as they are placed
	LargestLive int64 // the most of them that is needed at one time
}

// Memory is an amount of device memory, in bytes.
type Memory struct {
	Live  int64 // variables, results and the arena
	Peak  int64 // the most that Live has been
	Arena int64 // temporaries, which all plans share
}

// Memory returns what is in use on the device. It is zero after Close.
func (e *Engine) Memory() Memory {
	s := e.deviceStats()
	return Memory{Live: s.Live, Peak: s.Peak, Arena: s.Arena}
}

// Work counts what a device has done.
type Work struct {
	Dispatches  int64 // kernels launched
	Barriers    int64 // between them
	Submissions int64 // to the device's queue

	Uploaded, Downloaded int64 // bytes

	Shaders   int64 // kernels compiled
	Pipelines int64 // those now held

	// These are for Vulkan alone. Each kernel and tuning is looked for in the disk
	// cache, if there is one (see [CacheDir]), and is made unless it is found.
	CacheHits, CacheMisses int64
	ShadersGenerated       int64

	// Tuned counts the kernels whose forms were timed (see [Tune]), and Rejected
	// the forms that gave wrong results or that the driver would not compile.
	// Tuning's own runs, transfers and memory are counted nowhere.
	Tuned, Rejected int64
}

// Work returns what the device has done since Open. It is zero after Close.
func (e *Engine) Work() Work {
	s := e.deviceStats()
	return Work{
		Dispatches: s.Dispatches, Barriers: s.Barriers, Submissions: s.Submissions,
		Uploaded: s.Uploaded, Downloaded: s.Downloaded, Shaders: s.Shaders, Pipelines: s.Pipelines,
		CacheHits: s.CacheHits, CacheMisses: s.CacheMisses, ShadersGenerated: s.ShadersGenerated,
		Tuned: s.Tuned, Rejected: s.Rejected,
	}
}

func (e *Engine) deviceStats() (s backend.Stats) {
	e.rt.IfOpen(func() { s = e.rt.Device.Stats() })
	return s
}
