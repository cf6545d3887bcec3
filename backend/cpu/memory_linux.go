package cpu

import "syscall"

// machineMemory returns the bytes of memory and of swap, or zeros if unknown.
func machineMemory() (memory, swap int64) {
	var info syscall.Sysinfo_t
	if syscall.Sysinfo(&info) != nil {
		return 0, 0
	}
	return int64(info.Totalram) * int64(info.Unit), int64(info.Totalswap) * int64(info.Unit)
}
