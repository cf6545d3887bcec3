//go:build !novulkan && (amd64 || arm64) && (linux || darwin) && !(android || ios)

package mpi

import (
	"errors"
	"runtime"
	"sync"
	"time"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

// open returns a look-up of the symbols in the first library that opens. That gives 0 for one that is absent.
func open(names []string) (func(symbol string) uintptr, error) {
	var failures []error
	for _, name := range names {
		// Open MPI's plug-ins find its symbols only if they are global.
		handle, err := purego.Dlopen(name, purego.RTLD_NOW|purego.RTLD_GLOBAL)
		if err == nil {
			return func(symbol string) uintptr { return lookUp(handle, symbol) }, nil
		}
		failures = append(failures, err)
	}
	return nil, errors.Join(failures...)
}

func lookUp(library uintptr, symbol string) uintptr {
	address, err := purego.Dlsym(library, symbol)
	if err != nil {
		return 0
	}
	return address
}

// call calls a C function that returns an int.
//
//go:uintptrescapes
func call(function uintptr, args ...uintptr) int32 {
	result, _, _ := purego.SyscallN(function, args...)
	return int32(result)
}

// allocate returns memory that Go's runtime does not manage.
func allocate(bytes int) (unsafe.Pointer, error) {
	return unix.MmapPtr(-1, 0, nil, uintptr(bytes), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
}

var usleep = sync.OnceValue(func() uintptr { return lookUp(purego.RTLD_DEFAULT, "usleep") })

// sleep is finer than time.Sleep, which takes a millisecond in an idle process.
func sleep(d time.Duration) { call(usleep(), uintptr(d.Microseconds())) }

// keepSignalHandlers returns what puts the handlers back as they are now. Go's
// runtime needs its own, and dies of one that runs on a goroutine's stack.
func keepSignalHandlers() (restore func()) {
	type action [32]uintptr // more than any system's struct sigaction, which starts with its handler
	const byDefault, ignored = 0, 1
	sigaction := lookUp(purego.RTLD_DEFAULT, "sigaction")
	saved := new([32]action)
	for signal := 1; signal < len(saved); signal++ {
		call(sigaction, uintptr(signal), 0, uintptr(unsafe.Pointer(&saved[signal])))
	}
	return func() {
		for signal := range saved {
			if handler := saved[signal][0]; handler != byDefault && handler != ignored {
				call(sigaction, uintptr(signal), uintptr(unsafe.Pointer(&saved[signal])), 0)
			}
		}
	}
}

// Libraries returns the names under which systems have a family's library, the newest first.
func Libraries(f Family) []string {
	if runtime.GOOS == "darwin" { // which does not search Homebrew's folders
		name := map[Family]string{OpenMPI: "libmpi.40.dylib", MPICH: "libmpi.12.dylib"}[f]
		return []string{name, "/opt/homebrew/lib/" + name, "/usr/local/lib/" + name}
	}
	if f == OpenMPI {
		return []string{"libmpi.so.40"}
	}
	// Intel MPI, MVAPICH and Cray's have MPICH's ABI, under its usual name. Debian renames it.
	return []string{"libmpi.so.12", "libmpich.so.12"}
}
