//go:build !linux

package cpu

// machineMemory returns the bytes of memory and of swap, or zeros if unknown.
func machineMemory() (memory, swap int64) { return 0, 0 }
