package mpi

import (
	"time"
	"unsafe"
)

// MPI's own waits spin, on a core that this rank or its neighbour needs for
// computing. But MPI moves data only while it is being called, so it must be polled.
const (
	spinTime = 50 * time.Microsecond // about the shortest sleep that the system gives
	maxSleep = 2 * time.Millisecond

	// pollsPerSleep lets a message that travels in fragments move several at a time.
	pollsPerSleep = 8
	// sleepShare is the most that a sleep adds to the wait so far.
	sleepShare = 8
)

// wait returns when a request is complete.
func (c *Comm) wait(request int) {
	start := time.Now()
	for {
		for range pollsPerSleep {
			if call(c.test, c.request(request), uintptr(unsafe.Pointer(&c.number)), c.ignoreStatus); c.number != 0 {
				return
			}
		}
		if waited := time.Since(start); waited > spinTime {
			sleep(min(waited/sleepShare, maxSleep))
		}
	}
}
