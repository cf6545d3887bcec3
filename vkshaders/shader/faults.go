package shader

import (
	"sync/atomic"
	"time"
)

// Result is a VkResult.
type Result int32

// The results that tests have a driver give.
const (
	Success     Result = 0
	OutOfMemory Result = -2
	DeviceLost  Result = -4
	Unknown     Result = -13 // as when a driver cannot compile a valid shader
)

// Driver lets a test watch an open device's commands, and make them fail.
type Driver struct {
	// Fault, if not nil, is asked before each command that can fail, such as
	// "vkAllocateMemory", "vkCreateComputePipelines" or "vkQueueSubmit". Unless it
	// returns Success, that is the command's result. Any goroutine may call it.
	Fault func(command string) Result

	// Executes, if not nil, is given the dispatches of each command buffer that is
	// about to be submitted. If it returns false, that one is dropped, and the
	// submission's fence is signalled all the same.
	Executes func([]Dispatched) bool

	// Now, if not nil, is the clock by which submissions are timed.
	Now func() time.Time

	// GPU has the driver say that its device is an integrated GPU.
	GPU bool

	// Objects counts those that were created and not yet destroyed.
	Objects atomic.Int64
}

// Dispatched is a dispatch as a driver sees it.
type Dispatched struct {
	Pipeline uintptr
	Groups   int
}

// Intercept may change the Config of each device that is opened. It is how
// a test reaches a device that an engine opens.
var Intercept atomic.Pointer[func(*Config)]
