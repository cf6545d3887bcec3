package hostmem

import (
	"math"
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// keepsMappings says that Go's heap never gives back what a limit on mappings counts.
const keepsMappings = true

var host = sync.OnceValue(func() *linux { return newLinux(os.DirFS("/")) })

func physical() int64 {
	if total := min(host().physical(), rlimit(unix.RLIMIT_DATA), rlimit(unix.RLIMIT_AS)); total < unlimited {
		return total
	}
	return 0
}

// occupiable returns how much more memory a process that has allocated so much may occupy.
func occupiable(allocated int64) int64 { return host().occupiable(allocated) }

// mappable returns how much more memory the process may map.
func mappable(int64) int64 { return host().mappable(rlimit(unix.RLIMIT_DATA), rlimit(unix.RLIMIT_AS)) }

func rlimit(resource int) int64 {
	var limit unix.Rlimit
	if unix.Getrlimit(resource, &limit) != nil {
		limit.Cur = unlimited
	}
	if math.MaxInt == math.MaxInt32 && resource == unix.RLIMIT_AS {
		return int64(min(limit.Cur, 3<<30)) // what a 32-bit kernel leaves to a process
	}
	return int64(min(limit.Cur, unlimited))
}

// PreferMapped reports whether the process's mappings are limited. Go's heap never
// shrinks in that respect, so large blocks that come and go should then use [Map].
func PreferMapped() bool { return mappable(0) < unlimited/2 }

// Map returns zeroed pages outside Go's heap, which only [Unmap] frees. It may be
// called only if [PreferMapped].
func Map(bytes int) ([]byte, error) {
	mu.Lock()
	defer mu.Unlock()
	if err := reserve(int64(bytes), false); err != nil {
		return nil, err
	}
	block, err := unix.Mmap(-1, 0, bytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, noRoom(int64(bytes))
	}
	mapped.Add(int64(bytes))
	return block, nil
}

// PreferHugePages asks for huge pages around a large block that is yet to be touched.
// Reading it then misses the TLB less often. Its neighbours get them too, so that a small
// model's matrices, which are each less than a huge page, share some.
func PreferHugePages(block []byte) {
	const least, hugePage = 256 << 10, 2 << 20
	if len(block) >= least {
		at := uintptr(unsafe.Pointer(&block[0]))
		start, end := at&^(hugePage-1), (at+uintptr(len(block))+hugePage-1)&^(hugePage-1)
		_, _, _ = unix.Syscall(unix.SYS_MADVISE, start, end-start, unix.MADV_HUGEPAGE) // a refusal costs only speed
	}
}

// Unmap frees what [Map] returned.
func Unmap(block []byte) {
	if unix.Munmap(block) == nil {
		mapped.Add(-int64(len(block)))
	}
}
