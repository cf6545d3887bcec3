package tile

import (
	"unsafe"

	"github.com/reprise/reprise/internal/ir"
	"github.com/reprise/reprise/internal/kernel"
)

// shortRun is the length below which runs cost more to set up than it does to
// look up each element's place in a table.
const shortRun = 6

// access is a kernel.Access in a layout. Its terms are the index and then the
// index of each bound.
type access struct {
	operand int // none for a Bool that is true wherever the bounds hold
	size    int
	shape   shape
	offsets []int // of each term
	limits  []int // of each bound

	// inner runs along the elements of the value's block and outer across its
	// rows. A value of shape perRow is a single such row.
	fixed, outer, inner Walk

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
	if a.shape == perRow {
		a.outer, a.inner = a.inner, a.outer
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

// move copies the elements that a picks in t to b, or from it if out is set.
func (m *Machine) move(a *access, t Tile, b Block, out bool) {
	t = a.span(t)
	length, step := a.inner.Run()
	if _, stride := a.outer.Run(); stride == 1 && step > 1 && t.Height > 1 && a.size == 4 && b.Stride > 0 && !a.adds {
		if columns, ok := m.corner(a, t); ok {
			columns.Stride = step * a.size
			if out {
				transpose(columns, b, t.Height, t.Width)
			} else {
				transpose(b, columns, t.Width, t.Height)
			}
			return
		}
	}
	m.seek(a, t)
	if a.scattered || length < shortRun && !a.inner.Linear() {
		m.moveElements(a, t, b, out)
	} else {
		m.moveRuns(a, t, b, out)
	}
}

// seek puts the cursors at the corner of a span. Their terms add up to a's.
func (m *Machine) seek(a *access, t Tile) {
	m.outer.start(a.offsets, len(a.offsets))
	m.outer.seek(&a.fixed, m.fixed)
	m.outer.seek(&a.outer, t.Row)
	m.inner.start(nil, len(a.offsets))
	m.inner.seek(&a.inner, t.Col)
}

// listRuns returns, for each run in a row of a span, its length and its terms.
func (m *Machine) listRuns(a *access, width int) []int {
	m.runs = m.runs[:0]
	for width > 0 {
		n := min(width, m.inner.left(&a.inner))
		m.runs = append(m.runs, n)
		for _, term := range m.inner.terms { //nolint:staticcheck // too few to call memmove for
			m.runs = append(m.runs, term)
		}
		m.inner.advance(&a.inner, n)
		width -= n
	}
	return m.runs
}

func (m *Machine) moveRuns(a *access, t Tile, b Block, out bool) {
	runs, base := m.listRuns(a, t.Width), m.base(a)
	steps := a.inner.strides[len(a.inner.sizes)-1]
	for i := range t.Height {
		row, terms := b.row(i), m.outer.terms
		start := terms[0] + m.rowShift(a, i)
		if a.limits != nil {
			clear(Slice[byte](row, t.Width*a.size))
		}
		for r, col := 0, 0; r < len(runs); r, col = r+1+len(terms), col+runs[r] {
			lo, hi := 0, runs[r]
			for j, limit := range a.limits {
				lo, hi = clip(lo, hi, terms[1+j]+runs[r+2+j], steps[1+j], limit)
			}
			if lo >= hi {
				continue
			}
			here := unsafe.Add(row, (col+lo)*a.size)
			there := unsafe.Add(base, (start+runs[r+1]+lo*steps[0])*a.size)
			if out {
				a.line(there, here, steps[0], 1, hi-lo)
			} else {
				a.line(here, there, 1, steps[0], hi-lo)
			}
		}
		m.outer.advance(&a.outer, 1)
	}
}

// clip narrows [lo, hi) to the j at which 0 ≤ start + j·step < limit.
func clip(lo, hi, start, step, limit int) (int, int) {
	if step < 0 {
		start, step = limit-1-start, -step
	}
	switch {
	case start >= limit || step == 0 && start < 0:
		return 0, 0
	case step == 0:
		return lo, hi
	case step == 1:
		return max(lo, -start), min(hi, limit-start)
	}
	return max(lo, (step-1-start)/step), min(hi, (limit-1-start)/step+1)
}

// moveElements works from a table of each term at each column.
func (m *Machine) moveElements(a *access, t Tile, b Block, out bool) {
	runs, terms, w := m.listRuns(a, t.Width), len(a.offsets), t.Width
	m.places = resize(m.places, (terms+1)*w)
	for term, step := range a.inner.strides[len(a.inner.sizes)-1] {
		table := m.places[term*w:]
		for r, col := 0, 0; r < len(runs); r += 1 + terms {
			for j := range runs[r] {
				table[col] = runs[r+1+term] + j*step
				col++
			}
		}
	}
	for i := range t.Height {
		start, places := m.outer.terms[0]+m.rowShift(a, i), m.places[:w]
		if a.scattered || a.limits != nil {
			start, places = 0, m.rowPlaces(a, i, w, start)
		}
		if out {
			a.put(m.base(a), b.row(i), start, places)
		} else {
			a.pick(b.row(i), m.base(a), start, places)
		}
		m.outer.advance(&a.outer, 1)
	}
}

// rowPlaces returns the index of each element in row i: negative if it is out
// of bounds.
func (m *Machine) rowPlaces(a *access, i, w, start int) []int {
	places := m.places[len(a.offsets)*w:][:w]
	for j, at := range m.places[:w] {
		places[j] = start + at
	}
	if a.scattered {
		for j, at := range Slice[int32](m.values[a.dynamic.Value].row(i), w) {
			places[j] += a.clamp(at)
		}
	}
	for b, limit := range a.limits {
		start := m.outer.terms[1+b]
		for j, at := range m.places[(1+b)*w:][:w] {
			if uint(start+at) >= uint(limit) {
				places[j] = none
			}
		}
	}
	return places
}

// index sets dst to the index of a at each point of t.
func (m *Machine) index(a *access, t Tile, dst Block) {
	t = a.span(t)
	m.seek(a, t)
	runs := m.listRuns(a, t.Width)
	_, step := a.inner.Run()
	for i := range t.Height {
		row := Slice[int32](dst.row(i), t.Width)
		for r := 0; r < len(runs); r += 2 {
			start := m.outer.terms[0] + runs[r+1]
			for j := range row[:runs[r]] {
				row[j] = int32(start + j*step)
			}
			row = row[runs[r]:]
		}
		m.outer.advance(&a.outer, 1)
	}
}
