// Package shader is what package vkshaders and the Vulkan backend tell each
// other: what a device can do, and how to launch a kernel on it.
package shader

// Traits is what generated code may rely on. The backend has enabled every
// feature that it reports here.
type Traits struct {
	VendorID   uint32
	DriverID   uint32 // a VkDriverId, or 0
	Software   bool   // the driver runs on the CPU
	Integrated bool   // the GPU shares the host's memory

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

	// Float16 says that shaders may declare 16-bit floats, and that the device's own
	// conversions of them are IEEE 754's: to the nearest, with subnormals, infinities and NaN.
	// Float16Modes says that a shader has to ask for that, by its execution modes.
	Float16, Float16Modes bool

	// HalfDot says that shaders have the dot product of two pairs of Float16, added to a
	// Float32. It implies Float16.
	HalfDot bool

	// MinSubgroup and MaxSubgroup bound Dispatch.Subgroup. They are 0 if the
	// device cannot run a shader in full subgroups of a chosen size.
	MinSubgroup, MaxSubgroup int

	// Matrices has the shapes in which a subgroup multiplies cooperative matrices
	// of Float16, with Float32 sums. If there are any, shaders may use the Vulkan
	// memory model, subgroup shuffles, and Float16 in arithmetic, storage buffers and shared memory.
	Matrices []MatrixShape

	// IntegerMatrices is the same for signed bytes, with Int32 sums. Each has the M and N of one of Matrices.
	IntegerMatrices []MatrixShape

	// IntegerDot says that shaders have the dot product of four packed signed
	// bytes, and FastIntegerDot that the hardware has an instruction for it.
	IntegerDot, FastIntegerDot bool

	// Int64 says that shaders may declare 64-bit integers.
	Int64 bool

	// Plain selects the simplest kernel wherever there is a choice: for a
	// matmul, one output per invocation. It is the baseline against
	// which the others are checked and timed.
	Plain bool

	// Force, which is for tests, makes the default of each kernel its first config
	// whose name starts with it. A matmul then has all its configs, however small it is.
	Force KernelConfig
}

// MatrixShape is the product of an M×K matrix and a K×N one.
type MatrixShape struct{ M, N, K int }

// KernelConfig names one config of a kernel, such as a GEMM's tiling. The empty one
// is the device's default.
type KernelConfig string

// PlainConfig is how Traits.Plain runs a kernel, on a device without it.
const PlainConfig KernelConfig = "plain"

// Launch is how one kernel runs: dispatches in order, which may pass data to
// each other through scratch memory.
type Launch struct {
	Config     KernelConfig // the one that was taken, if there are several
	Scratch    int          // bytes, with undefined contents
	Dispatches []Dispatch

	Float16 bool // it may rely on Traits.Float16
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

	Family Family

	// Code generates the module, in SPIR-V 1.3. It may be called from any goroutine.
	Code func() []uint32

	// Body is the same code, in a form that another shader can hold. If it is nil,
	// the dispatch is neither joined with others nor cut.
	Body *Body

	Bindings []Binding
	Params   []uint32
	Groups   [3]int

	// Subgroup, if not 0, is the size of subgroup that the code needs. Its
	// workgroup is a multiple of that, and every subgroup must be full.
	Subgroup int

	// Work estimates the dispatch's time, as a number of arithmetic operations. On
	// a GPU it includes what moving memory costs, and waiting for it where there
	// are too few invocations to hide that. The backend finds how much Work each
	// shader does in a given time, and so keeps submissions short of the watchdog.
	Work int64

	// MayDoLess says that the data may spare the dispatch most of its Work, as a KV
	// cache that is nearly empty does. A quick run then proves nothing.
	MayDoLess bool

	// Latency, if not 0, is how many trips to memory one invocation may make in
	// turn, where that depends on the data and so cannot be learnt by timing.
	Latency int

	Cut Cut // zero unless the workgroups can be run some at a time
}

// Cut describes a dispatch whose push constants are the first workgroup to run,
// how many, and how many there are in all. A run of n has the Groups that Grid gives for n.
type Cut struct {
	Groups int // in all
	Least  int // below which a run takes no less time
}

// PushedWords is the number of push constants of a dispatch that has a Cut.
const PushedWords = 3

// Grid arranges at least n workgroups, and few more, within a device's limits.
func Grid(n int, limits [3]int) [3]int {
	ceilDiv := func(a, b int) int { return (a + b - 1) / b }
	z := ceilDiv(ceilDiv(n, limits[0]), limits[1])
	y := ceilDiv(ceilDiv(n, z), limits[0])
	return [3]int{ceilDiv(n, y*z), y, z}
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
