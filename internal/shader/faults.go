package shader

import "sync/atomic"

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

	// Objects counts those that were created and not yet destroyed.
	Objects atomic.Int64
}

// Intercept may change the Config of each device that is opened. It is how
// a test reaches a device that an engine opens.
var Intercept atomic.Pointer[func(*Config)]
