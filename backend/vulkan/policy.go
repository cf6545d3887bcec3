package vulkan

import (
	"math"

	"github.com/reprise/reprise/backend"
)

// Policy is what the backend assumes of a kind of device, since no driver reports it.
type Policy struct {
	// FirstPace is the Dispatch.Work that fills a submission until a shader has been
	// timed. The weakest device of the kind does it in about twice partTime.
	FirstPace int64

	Watchdog bool // a long submission loses the device, so paces follow measured times
	Check    bool // each family of shaders is checked before its first use
	OwnVRAM  bool // kernels are slow in the host's memory, and so is the host in theirs
}

// PolicyFor returns the policy for a kind of device.
func PolicyFor(kind backend.Kind) Policy {
	switch kind {
	case backend.Software:
		return Policy{FirstPace: math.MaxInt64}
	case backend.Discrete:
		return Policy{FirstPace: 1 << 33, Watchdog: true, Check: true, OwnVRAM: true}
	}
	return Policy{FirstPace: 1 << 30, Watchdog: true, Check: true}
}
