// Package vk binds the part of Vulkan 1.1 that compute work needs, without cgo.
//
// It is a thin layer: the specification's rules on lifetimes and on external
// synchronization apply to its callers. Only 64-bit platforms load a driver, so
// every handle fits in a uintptr.
//
// Structs hold ordinary Go pointers. Passing one to call moves it and all that
// it reaches to the heap, where nothing moves, and keeps them alive until the
// command returns. No command keeps a pointer longer.
package vk

import (
	"errors"
	"fmt"
	"sync"
	"unsafe"

	"github.com/reprise/reprise/backend"
)

// Command calls the driver with the arguments of one of Vulkan's commands.
type Command func(args []uintptr) uintptr

// proc is a command that has been looked up.
type proc struct {
	name string
	addr uintptr // 0 if it is missing
	run  Command
}

func newProc(name string, addr uintptr) proc {
	return proc{name, addr, func(args []uintptr) uintptr { return invoke(addr, args) }}
}

// call runs the command. An argument may be a pointer that is converted to
// uintptr in the call expression itself.
//
//go:uintptrescapes
func (p *proc) call(args ...uintptr) uintptr { return p.quick(args...) }

// try is call for a command that returns a VkResult.
//
//go:uintptrescapes
func (p *proc) try(args ...uintptr) error { return p.check(p.quick(args...)) }

// frames holds argument lists, which purego would otherwise have us allocate.
var frames = sync.Pool{New: func() any { return new([10]uintptr) }}

// quick is call without an allocation. In return, a pointer must be into a heap
// object that outlives the call.
func (p *proc) quick(args ...uintptr) uintptr {
	frame := frames.Get().(*[10]uintptr)
	r := p.run(frame[:copy(frame[:], args)])
	frames.Put(frame)
	return r
}

// check turns a VkResult into an error. Positive ones are kinds of success.
func (p *proc) check(r uintptr) error {
	if result(r) >= 0 {
		return nil
	}
	return fmt.Errorf("%s: %w", p.name, result(r))
}

// resolve looks up commands through vkGetInstanceProcAddr or vkGetDeviceProcAddr.
func resolve(getter *proc, handle uintptr, procs map[string]*proc) error {
	var err error
	for name, p := range procs {
		*p = newProc(name, getter.call(handle, uintptr(unsafe.Pointer(cString(name)))))
		if p.addr == 0 {
			err = fmt.Errorf("%s is missing", name)
		}
	}
	return err
}

// result is a VkResult.
type result int32

func (r result) Error() string {
	switch r {
	case errorInitializationFailed:
		return "initialization failed"
	case errorIncompatibleDriver:
		return "no compatible driver"
	case errorLayerNotPresent:
		return "a layer is missing"
	}
	if cause := r.Unwrap(); cause != nil {
		return fmt.Sprintf("%v (VkResult %d)", cause, int32(r))
	}
	return fmt.Sprintf("VkResult %d", int32(r))
}

func (r result) Unwrap() error {
	switch r {
	case errorOutOfHostMemory, errorOutOfDeviceMemory, errorMemoryMapFailed,
		errorTooManyObjects, errorFragmentedPool, errorOutOfPoolMemory:
		return backend.ErrOutOfMemory
	case errorDeviceLost:
		return backend.ErrLost
	}
	return nil
}

// Unexplained reports whether err is a VkResult that says neither that memory is
// short nor that the device is lost.
func Unexplained(err error) bool {
	r, ok := errors.AsType[result](err)
	return ok && r.Unwrap() == nil
}

// enumerate asks a command first for the length of a list and then for the list.
func enumerate[T any](command func(count *uint32, items *T) error) ([]T, error) {
	var count uint32
	if err := command(&count, nil); err != nil || count == 0 {
		return nil, err
	}
	items := make([]T, count)
	if err := command(&count, &items[0]); err != nil {
		return nil, err
	}
	return items[:count], nil
}

func cString(s string) *byte { return &append([]byte(s), 0)[0] }

func cStrings(list []string) **byte {
	var pointers []*byte
	for _, s := range list {
		pointers = append(pointers, cString(s))
	}
	return unsafe.SliceData(pointers)
}

func goString(p *byte) string {
	n := 0
	for *(*byte)(unsafe.Add(unsafe.Pointer(p), n)) != 0 {
		n++
	}
	return string(unsafe.Slice(p, n))
}

// create runs a command of the form vkCreateX(parent, &info, allocator, &handle).
func create[T any](p *proc, parent uintptr, info *T) (uintptr, error) {
	var handle uintptr
	r := p.call(parent, uintptr(unsafe.Pointer(info)), 0, uintptr(unsafe.Pointer(&handle)))
	return p.created(r, handle)
}

// created returns the object that a command made. A driver that fails to make
// one may still answer with a kind of success: Adreno's with VK_INCOMPLETE, and
// Intel's on Windows with VK_SUCCESS and a null handle.
func (p *proc) created(r, handle uintptr) (uintptr, error) {
	if err := p.check(r); err != nil {
		return 0, err
	}
	if result(r) != 0 || handle == 0 {
		return 0, fmt.Errorf("%s made nothing: %w", p.name, result(r))
	}
	return handle, nil
}
