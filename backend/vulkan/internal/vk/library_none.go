//go:build novulkan || !((amd64 || arm64) && (linux || darwin || windows) && (cgo || !(android || ios)))

package vk

func openLoader() (uintptr, error) { return 0, ErrNotBuilt }

// Without a loader there is no command to call and nothing to call back.

func invoke(uintptr, []uintptr) uintptr { panic(ErrNotBuilt) }
func newCallback(any) uintptr           { panic(ErrNotBuilt) }
