//go:build !novulkan && (amd64 || arm64)

package vk

import "golang.org/x/sys/windows"

// findSymbol looks beside the program and in System32, but not in the working
// folder, where anyone may have left a DLL.
func findSymbol(library, name string) (uintptr, error) {
	handle, err := windows.LoadLibraryEx(library, 0, windows.LOAD_LIBRARY_SEARCH_DEFAULT_DIRS)
	if err != nil {
		return 0, err
	}
	return windows.GetProcAddress(handle, name)
}
