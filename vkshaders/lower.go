// Package vkshaders turns fused kernels into SPIR-V compute shaders.
package vkshaders

import (
	"github.com/reprise/reprise/internal/kernel"
	"github.com/reprise/reprise/internal/plan"
	"github.com/reprise/reprise/internal/shader"
)

// Lower returns the dispatches that run k on a device with the given traits.
func Lower(k *kernel.Kernel, t shader.Traits, generic bool) shader.Launch {
	panic("vkshaders: no template for " + k.Title())
}

// Target returns the limits within which kernels for such a device are fused.
func Target(t shader.Traits) plan.Target {
	return plan.Target{MaxOperands: 4, MaxValues: 96, MaxRow: 4096, Align: max(t.StorageAlign, 16), MaxChunk: t.MaxStorageRange}
}
