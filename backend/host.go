package backend

import "github.com/reprise/reprise/graph/plan"

// Pausing is a Program that can run a plan with Pauses.
//
// Such a run ignores its context from the Commit on, and not from the FirstWrite.
// If the host fails, so does the run, with nothing left running.
type Pausing interface {
	// SetHost says who does the pauses. It is called before the first run.
	SetHost(Host)
}

// Host does the work of a plan's Pauses.
type Host interface {
	// Pause does the pause of an index, while the device is idle.
	Pause(i int, memory Memory) error
}

// Memory is that of a run, during a pause. The data is as long as the place.
type Memory interface {
	Read(at plan.Place, data []byte) error
	Write(at plan.Place, data []byte) error
}
