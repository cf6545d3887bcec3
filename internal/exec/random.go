package exec

import (
	"sync/atomic"

	"github.com/reprise/reprise/graph/ir"
)

// drawBits is how many bits of a stream's number count the draws of one call.
const drawBits = 24

// MaxDraws is how many draws one call can make before it repeats the next call's.
const MaxDraws = 1 << drawBits

// rankStride is the golden ratio in 64 bits, so that no rank's key is a nearby seed's.
const rankStride = 0x9e3779b97f4a7c15

// Random is an engine's random state.
type Random struct {
	Seed  atomic.Uint64
	Calls atomic.Int64 // so far, that drew numbers

	// Rank gives each process of a job other numbers, from the same state.
	Rank int
}

// Take starts a call, and returns its number and the values of its stream's key and base.
func (r *Random) Take() (call int64, key, base *Blob) {
	call = r.Calls.Add(1) - 1
	data := ir.NewBytes(16)
	ir.Int64.Put(data, 0, ir.Scalar(r.Seed.Load()+uint64(r.Rank)*rankStride))
	ir.Int64.Put(data, 1, ir.Scalar(call<<drawBits))
	return call, HostBlob(data[:8]), HostBlob(data[8:])
}

// Undo gives back the number of a call that failed, unless another has begun.
func (r *Random) Undo(call int64) { r.Calls.CompareAndSwap(call+1, call) }
