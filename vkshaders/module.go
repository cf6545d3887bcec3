package vkshaders

import (
	"github.com/reprise/reprise/vkshaders/internal/spirv"
	"github.com/reprise/reprise/vkshaders/shader"
)

// module is a shader under construction. It holds one program, or several of
// which each workgroup runs one.
type module struct {
	*spirv.Builder
	workgroup      int // its size
	uniform, words int // the binding that has the parameters, and their number

	// shared has the arrays of shared memory, which its programs all use in turn.
	shared map[arrayShape][]spirv.Array
}

type arrayShape struct {
	elem spirv.Type
	len  int
}

// moltenVK is the VkDriverId of the driver that runs on Metal.
const moltenVK = 14

func newModule(t *shader.Traits, size, bindings, params int) *module {
	driver := spirv.Driver{
		PreservesSpecials: t.PreserveSpecials,
		RoundsExactly:     t.Software, // it uses the CPU's own instructions
		Metal:             t.DriverID == moltenVK,
	}
	return &module{
		Builder: spirv.New(size, driver), workgroup: size, uniform: bindings, words: params,
		shared: map[arrayShape][]spirv.Array{},
	}
}

func (m *module) parameter(i int) value { return m.Param(m.uniform, m.words, i) }

// seat is where a program lies in its module. Templates see only their own
// numbering of workgroups, bindings and parameters, through the methods below.
type seat struct {
	ownGroup   value
	rebound    []int // the module's binding for each of the program's; nil if they are the same
	firstParam int

	// What the program has used so far.
	arrays  map[arrayShape]int
	grouped bool // it knows where its workgroup starts and ends
}

// emit adds a program's code at the current place.
func (m *module) emit(s *dispatchSpec, group value, rebound []int, firstParam int) *emitter {
	e := &emitter{
		shaderSpec: s.shaderSpec, module: m, exchange: map[spirv.Type]spirv.Array{},
		seat: seat{ownGroup: group, rebound: rebound, firstParam: firstParam, arrays: map[arrayShape]int{}},
	}
	m.SetOpaqueZero(func() value { return e.num(s.zero) })
	s.body(e)
	return e
}

// Group returns the number of the workgroup among the program's.
func (e *emitter) Group() value {
	e.grouped = true
	return e.ownGroup
}

// Local returns the number of the invocation in its workgroup.
func (e *emitter) Local() value {
	e.grouped = true
	return e.Builder.Local()
}

// Global returns the number of the invocation among the program's. A program
// that asks for no other number may be run in workgroups of any size.
func (e *emitter) Global() value { return e.ownGroup.MulAdd(e.workgroup, e.Builder.Local()) }

// Storage views one of the program's bindings as an array of elem.
func (e *emitter) Storage(binding int, elem spirv.Type, read, write bool) spirv.Array {
	if e.rebound != nil {
		binding = e.rebound[binding]
	}
	return e.Builder.Storage(binding, elem, read, write)
}

// Shared returns an array of shared memory that the program does not have yet.
func (e *emitter) Shared(elem spirv.Type, n int) spirv.Array {
	shape := arrayShape{elem, n}
	taken := e.arrays[shape]
	e.arrays[shape]++
	if taken == len(e.shared[shape]) {
		e.shared[shape] = append(e.shared[shape], e.Builder.Shared(elem, n))
	}
	return e.shared[shape][taken]
}
