//go:build darwin || freebsd

package hostmem

import (
	"runtime"

	"golang.org/x/sys/unix"
)

func physical() int64 {
	name := "hw.memsize"
	if runtime.GOOS == "freebsd" {
		name = "hw.physmem"
	}
	bytes, _ := unix.SysctlUint64(name) // 0 if it fails
	return int64(bytes)
}

// occupiable allows as much swap as there is memory. macOS has no fixed amount:
// it adds swap files until it runs out, and then ends the largest process.
func occupiable(allocated int64) int64 {
	if Total() == 0 {
		return unlimited
	}
	return 2*Total() - allocated
}

func mappable(int64) int64 { return unlimited }
