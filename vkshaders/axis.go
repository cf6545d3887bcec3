package vkshaders

import (
	"github.com/reprise/reprise/graph/kernel"
)

// axis is the dimensions of one role, walked by one row-major index.
type axis struct {
	first, end int       // among the kernel's Dims
	inner      []divisor // the sizes of all but the first

	// vec4s says that the axis can be walked four points at a time. Four neighbours,
	// from a multiple of 4 on, differ only in their last coordinate, and are all
	// inside the extent or all outside.
	vec4s bool

	// vec8s says the same of eight, where some load gains by it.
	vec8s bool
}

func (p *shaderSpec) describeAxis(role kernel.Role) axis {
	var a axis
	a.first, a.end = dimsOf(p.k, role)
	p.fixed(a.end - a.first)
	for i := a.first + 1; i < a.end; i++ {
		a.inner = append(a.inner, newDivisor(p.k.Dims[i].Size, p.num))
	}
	return a
}

// dimsOf returns the interval of the dimensions with a role.
func dimsOf(k *kernel.Kernel, role kernel.Role) (first, end int) {
	for _, d := range k.Dims {
		if d.Role < role {
			first++
		}
		if d.Role <= role {
			end++
		}
	}
	return first, end
}

func hasVec4(k *kernel.Kernel, role kernel.Role) bool { return hasVectors(k, role, 4) }

func hasVectors(k *kernel.Kernel, role kernel.Role, n int) bool {
	first, end := dimsOf(k, role)
	return end > first && k.Dims[end-1].Size%n == 0
}

// place is a position along one axis. In a vector, coords are those of its first
// point, and lane says which point this is.
type place struct {
	coords []value
	vector *vector
	lane   int

	// valid is false beyond the end of the axis. The coordinates are then still
	// within it, so loads are safe, and only stores and sums must take care.
	valid value
}

// vector is four or eight neighbouring places, and caches the loads that they share.
type vector struct {
	width  int
	loaded map[vectorLoad]value
}

type vectorLoad struct {
	access *access
	index  value
}

// point has a place for each role. That of a role which does not matter may be
// left out.
type point [kernel.K + 1]place

func (pt point) with(role kernel.Role, at place) point {
	pt[role] = at
	return pt
}

// divMod returns n/d and n%d.
func (e *emitter) divMod(n value, d divisor) (quotient, remainder value) {
	switch {
	case d.magic == (num{}):
		quotient = n.Shr(e.num(d.shift))
	case e.Metal: // which has no quick way to the high word of a product
		quotient = n.Div(e.num(d.value))
	default:
		high, _ := n.MulWide(e.num(d.magic))
		quotient = high.Add(n).Shr(e.num(d.shift))
	}
	return quotient, n.Sub(quotient.Mul(e.num(d.value)))
}

// place returns the place with index i, which is within the axis.
func (e *emitter) place(role kernel.Role, i value) place {
	a := &e.axes[role]
	coords := make([]value, a.end-a.first)
	for d := len(a.inner); d > 0; d-- {
		i, coords[d] = e.divMod(i, a.inner[d-1])
	}
	if len(coords) > 0 {
		coords[0] = i
	}
	return place{coords: coords, valid: e.Bool(true)}
}

// run returns n places from index start on. Those from end on are not valid; if
// end is the zero value, there are none such. If the axis has vec4s and n is a
// multiple of 4, start and end must be too, and likewise for vec8s.
func (e *emitter) run(role kernel.Role, start value, n int, end value) []place {
	step := 1
	switch a := &e.axes[role]; {
	case a.vec8s && n%8 == 0:
		step = 8
	case a.vec4s && n%4 == 0:
		step = 4
	}
	places := make([]place, 0, n)
	for offset := 0; offset < n; offset += step {
		i, valid := start.Add(offset), e.Bool(true)
		if end != (value{}) {
			i, valid = i.Min(end.Sub(step)), i.Less(end)
		}
		at := e.place(role, i)
		at.valid = valid
		if step > 1 {
			at.vector = &vector{step, map[vectorLoad]value{}}
		}
		for at.lane = range step {
			places = append(places, at)
		}
	}
	return places
}

// claim clamps a task's number i to below n, and says whether it was in range. A grid
// may have spare invocations. They repeat the last task, so that they reach every
// barrier, and must not store.
func (e *emitter) claim(i value, n num) (index, valid value) {
	return i.Min(e.num(n).Sub(1)), i.Less(e.num(n))
}
