package vkshaders

import (
	"encoding/binary"
	"math/bits"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/vkshaders/internal/arith"
	"github.com/reprise/reprise/vkshaders/internal/spirv"
	"github.com/reprise/reprise/vkshaders/shader"
)

// shaderSpec describes one dispatch. Every number that its code depends on has
// gone through a method that puts it in the key or among the parameters.
type shaderSpec struct {
	l        *lowering
	family   shader.Family
	key      []byte
	params   []uint32
	bindings []shader.Binding
	buffers  []*buffer

	subgroup  int   // the size of subgroup that the code needs, or 0
	latency   int   // as in a shader.Dispatch
	mayDoLess bool  // likewise
	touches   int64 // if not 0, the most elements of any buffer that it uses
	widens    bool  // as in a shader.Body
	pressure  shader.Pressure

	// What describe finds in a kernel.
	k      *kernel.Kernel
	axes   [kernel.K + 1]axis
	nodes  []node // for each value
	stores []access
	cost   int // of one point
}

// node is what a shader adds to a kernel's value.
type node struct {
	live   bool
	id     int    // its number among the live ones
	words  [2]num // of a Const
	access access

	weights *weights // of a Dequantize
}

// num is a number in the code: a literal, or a parameter.
type num struct {
	value uint32
	slot  int // 1 + its index among the parameters, or 0 for a literal
}

func (l *lowering) newSpec(template string, family shader.Family) *shaderSpec {
	p := &shaderSpec{l: l, family: family, key: append(make([]byte, 0, 128), template...), params: make([]uint32, 0, 32)}
	p.key = append(p.key, 0)
	p.flag(l.generic)
	return p
}

// fixed records choices that shape the code.
func (p *shaderSpec) fixed(choices ...int) {
	for _, c := range choices {
		p.key = binary.AppendVarint(p.key, int64(c))
	}
}

// flag records a choice that shapes the code, and returns it.
func (p *shaderSpec) flag(on bool) bool {
	p.fixed(ir.Flag(on))
	return on
}

// param returns a parameter. Even specialised code takes the numbers that
// merely count invocations this way, so that one shader serves many sizes.
func (p *shaderSpec) param(v int) num {
	p.params = append(p.params, uint32(v))
	return num{slot: len(p.params)}
}

// num returns a parameter in generic code, and otherwise a literal.
func (p *shaderSpec) num(v int) num {
	if p.l.generic {
		return p.param(v)
	}
	p.fixed(v)
	return num{value: uint32(v)}
}

// numOrParam is param for a number that varies among kernels that should share
// their code, and otherwise num.
func (p *shaderSpec) numOrParam(v int, varies bool) num {
	if p.flag(varies) {
		return p.param(v)
	}
	return p.num(v)
}

// divisor divides numbers below 2³¹ by multiplying, as few devices have an
// instruction for it: n/d is (n + n·magic/2³²) >> shift.
type divisor struct{ value, magic, shift num }

// newDivisor returns a divisor whose numbers come from number.
func newDivisor(d int, number func(int) num) divisor {
	shift := bits.Len(uint(d - 1))
	magic := ((1<<shift-uint64(d))<<32 + uint64(d) - 1) / uint64(d)
	return divisor{number(d), number(int(magic)), number(shift)}
}

// describe records the kernel's dimensions, its stores, and the values that
// these or the roots need. vec4s lists the roles that the template walks four
// points at a time, each four starting at a multiple of 4.
func (p *shaderSpec) describe(k *kernel.Kernel, vec4s []kernel.Role, roots ...int) {
	p.k, p.nodes = k, make([]node, len(k.Values))
	for role := range p.axes {
		p.axes[role] = p.describeAxis(kernel.Role(role))
	}
	for _, role := range vec4s {
		p.axes[role].vec4s = p.flag(hasVec4(k, role))
		p.axes[role].vec8s = p.flag(k.Kind == kernel.MatMul && !p.l.Software && anyVec8(k, role))
	}
	for i, needed := range k.Needed(k.Stores, roots...) {
		p.nodes[i].live = needed
	}
	p.bindAccesses()

	id := 0
	for i := range k.Values {
		if n := &p.nodes[i]; n.live {
			n.id = id
			id++
			p.describeValue(&k.Values[i], n)
		}
	}
	p.fixed(-1, len(k.Stores))
	p.stores = make([]access, len(k.Stores))
	for i := range k.Stores {
		s := &k.Stores[i]
		p.fixed(p.nodes[s.Value].id)
		p.stores[i] = p.describeAccess(&s.Access, k.Values[s.Value].DType)
	}
	for _, root := range roots {
		p.fixed(p.nodes[root].id)
	}
}

