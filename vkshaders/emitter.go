package vkshaders

import (
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/vkshaders/internal/arith"
	"github.com/reprise/reprise/vkshaders/internal/spirv"
)

type value = spirv.Value

// emitter generates a shader's code.
type emitter struct {
	*shaderSpec
	*spirv.Seat
	part value // what opPart stands for

	prefetch *prefetch // while code that has one is being emitted

	// exchange is the shared memory through which a workgroup combines values.
	exchange map[spirv.Type]spirv.Array
}

func (e *emitter) num(n num) value {
	if n.slot == 0 {
		return e.Word(n.value)
	}
	return e.Parameter(n.slot - 1)
}

func (e *emitter) apply(op ir.Op, args ...value) value { return arith.Apply(op, args...) }

// frame evaluates a kernel's values at one point, each when it is first asked
// for. The template sets those that only it can compute, such as a reduction.
//
// Every point is evaluated by the same scalar instructions, which is why
// fusion and tiling never change bits. Drivers run them across invocations.
type frame struct {
	*emitter
	pt     point
	values []value
}

func (e *emitter) frame(pt point) *frame { return &frame{e, pt, make([]value, len(e.k.Values))} }

// along returns a frame for each of some places, which inherits f's values.
// Those must not vary along the role.
func (f *frame) along(role kernel.Role, places []place) []*frame {
	frames := make([]*frame, len(places))
	for i, at := range places {
		frames[i] = &frame{f.emitter, f.pt.with(role, at), slices.Clone(f.values)}
	}
	return frames
}

func (f *frame) value(i int) value {
	if f.values[i] == (value{}) {
		f.values[i] = f.compute(&f.k.Values[i], &f.nodes[i])
	}
	return f.values[i]
}

func (f *frame) compute(v *kernel.Value, n *node) value {
	switch v.Op {
	case ir.Const:
		if v.DType.Size() == 8 {
			return spirv.Vector(f.num(n.words[0]), f.num(n.words[1]))
		}
		bits := f.num(n.words[0])
		if v.DType.IsFloat() && !f.PreservesSpecials {
			bits = bits.Opaque() // or the driver might take NaN·0 for 0
		}
		return arith.FromBits(v.DType, bits)
	case ir.Load:
		return f.load(&n.access)
	case ir.Dequantize:
		return f.dequantize(n.weights)
	case ir.Index:
		return f.affine(n.access.index, f.pt)
	case ir.Inside:
		return f.inside(n.access.bounds, f.pt)
	case ir.Bitcast:
		return arith.Bitcast(f.value(v.Args[0]), v.DType)
	case ir.Cast:
		return arith.Cast(f.value(v.Args[0]), f.k.Values[v.Args[0]].DType, v.DType)
	case opPart:
		return f.part
	}
	args := make([]value, len(v.Args))
	for i, arg := range v.Args {
		args[i] = f.value(arg)
	}
	return f.apply(v.Op, args...)
}

// allStores selects every store.
func allStores(*kernel.Store) bool { return true }

// store runs the selected stores for frames that are a run along a role. It
// does so where valid is true, and the place along that role is valid.
func (e *emitter) store(frames []*frame, role kernel.Role, valid value, selected func(*kernel.Store) bool) {
	// All loads come first, and outside the branches.
	var stores []int
	for i := range e.k.Stores {
		if s := &e.k.Stores[i]; selected(s) {
			stores = append(stores, i)
			for _, f := range frames {
				f.value(s.Value)
				f.address(&e.stores[i], f.pt)
			}
		}
	}
	if stores == nil {
		return
	}
	together := 1
	if len(frames)%4 == 0 && frames[0].pt[role].vector != nil {
		together = 4
	}
	for group := range slices.Chunk(frames, together) {
		e.If(valid.And(group[0].pt[role].valid), func() {
			for _, i := range stores {
				e.storeGroup(group, &e.stores[i], e.k.Stores[i].Value, together == 4 && e.stores[i].vec4[role])
			}
		})
	}
}

func (e *emitter) storeGroup(frames []*frame, a *access, v int, vector bool) {
	size, bits := a.dtype.Size(), bitsOf(frames, v)
	if vector {
		e.write(a.buffer, frames[0].address(a, frames[0].pt).Shr(2), spirv.Vector(pack(size, bits)...))
		return
	}
	for i, f := range frames {
		e.setElement(a.buffer, size, f.address(a, f.pt), bits[i])
	}
}

// bitsOf returns the stored form of a value in each frame.
func bitsOf(frames []*frame, v int) []value {
	bits := make([]value, len(frames))
	for i, f := range frames {
		bits[i] = arith.ToBits(f.value(v))
	}
	return bits
}

// repeat returns n copies of v.
func repeat(v value, n int) []value { return slices.Repeat([]value{v}, n) }
