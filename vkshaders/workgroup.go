package vkshaders

import (
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/vkshaders/internal/arith"
	"github.com/reprise/reprise/vkshaders/internal/spirv"
)

// position numbers the invocation in its workgroup, a subgroup at a time if their size is
// pinned. Vulkan promises no relation between the subgroups and the local indices.
func (e *emitter) position() value {
	if e.subgroup == 0 {
		return e.Local()
	}
	subgroup, _ := e.Subgroups()
	return subgroup.MulAdd(e.subgroup, e.SubgroupLane())
}

// acrossGroup combines x over a workgroup's first positions, whose number is a
// power of two, and gives every invocation the result. In any others, x must be
// the op's identity.
func (e *emitter) acrossGroup(op ir.Op, x value, size int, subgroups bool) value {
	slots, ok := e.exchange[x.Type()]
	if !ok {
		slots = e.Shared(x.Type(), e.GroupSize())
		e.exchange[x.Type()] = slots
	}
	if subgroups && x.Type() != spirv.Uint2 {
		return e.acrossSubgroups(op, acrossSubgroup(op, x), slots)
	}
	self := e.position()
	slots.Store(self, x)
	e.Barrier()
	for half := size / 2; half > 0; half /= 2 {
		e.If(self.Less(half), func() { slots.Store(self, e.apply(op, slots.Load(self), slots.Load(self.Add(half)))) })
		e.Barrier()
	}
	total := slots.Load(0)
	e.Barrier()
	return total
}

// acrossSubgroup compares ranks, since the instructions for floats drop NaN.
func acrossSubgroup(op ir.Op, x value) value {
	switch op {
	case ir.Add:
		return x.SubgroupSum()
	case ir.Mul:
		return x.SubgroupProduct()
	case ir.Max:
		return arith.Unrank(x.Type(), arith.Rank(x).SubgroupMax())
	}
	// Flipping this way reverses the order, and leaves NaN greatest.
	flip := value.Not
	if x.Type() == spirv.Float {
		flip = func(x value) value { return arith.Apply(ir.Neg, x) }
	}
	return flip(acrossSubgroup(ir.Max, flip(x)))
}

// acrossSubgroups combines one x from each subgroup, however many the driver
// chose to make.
func (e *emitter) acrossSubgroups(op ir.Op, x value, slots spirv.Array) value {
	index, count := e.Subgroups()
	return e.Update(count.Greater(1), []value{x}, func() []value {
		e.If(e.Elect(), func() { slots.Store(index, x) })
		e.Barrier()
		total := e.Fold(1, count, 1, []value{slots.Load(0)}, func(i value, total []value) []value {
			return []value{e.apply(op, total[0], slots.Load(i))}
		})
		e.Barrier()
		return total
	})[0]
}

// holdsSubgroups reports whether a workgroup may be asked to run in full
// subgroups of a size.
func holdsSubgroups(workgroup, size int) bool {
	const most = 16
	return size > 0 && workgroup%size == 0 && workgroup <= most*size
}
