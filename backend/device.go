package backend

import (
	"context"
	"errors"

	"github.com/reprise/reprise/graph/plan"
)

// The failures that a caller can tell apart. A backend wraps them.
var (
	ErrOutOfMemory = errors.New("out of device memory")
	ErrLost        = errors.New("the device was lost")
)

// RefusedError is from a Load of a plan with kernels that the device's Target
// offers, but that its driver refuses or gets wrong.
type RefusedError struct {
	// Without is the Target less all such kernels of that plan. The graph can be
	// planned again for it.
	Without plan.Target
}

func (*RefusedError) Error() string { return "the driver fails at a kernel of the plan" }

// Unwrap returns [errors.ErrUnsupported].
func (*RefusedError) Unwrap() error { return errors.ErrUnsupported }

// ErrInterrupted is wrapped, with its cause, by a run that fails after it has
// begun. A run that is out of memory without it has written nothing.
var ErrInterrupted = errors.New("a run was interrupted")

// Kind is a class of hardware. A lower Kind is preferred.
type Kind uint8

// The kinds.
const (
	Discrete Kind = iota
	Integrated
	Virtual
	CPU      // the CPU backend
	Software // a Vulkan driver that runs on the CPU
)

func (k Kind) String() string {
	return [...]string{"discrete GPU", "integrated GPU", "virtual GPU", "CPU", "software driver"}[k]
}

// Info names a device.
type Info struct {
	Spec   string // what selects it: "cpu", or "vulkan:" and its index
	Name   string
	Kind   Kind
	Driver string // name and version; empty for the CPU
	Memory int64  // in bytes; 0 if unknown
}

// Buffer is memory on a device. Each method returns when its work is done.
type Buffer interface {
	// Write copies data to the start of the buffer. It does not wait for a run
	// in progress, where the device can avoid that.
	Write(data []byte) error

	// WriteAt is as Write, at an offset that is a multiple of 64 KiB.
	WriteAt(data []byte, offset int64) (int, error)

	// Read fills data from the start of the buffer.
	Read(data []byte) error

	// CopyFrom copies another buffer of the same device and size.
	CopyFrom(src Buffer) error

	// Free gives the memory back. A recording that was bound to the buffer may
	// afterwards only be released.
	Free()
}

// Arg is a parameter or a result of one run: on the device if Buffer is set,
// and otherwise in Host, which is aligned for its elements. Both are empty
// where the size is 0.
type Arg struct {
	Buffer Buffer
	Host   []byte
}

// Program is a plan with its kernels compiled.
type Program interface {
	// Run records the plan anew, runs it and waits. It has an Arg for each of
	// the plan's Params and Results. A written parameter is a Buffer.
	//
	// If ctx ends before the plan's FirstWrite begins, Run stops as soon as it
	// can and returns ctx.Err(), with the parameters as they were and nothing
	// left running. From that step on, it ignores ctx.
	Run(ctx context.Context, params, results []Arg) error

	// Capture records the plan once, for replay. It has an entry for each of
	// the plan's Params: the buffer that it will always be, or nil for one that
	// each replay supplies. Every written parameter is bound here.
	Capture(bound []Buffer) (Recording, error)

	// Release frees the program, after its recordings.
	Release()
}

// Recording is a program bound to buffers.
type Recording interface {
	// Replay is as Program.Run, but ignores the params that were bound. It
	// allocates nothing, and the host's work does not grow with the number of
	// steps. If the arena has moved, it first records again.
	Replay(ctx context.Context, params, results []Arg) error

	// Release frees the recording.
	Release()
}

// Stats counts what a device has done since it was opened.
type Stats struct {
	Live, Peak int64 // bytes in buffers and the arena: now, and at most
	Arena      int64 // the part of Live that is the arena

	Dispatches  int64 // kernel launches run; a step may be several
	Barriers    int64 // between them
	Submissions int64 // to a queue; on the CPU, runs
	Uploaded    int64 // bytes from the host
	Downloaded  int64 // bytes to the host

	Shaders   int64 // distinct kernels compiled
	Pipelines int64 // compiled kernels now held

	ShadersGenerated       int64 // SPIR-V modules generated
	CacheHits, CacheMisses int64 // kernels and tunings looked for in the disk cache
	Tuned                  int64 // kernels whose configs were timed
	Rejected               int64 // configs that were wrong, and pipelines that the driver refused
}