func (p *shaderSpec) describeValue(v *kernel.Value, n *node) {
	p.cost += v.Op.Cost()
	p.fixed(int(v.Op), int(v.DType))
	for _, arg := range v.Args {
		p.fixed(p.nodes[arg].id)
	}
	switch v.Op {
	case ir.Const:
		low, high := arith.Encode(v.DType, v.Const)
		n.words[0] = p.numOrParam(int(low), v.Varies)
		if v.DType.Size() == 8 {
			n.words[1] = p.numOrParam(int(high), v.Varies)
		}
	case ir.Load:
		n.access = p.describeAccess(&v.Access, v.DType)
	case ir.Dequantize:
		n.weights = p.describeWeights(v)
	case ir.Index:
		n.access.index = p.describeAffine(v.Index, v.Varies)
	case ir.Inside:
		n.access.bounds = p.describeBounds(v.Bounds, v.Varies)
	}
}

// work returns the rough number of operations in visiting every point once.
func (p *shaderSpec) work() int64 {
	e := extentsOf(p.k)
	return int64(e.outputs()) * int64(e[kernel.K]) * int64(p.cost+len(p.stores))
}

// dispatch ends the description, and adds the dispatch to the launch. At least the
// given number of workgroups run, so the code must be ready for more.
func (p *shaderSpec) dispatch(size, groups int, operations int64, emit func(e *emitter)) {
	p.fixed(size, p.subgroup)
	p.flag(p.l.PreserveSpecials)
	zero := p.param(0) // from which values are made that the driver cannot fold
	body := &shader.Body{
		Traits: &p.l.Traits, Generic: p.l.generic,
		Size: size, Groups: groups, Operations: operations, Pressure: p.pressure, Widens: p.widens,
		Emit: func(seat *spirv.Seat) {
			e := &emitter{shaderSpec: p, Seat: seat, exchange: map[spirv.Type]spirv.Array{}}
			seat.SetOpaqueZero(func() value { return e.num(zero) })
			emit(e)
		},
	}
	p.l.launch.Dispatches = append(p.l.launch.Dispatches, shader.Dispatch{
		Key:       string(p.key),
		Code:      func() []uint32 { return emitAlone(body, len(p.bindings), len(p.params)).Module() },
		Family:    p.family,
		Body:      body,
		Bindings:  p.bindings,
		Params:    p.params,
		Groups:    shader.Grid(groups, p.l.MaxGroups),
		Subgroup:  p.subgroup,
		Work:      p.weigh(body),
		MayDoLess: p.mayDoLess,
		Latency:   p.latency,
	})
}

// emitAlone emits a shader that has nothing but one body.
func emitAlone(body *shader.Body, bindings, params int) *spirv.Seat {
	host := newHost(body.Traits, body.Size, bindings, params)
	seat := host.Seat(host.Group(), nil, 0)
	body.Emit(seat)
	return seat
}

// newHost starts a shader for a device.
func newHost(t *shader.Traits, size, bindings, params int) *spirv.Host {
	return spirv.NewHost(size, bindings, params, spirv.Driver{
		PreservesSpecials: t.PreserveSpecials,
		RoundsExactly:     t.Software, // it uses the CPU's own instructions
		Metal:             t.DriverID == moltenVK,
		Halves:            t.Float16 && !t.Plain,
		HalfModes:         t.Float16Modes,
	})
}
