package tile

import (
	"unsafe"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
)

// access is a kernel.Access, split by the axes of a layout. Its terms are the affine
// functions that it evaluates: the index, and then the index of each bound.
type access struct {
	operand int // none for a Bool that is true wherever the bounds hold
	size    int
	shape   shape
	offsets []int // of each term
	limits  []int // of each bound

	// inner runs along the elements of the value's block and outer across its
	// rows. A value of shape perRow is a single such row.
	fixed, outer, inner Walk

	// stacks says that inner has several runs, and that no bound moves both
	// along a run and from one to the next. So what is within bounds is a rectangle.
	stacks bool

	// direct says that the index moves by rowStep down a tile and by 1 across it, and has no bounds.
	direct  bool
	rowStep int

	dynamic   kernel.Dynamic // its Value is an instruction
	scattered bool           // the dynamic index varies along inner

	*mover
	adds bool
}

// truth is the operand that an Inside loads from.
var truth = byte(1)

// access lays a out for a value that varies along the axes in s at least.
func (c *compiler) access(from kernel.Access, dtype ir.DType, s shape) *access {
	a := &access{operand: from.Operand, size: dtype.Size(), shape: s, dynamic: from.Dynamic}
	a.mover = &bySize[a.size].mover
	terms := []kernel.Affine{from.Index}
	a.offsets = []int{from.Index.Offset}
	for _, b := range from.Bounds {
		terms = append(terms, b.Index)
		a.offsets, a.limits = append(a.offsets, b.Index.Offset), append(a.limits, b.Limit)
	}
	a.fixed = NewWalk(c.k, c.spec.Fixed, terms...)
	a.outer = NewWalk(c.k, c.spec.Rows, terms...)
	a.inner = NewWalk(c.k, c.spec.Cols, terms...)
	if a.outer.moves() {
		a.shape |= perRow
	}
	if a.inner.moves() {
		a.shape |= perCol
	}
	if a.dynamic.Limit > 0 {
		a.dynamic.Value = c.value(from.Dynamic.Value)
		a.shape |= c.shape(a.dynamic.Value)
		a.scattered = c.shape(a.dynamic.Value)&a.shape.along() != 0
	}
	_, a.rowStep = a.outer.Run()
	_, colStep := a.inner.Run()
	a.direct = a.limits == nil && a.dynamic.Limit == 0 && a.outer.Linear() && a.inner.Linear() &&
		a.rowStep >= 0 && colStep == 1
	if a.shape == perRow {
		a.outer, a.inner = a.inner, a.outer
	}
	last := len(a.inner.sizes) - 1
	a.stacks = last > 0
	for t := 1; a.stacks && t < len(terms); t++ {
		a.stacks = a.inner.strides[last][t] == 0 || a.inner.strides[last-1][t] == 0
	}
	return a
}

// span returns the part of t that a covers, as Row on outer and Col on inner.
func (a *access) span(t Tile) Tile {
	switch a.shape {
	case full:
		return t
	case perRow:
		return Tile{0, 1, t.Row, t.Height}
	case perCol:
		return Tile{0, 1, t.Col, t.Width}
	}
	return Tile{0, 1, 0, 1}
}

func (a *access) clamp(i int32) int {
	return min(max(int(i), 0), a.dynamic.Limit-1) * a.dynamic.Stride
}

// rowShift returns the dynamic part of the addresses in row i, if they share it.
func (m *Machine) rowShift(a *access, i int) int {
	if a.dynamic.Limit == 0 || a.scattered {
		return 0
	}
	return a.clamp(*(*int32)(m.values[a.dynamic.Value].row(i)))
}

func (m *Machine) base(a *access) unsafe.Pointer {
	if a.operand == none {
		return unsafe.Pointer(&truth)
	}
	return m.operands[a.operand]
}

// locate returns the elements that a picks in t, if they form a block.
func (m *Machine) locate(a *access, t Tile) (Block, bool) {
	if a.direct {
		at := a.offsets[0] + a.fixed.At(m.fixed) + t.Row*a.rowStep + t.Col
		return Block{unsafe.Add(m.operands[a.operand], at*a.size), a.rowStep * a.size}, true
	}
	t = a.span(t)
	if _, step := a.inner.Run(); step != 1 && t.Width > 1 {
		return Block{}, false
	}
	b, ok := m.corner(a, t)
	if a.shape == perRow {
		b.Stride = a.size
	}
	return b, ok
}

// corner returns the first element of a span and the distance between its rows,
// if a is affine all over it.
func (m *Machine) corner(a *access, t Tile) (Block, bool) {
	if a.limits != nil || !a.inner.straight(t.Col, t.Width) || !a.outer.straight(t.Row, t.Height) {
		return Block{}, false
	}
	at := a.offsets[0] + a.fixed.At(m.fixed) + a.outer.At(t.Row) + a.inner.At(t.Col)
	if a.dynamic.Limit > 0 {
		if a.scattered || t.Height > 1 && m.values[a.dynamic.Value].Stride != 0 {
			return Block{}, false
		}
		at += m.rowShift(a, 0)
	}
	_, stride := a.outer.Run()
	return Block{unsafe.Add(m.base(a), at*a.size), max(stride, 0) * a.size}, stride >= 0 || t.Height == 1
}
