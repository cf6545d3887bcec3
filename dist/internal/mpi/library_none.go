//go:build novulkan || !((amd64 || arm64) && (linux || darwin) && !(android || ios))

package mpi

import (
	"errors"
	"time"
	"unsafe"
)

var errNotBuilt = errors.New("this program cannot load MPI, which needs Linux or macOS, on amd64 or arm64, and a build without the tag novulkan")

func open([]string) (func(string) uintptr, error) { return nil, errNotBuilt }
func allocate(int) (unsafe.Pointer, error)        { return nil, errNotBuilt }
func keepSignalHandlers() (restore func())        { return func() {} }
func call(uintptr, ...uintptr) int32              { panic(errNotBuilt) }
func sleep(time.Duration)                         { panic(errNotBuilt) }

// Libraries returns none, since none could be loaded.
func Libraries(Family) []string { return nil }
