package vkshaders

import (
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/vkshaders/shader"
)

// Choices returns the ways to run k that fit a device: the default, and then the
// others by promise. It returns nil if there is nothing to choose.
//
// All of them give the same bits and need the same scratch memory.
func Configs(k *kernel.Kernel, t shader.Traits) []shader.KernelConfig {
	if k.Kind != kernel.MatMul {
		return nil
	}
	l, whole := &lowering{Traits: t}, extentsOf(k)
	tilings := l.tilings(k, whole, l.gemmOrder(k, whole))
	if len(tilings) == 1 {
		return nil
	}
	configs := make([]shader.KernelConfig, len(tilings))
	for i, t := range tilings {
		configs[i] = t.config()
	}
	return configs
}

// LowerAs is as Lower, for one of the kernel's Choices. Any other choice means
// the default. The launch says which was taken.
func LowerAs(k *kernel.Kernel, t shader.Traits, generic bool, config shader.KernelConfig) shader.Launch {
	l := newLowering(k, t, generic)
	if k.Kind == kernel.MatMul {
		l.launch.Config = config
	}
	l.lower(k)
	return l.launch
}

// chooseTiling returns the tiling that the launch asks for, or the default, and
// names it in the launch.
func (l *lowering) chooseTiling(k *kernel.Kernel, whole extents, o gemmOrder) tiling {
	tilings, asked := l.tilings(k, whole, o), l.launch.Config
	l.launch.Config = ""
	if len(tilings) == 1 {
		return tilings[0]
	}
	chosen := tilings[0]
	for _, t := range tilings {
		if asked != "" && t.config() == asked {
			chosen = t
		}
	}
	l.launch.Config = chosen.config()
	return chosen
}
