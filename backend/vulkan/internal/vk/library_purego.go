//go:build !novulkan && (amd64 || arm64) && (linux || darwin || windows) && (cgo || !(android || ios))

package vk

import (
	"fmt"
	"runtime"

	"github.com/ebitengine/purego"
)

// loaders has the names under which each system may have the Vulkan loader.
// macOS does not search the folders in which the SDK and Homebrew put it.
var loaders = map[string][]string{
	"linux":   {"libvulkan.so.1", "libvulkan.so"},
	"android": {"libvulkan.so"},
	"windows": {"vulkan-1.dll"},
	"ios":     {"libMoltenVK.dylib"},
	"darwin": {
		"libvulkan.1.dylib", "libvulkan.dylib",
		"/usr/local/lib/libvulkan.1.dylib", "/opt/homebrew/lib/libvulkan.1.dylib",
		"libMoltenVK.dylib",
		"/usr/local/lib/libMoltenVK.dylib", "/opt/homebrew/lib/libMoltenVK.dylib",
	},
}

// openLoader returns the address of vkGetInstanceProcAddr.
func openLoader() (uintptr, error) {
	var errs []error
	for _, name := range loaders[runtime.GOOS] {
		addr, err := findSymbol(name, "vkGetInstanceProcAddr")
		if err == nil {
			return addr, nil
		}
		errs = append(errs, err)
	}
	return 0, fmt.Errorf("cannot load the Vulkan loader: %w", errs[0])
}

func invoke(addr uintptr, args []uintptr) uintptr {
	r, _, _ := purego.SyscallN(addr, args...)
	return r
}

func newCallback(fn any) uintptr { return purego.NewCallback(fn) }
