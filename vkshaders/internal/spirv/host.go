package spirv

// Host is a shader that holds one body of code, or several of which each workgroup
// runs one. Each body is written through a Seat.
type Host struct {
	*Builder
	uniform, words int // the binding that has the parameters, and their number

	// shared has the arrays of shared memory. A workgroup runs one body, so all
	// bodies can use the same arrays.
	shared map[ArrayShape][]Array
}

// ArrayShape is the type of an array of shared memory.
type ArrayShape struct {
	Elem Type
	Len  int
}

// NewHost starts a shader with some storage buffers, and then a uniform buffer of
// some words of parameters.
func NewHost(localSize, bindings, params int, d Driver) *Host {
	return &Host{New(localSize, d), bindings, params, map[ArrayShape][]Array{}}
}

// Parameter returns one of the shader's parameters.
func (h *Host) Parameter(i int) Value { return h.Param(h.uniform, h.words, i) }

// Seat is one body's view of its Host. It numbers workgroups, bindings and
// parameters as if the body were alone, and records what the body uses.
type Seat struct {
	*Host
	group      Value
	rebound    []int
	firstParam int

	Arrays  map[ArrayShape]int // how many of each it has asked for
	Grouped bool               // it has asked for its workgroup, or its place in that
}

// Seat starts a body at the current place in the code. group is the number of the
// workgroup among the body's. rebound has the host's binding for each of the
// body's, or is nil if they are the same.
func (h *Host) Seat(group Value, rebound []int, firstParam int) *Seat {
	return &Seat{Host: h, group: group, rebound: rebound, firstParam: firstParam, Arrays: map[ArrayShape]int{}}
}

// Parameter returns one of the body's parameters.
func (s *Seat) Parameter(i int) Value { return s.Host.Parameter(s.firstParam + i) }

// GroupSize returns the invocations of a workgroup, which the host decides.
func (s *Seat) GroupSize() int { return s.localSize }

// Group returns the number of the workgroup among the body's.
func (s *Seat) Group() Value {
	s.Grouped = true
	return s.group
}

// Local returns the number of the invocation in its workgroup.
func (s *Seat) Local() Value {
	s.Grouped = true
	return s.Builder.Local()
}

// Global returns the number of the invocation among the body's. A body that asks
// for no other number may be run in workgroups of any size.
func (s *Seat) Global() Value { return s.group.MulAdd(s.localSize, s.Builder.Local()) }

// Storage views one of the body's bindings as an array of elem.
func (s *Seat) Storage(binding int, elem Type, read, write bool) Array {
	if s.rebound != nil {
		binding = s.rebound[binding]
	}
	return s.Builder.Storage(binding, elem, read, write)
}

// Shared returns an array of shared memory that the body does not have yet.
func (s *Seat) Shared(elem Type, n int) Array {
	shape := ArrayShape{elem, n}
	taken := s.Arrays[shape]
	s.Arrays[shape]++
	if taken == len(s.shared[shape]) {
		s.shared[shape] = append(s.shared[shape], s.Builder.Shared(elem, n))
	}
	return s.shared[shape][taken]
}
