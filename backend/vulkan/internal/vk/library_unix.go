//go:build !novulkan && (amd64 || arm64) && (linux || darwin) && (cgo || !(android || ios))

package vk

import "github.com/ebitengine/purego"

func findSymbol(library, name string) (uintptr, error) {
	handle, err := purego.Dlopen(library, purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return 0, err
	}
	return purego.Dlsym(handle, name)
}
