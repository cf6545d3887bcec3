package cpu

import (
	"syscall"
	"unsafe"
)

// machineMemory returns the bytes of memory and of swap, or zeros if unknown.
func machineMemory() (memory, swap int64) {
	var info syscall.Sysinfo_t
	if syscall.Sysinfo(&info) != nil {
		return 0, 0
	}
	return int64(info.Totalram) * int64(info.Unit), int64(info.Totalswap) * int64(info.Unit)
}

// preferHugePages asks for the whole huge pages within a block to be backed as
// such. Kernels that stride through memory then miss the TLB far less often.
func preferHugePages(block []byte) {
	const huge = 2 << 20
	skip := int(-uintptr(unsafe.Pointer(unsafe.SliceData(block))) % huge)
	if whole := (len(block) - skip) / huge * huge; whole > 0 {
		_ = syscall.Madvise(block[skip:skip+whole], syscall.MADV_HUGEPAGE) // it is only advice
	}
}
