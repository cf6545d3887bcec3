//go:build !linux && !windows && !darwin && !freebsd

package hostmem

import "runtime"

func physical() int64 {
	if runtime.GOARCH == "wasm" {
		return 4 << 30 // all that it can address
	}
	return 0
}

func occupiable(allocated int64) int64 {
	if Total() == 0 {
		return 1<<40 - allocated
	}
	return Total() - allocated
}

func mappable(int64) int64 { return unlimited }
