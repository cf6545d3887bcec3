package vkshaders

import (
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
)

// If an elementwise kernel's rows are not a multiple of 4 long, as with 50,257 logits, four
// neighbouring points may lie in two rows. An operand that has the points in order still holds
// them as one aligned vec4. One that has an element for each row is read at the first point
// and at the last.

// flatVec4s lists the values and the stores that are moved in those ways.
type flatVec4s struct{ loads, perRow, stores []int }

// isFlatVec4 reports whether k's rows have no vec4s, and a has its points in order.
func isFlatVec4(k *kernel.Kernel, a *kernel.Access, dt ir.DType) bool {
	if len(k.Dims) < 2 || k.Dims[len(k.Dims)-1].Size < 4 || hasVec4(k, kernel.Row) || k.Extent(kernel.Row)%4 != 0 {
		return false
	}
	return dt.Size() < 8 && a.Bounds == nil && a.Dynamic.Limit == 0 && a.Index.Offset%4 == 0 &&
		slices.Equal(a.Index.Strides, packed(k, 0, 1).Strides)
}

func anyFlatVec4(k *kernel.Kernel) bool {
	for a, dt := range accesses(k) {
		if isFlatVec4(k, a, dt) {
			return true
		}
	}
	return false
}

// describeFlat finds them, for invocations that take some number of points.
func (p *shaderSpec) describeFlat(width int) (flat flatVec4s) {
	k := p.k
	if !p.flag(width == 4 && !p.l.Plain && anyFlatVec4(k)) {
		return flat
	}
	for i := range k.Values {
		v := &k.Values[i]
		switch {
		case v.Op != ir.Load || !p.nodes[i].live:
		case p.flag(isFlatVec4(k, &v.Access, v.DType)):
			flat.loads, p.nodes[i].access.vec4[kernel.Row] = append(flat.loads, i), true
		case p.flag(v.DType.Size() < 8 && v.Bounds == nil && v.Dynamic.Limit == 0 && v.Index.Strides[len(k.Dims)-1] == 0):
			flat.perRow = append(flat.perRow, i)
		}
	}
	for i := range k.Stores {
		if s := &k.Stores[i]; p.flag(isFlatVec4(k, &s.Access, k.Values[s.Value].DType)) {
			flat.stores = append(flat.stores, i)
		}
	}
	return flat
}

// load gives an invocation's frames the values of those loads.
func (flat flatVec4s) load(frames []*frame) {
	first, last := frames[0], frames[len(frames)-1]
	at := first.pt[kernel.Row]
	at.vector = &vector{4, map[vectorLoad]value{}}
	for lane, f := range frames {
		at.lane = lane
		inVec4 := f.frame(point{}.with(kernel.Row, at))
		for _, i := range flat.loads {
			f.values[i] = inVec4.value(i)
		}
		for _, i := range flat.perRow {
			if coords := f.pt[kernel.Row].coords; f != first && f != last {
				f.values[i] = coords[len(coords)-1].Less(lane).Select(last.value(i), first.value(i))
			}
		}
	}
}

// store runs the selected stores.
func (flat flatVec4s) store(frames []*frame, selected func(*kernel.Store) bool) {
	e, whole := frames[0].emitter, map[*kernel.Store]bool{}
	for _, i := range flat.stores {
		if s := &e.k.Stores[i]; selected(s) {
			whole[s] = true
			bitsOf(frames, s.Value) // all loads come before any store
		}
	}
	e.store(frames, kernel.Row, e.Bool(true), func(s *kernel.Store) bool { return selected(s) && !whole[s] })
	for _, i := range flat.stores {
		if s := &e.k.Stores[i]; whole[s] {
			e.If(frames[0].pt[kernel.Row].valid, func() { e.storeGroup(frames, &e.stores[i], s.Value, true) })
		}
	}
}
