// Package shader is what package vkshaders and the Vulkan backend tell each
// other: what a device can do, and how to launch a kernel on it.
package shader

// Traits is what generated code may rely on. The backend has enabled every
// feature that it reports here.
type Traits struct {
	VendorID uint32
	Software bool // the driver runs on the CPU

	MaxStorageRange   int // bytes in one binding
	MaxStorageBuffers int // bindings of one shader
	StorageAlign      int // of a binding's offset
	MaxInvocations    int // in one workgroup, all of them along X
	MaxSharedBytes    int
	MaxGroups         [3]int

	// Subgroups says that compute shaders have the basic and arithmetic
	// subgroup operations, and that these can be trusted. SubgroupSize is the
	// usual size; a driver may run a shader with another.
	Subgroups    bool
	SubgroupSize int

	// PreserveSpecials says that the execution mode SignedZeroInfNanPreserve
	// may be declared for 32-bit floats.
	PreserveSpecials bool

	// Plain selects the simplest kernel wherever there is a choice: for a
	// matrix product, one output per invocation. It is the baseline against
	// which the others are checked and timed.
	Plain bool
}

// Launch is how one kernel runs: dispatches in order, which may pass data to
// each other through scratch memory.
type Launch struct {
	Scratch    int // bytes, with undefined contents
	Dispatches []Dispatch
}

// Dispatch is one run of a compute shader, whose entry point is "main".
//
// Its storage buffers are bindings 0, 1, ... of set 0. If it has Params, a
// uniform buffer that holds them, padded to 16 bytes, is the binding after.
type Dispatch struct {
	// Key identifies the code on one device: dispatches with equal keys share
	// a pipeline, and Code is called for only one of them. The disk cache relies
	// on it too, so the code may depend on nothing but Key and the Traits.
	Key string

	// Code generates the module, in SPIR-V 1.3. It may be called from any goroutine.
	Code func() []uint32

	Bindings []Binding
	Params   []uint32
	Groups   [3]int

	// Work is the rough number of arithmetic operations, by which the backend
	// keeps each submission short of the driver's watchdog.
	Work int64
}

// Scratch is the Operand of a binding in the launch's scratch memory.
const Scratch = -1

// Binding is the exact range of an operand that a storage buffer covers.
// Offset is a multiple of StorageAlign, and Bytes is a multiple of 4 and at
// most MaxStorageRange.
type Binding struct {
	Operand       int
	Offset, Bytes int
	Read, Write   bool
}
