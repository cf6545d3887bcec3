package hostmem

import (
	"math"
	"unsafe"

	"golang.org/x/sys/windows"
)

var globalMemoryStatusEx = windows.NewLazySystemDLL("kernel32.dll").NewProc("GlobalMemoryStatusEx")

// memoryStatus is MEMORYSTATUSEX.
type memoryStatus struct {
	length, load    uint32
	totalPhysical   uint64
	_               [2]uint64
	availableCommit uint64
	_               [3]uint64
}

func readStatus() (status memoryStatus) {
	status.length = uint32(unsafe.Sizeof(status))
	_, _, _ = globalMemoryStatusEx.Call(uintptr(unsafe.Pointer(&status))) // a failure leaves zeros
	return status
}

func physical() int64 { return int64(readStatus().totalPhysical) }

// occupiable is unlimited, since Windows promises memory when it commits it.
func occupiable(int64) int64 { return unlimited }

// mappable tries to commit what is wanted, with more to spare if it can, and
// returns how much it could. Only trying tells whether the paging file will grow,
// and what a job object allows. No page is touched. If it cannot, it returns what is
// left as the paging file stands.
func mappable(wanted int64) int64 {
	for _, bytes := range []int64{wanted + maxMargin, wanted} {
		if bytes > math.MaxInt {
			continue
		}
		if at, err := windows.VirtualAlloc(0, uintptr(bytes), windows.MEM_RESERVE|windows.MEM_COMMIT, windows.PAGE_READWRITE); err == nil {
			_ = windows.VirtualFree(at, 0, windows.MEM_RELEASE) // it was just allocated
			return bytes
		}
	}
	return min(int64(readStatus().availableCommit), wanted-1)
}
