package vktest

import (
	"cmp"
	"slices"
	"sync"

	"github.com/reprise/reprise/backend/vulkan"
)

// shaders follows each dispatch's key from its SPIR-V to its module and its pipeline.
type shaders struct {
	keyOfCode, keyOfModule sync.Map // by address, and by handle
	keyOfPipeline          map[uintptr]string
}

func (l *layer) followsKeys() bool { return l.Refuse != nil || l.followsDispatches() }

func (l *layer) Module(key string, code []uint32) []uint32 {
	if l.OnCode != nil {
		l.OnCode(code)
	}
	if l.Rewrite != nil {
		code = l.Rewrite(code)
	}
	if l.followsKeys() {
		code = slices.Clone(code) // several keys may have the same
		l.keyOfCode.Store(&code[0], key)
	}
	return code
}

func (l *layer) wrapShaders(name string, next vulkan.Command) vulkan.Command {
	type moduleCreateInfo struct {
		_    header
		_    uint32
		_    uintptr
		code *uint32
	}
	type pipelineCreateInfo struct {
		_      header
		_      uint32
		_      header // of the stage
		_, _   uint32
		module uintptr
	}
	if !l.followsKeys() {
		return next
	}
	switch name {
	case "vkCreateShaderModule":
		return func(args []uintptr) uintptr {
			key, _ := l.keyOfCode.LoadAndDelete(at[moduleCreateInfo](args[1]).code)
			r := next(args)
			l.keyOfModule.Store(*at[uintptr](args[3]), key)
			return r
		}
	case "vkCreateComputePipelines":
		l.keyOfPipeline = map[uintptr]string{}
		return func(args []uintptr) uintptr {
			key, _ := l.keyOfModule.LoadAndDelete(at[pipelineCreateInfo](args[3]).module)
			if l.Refuse != nil && l.Refuse(key.(string)) {
				return cmp.Or(l.Refusal, Unknown).word()
			}
			r := next(args)
			l.mu.Lock()
			defer l.mu.Unlock()
			l.keyOfPipeline[*at[uintptr](args[5])] = key.(string)
			return r
		}
	}
	return next
}
