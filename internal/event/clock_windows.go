package event

import (
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

var (
	kernel32       = windows.NewLazySystemDLL("kernel32.dll")
	queryCounter   = kernel32.NewProc("QueryPerformanceCounter")
	ticksPerSecond = query(kernel32.NewProc("QueryPerformanceFrequency"))

	epoch, epochTicks = time.Now(), query(queryCounter)
)

// Now is time.Now, by a clock that is fine enough to time one kernel. On Windows
// Go's own moves only at the timer's interrupts, which are 0.5 to 16 ms apart.
func Now() time.Time {
	ticks := query(queryCounter) - epochTicks
	return epoch.Add(time.Duration(ticks/ticksPerSecond*1e9 + ticks%ticksPerSecond*1e9/ticksPerSecond))
}

func query(proc *windows.LazyProc) (value int64) {
	// Unlike proc.Call, this allocates nothing. Neither function can fail.
	_, _, _ = syscall.SyscallN(proc.Addr(), uintptr(unsafe.Pointer(&value)))
	return value
}
