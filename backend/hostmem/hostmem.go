// Package hostmem allocates large blocks of the host's memory, or fails.
//
// Go's runtime ends the process when the system refuses it memory, and the
// system ends one that uses more than it may. So what cannot succeed must not be
// tried. There are two kinds of limit:
//
//   - on the memory that a process occupies: the machine's, or a cgroup's;
//   - on the memory that it maps, used or not: RLIMIT_DATA, RLIMIT_AS, a 32-bit
//     address space, and the commit limit of Windows or of a strict Linux.
package hostmem

import (
	"fmt"
	"math"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/reprise/reprise/backend"
)

const (
	// unlimited stands for a limit that is not set, or not known.
	unlimited = math.MaxInt64 / 4
	// trivial is the size up to which a block is like any other Go value.
	trivial = 4 << 10
	// maxMargin is the most that is left free for the rest of the program. The
	// runtime reserves addresses 64 MiB at a time.
	maxMargin = 128 << 20
)

var (
	mu     sync.Mutex   // held from a check until its block counts as used
	credit int64        // what may be allocated before the system is asked again
	mapped atomic.Int64 // by Map, which the runtime knows nothing of
)

// Total returns the bytes of physical memory that the process may use, or 0 if
// that is unknown.
func Total() int64 { return total() }

var total = sync.OnceValue(physical)

// Capacity returns the most that the process could hold in all, with swap, if it freed
// what it holds now. Above the bytes that are wanted, it may say less.
func Capacity(wanted int64) int64 {
	all, released, _ := runtimeMemory()
	held := all - released + mapped.Load()
	return max(min(mappable(wanted+margin())+held+released, occupiable(held)+held)-margin(), 0)
}

// Make is make([]T, n), but gives backend.ErrOutOfMemory if that does not fit.
func Make[T any](n int) ([]T, error) {
	bytes := int64(min(uint64(n), unlimited/16)) * int64(unsafe.Sizeof(*new(T)))
	if bytes > trivial {
		mu.Lock()
		defer mu.Unlock()
		if err := reserve(bytes, true); err != nil {
			return nil, err
		}
	}
	return make([]T, n), nil
}

// Bytes is Make for elements of any type: the result is aligned to 8 bytes.
func Bytes(n int) ([]byte, error) {
	words, err := Make[uint64](n/8 + min(n%8, 1))
	if err != nil {
		return nil, err
	}
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(words))), 8*len(words))[:n], nil
}

// Check says whether so many bytes of Go memory, which the caller is about to
// allocate, fit.
func Check(bytes int64) error {
	switch {
	case bytes < 0: // it has overflowed
		return noRoom(bytes)
	case bytes <= trivial:
		return nil
	}
	mu.Lock()
	defer mu.Unlock()
	return reserve(bytes, true)
}

// reserve makes sure of room for a block in Go's heap, or else outside it.
func reserve(bytes int64, inHeap bool) error {
	if bytes <= credit {
		credit -= bytes
		return nil
	}
	room := roomFor(bytes, inHeap)
	if bytes > room {
		debug.FreeOSMemory()
		room = roomFor(bytes, inHeap)
	}
	if bytes > room {
		credit = 0
		return noRoom(bytes)
	}
	credit = min(room-bytes, margin()/2)
	return nil
}

func noRoom(bytes int64) error {
	return fmt.Errorf("%d more bytes do not fit in the host's memory, or within this process's limit on it; "+
		"use a smaller batch or model, or raise the limit: %w", bytes, backend.ErrOutOfMemory)
}

func margin() int64 {
	if Total() == 0 {
		return maxMargin
	}
	return min(Total()/8, maxMargin)
}

// roomFor returns the size of the largest block that can be had. Above the
// bytes that are wanted, it may say less.
func roomFor(bytes int64, inHeap bool) int64 {
	all, released, free := runtimeMemory()
	fresh := mappable(bytes+margin()) - margin()
	if inHeap && keepsMappings {
		// The runtime fills its idle pages before it maps more. It does not say how
		// they are scattered, so only half of them are counted on.
		fresh = max(fresh, (released+free)/2-margin()/8)
	}
	return min(fresh, occupiable(all-released+mapped.Load())-margin(), math.MaxInt/2)
}

// runtimeMemory returns what Go's runtime has mapped, and the parts of it that are given back or idle.
func runtimeMemory() (all, released, free int64) {
	samples := []metrics.Sample{
		{Name: "/memory/classes/total:bytes"},
		{Name: "/memory/classes/heap/released:bytes"},
		{Name: "/memory/classes/heap/free:bytes"},
	}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64()), int64(samples[1].Value.Uint64()), int64(samples[2].Value.Uint64())
}
