package pool

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// currentCore returns the number of the core that runs the calling thread, from 1, or else unknown.
func currentCore() int32 {
	var core int32
	if _, _, errno := unix.RawSyscall(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&core)), 0, 0); errno != 0 {
		return unknown
	}
	return core + 1
}

// leaveCore moves the calling thread to another of the cores that it may use, if there
// is one. It is free to use all of them again afterwards.
func leaveCore(core int32) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var allowed unix.CPUSet
	if unix.SchedGetaffinity(0, &allowed) != nil {
		return
	}
	others := allowed
	others.Clear(int(core - 1))
	if unix.SchedSetaffinity(0, &others) == nil {
		_ = unix.SchedSetaffinity(0, &allowed) // it includes the set that was just accepted
	}
}
