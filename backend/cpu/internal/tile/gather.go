package tile

import (
	"unsafe"

	"github.com/reprise/reprise/backend/cpu/internal/simd"
)

// shortRun is the length below which runs cost more to set up than it does to
// look up each element's place in a table.
const shortRun = 6

// move copies the elements that a picks in t to b, or from it if out is set. It
// takes the first of these that applies: a transpose, one strided copy, a copy for each row, one clipped copy,
// a table of each element's index, a gather for each run, or a strided copy for each patch.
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
	if step > 1 && m.moveStrided(a, t, b, out) {
		return
	}
	if a.dynamic.Limit > 0 && !a.scattered && a.limits == nil && step == 1 && a.inner.Linear() && a.outer.Linear() {
		m.movePickedRows(a, t, b, out)
		return
	}
	m.seek(a, t)
	switch {
	case a.limits != nil && a.dynamic.Limit == 0 && a.inner.Linear() && a.outer.Linear() && m.moveClipped(a, t, b):
	case length < shortRun && !a.inner.Linear() || a.scattered && a.limits != nil:
		m.moveElements(a, t, b, out)
	case a.scattered:
		m.moveLookups(a, t, b, out)
	default:
		m.movePatches(a, t, b, out)
	}
}

// movePickedRows moves contiguous rows that have an index each, as an embedding's do.
// The processor cannot guess where the next row is, so it is told.
func (m *Machine) movePickedRows(a *access, t Tile, b Block, out bool) {
	const ahead = 1024 // bytes, by which it has seen that a row goes on
	start := a.offsets[0] + a.fixed.At(m.fixed) + a.outer.At(t.Row) + t.Col
	_, stride := a.outer.Run()
	row := func(i int) unsafe.Pointer { return unsafe.Add(m.base(a), (start+i*stride+m.rowShift(a, i))*a.size) }
	for i := range t.Height {
		if i+1 < t.Height {
			simd.Prefetch(Slice[byte](row(i+1), min(t.Width*a.size, ahead)))
		}
		if here, there := (strided{b.row(i), 0, 1}), (strided{row(i), 0, 1}); out {
			a.patch(there, here, 1, t.Width)
		} else {
			a.patch(here, there, 1, t.Width)
		}
	}
}

// moveLookups moves each run of elements that have indices of their own.
func (m *Machine) moveLookups(a *access, t Tile, b Block, out bool) {
	list, base := m.listPatches(a, t.Width, false), m.base(a)
	l := lookup{stride: a.dynamic.Stride, limit: a.dynamic.Limit}
	_, l.step = a.inner.Run()
	for i := range t.Height {
		indices := Slice[int32](m.values[a.dynamic.Value].row(i), t.Width)
		for p, col := list, 0; len(p) > 0; p, col = p[patchTerms+1:], col+p[patchLength] {
			here, there := unsafe.Add(b.row(i), col*a.size), unsafe.Add(base, (m.outer.terms[0]+p[patchTerms])*a.size)
			if l.indices = indices[col:][:p[patchLength]]; out {
				a.scatter(there, here, l)
			} else {
				a.gather(here, there, l)
			}
		}
		m.outer.advance(&a.outer, 1)
	}
}

// moveStrided moves a span as one patch, and reports whether a is affine all over it.
func (m *Machine) moveStrided(a *access, t Tile, b Block, out bool) bool {
	corner, ok := m.corner(a, t)
	if !ok {
		return false
	}
	_, step := a.inner.Run()
	here, there := strided{b.Data, b.Stride / a.size, 1}, strided{corner.Data, corner.Stride / a.size, step}
	rows, cols := t.Height, t.Width
	if here.stride == cols && there.stride == cols*step {
		rows, cols = 1, rows*cols
	}
	if out {
		a.patch(there, here, rows, cols)
	} else {
		a.patch(here, there, rows, cols)
	}
	return true
}

// seek puts the cursors at the corner of a span. Their terms add up to a's.
func (m *Machine) seek(a *access, t Tile) {
	m.outer.start(a.offsets, len(a.offsets))
	m.outer.seek(&a.fixed, m.fixed)
	m.outer.seek(&a.outer, t.Row)
	m.inner.start(nil, len(a.offsets))
	m.inner.seek(&a.inner, t.Col)
}

// A row of a span is cut into patches: some whole runs of equal length that are
// evenly spaced, or part of one. A list of them has for each these fields, and
// then its terms.
const (
	patchLength = iota
	patchRuns
	patchTerms
)

// listPatches returns the patches in a row. Unless stacked, each is one run.
func (m *Machine) listPatches(a *access, width int, stacked bool) []int {
	list, w := m.patches[:0], &a.inner
	length, _ := w.Run()
	for width > 0 {
		n, runs := min(width, m.inner.left(w)), 1
		if above := len(w.sizes) - 2; stacked && n == length {
			runs = min(width/n, w.sizes[above]-m.inner.coords[above])
		}
		list = append(append(list, n, runs), m.inner.terms...)
		if runs > 1 {
			m.inner.coords[len(w.sizes)-2] += runs - 1
			m.inner.shift(w.strides[len(w.sizes)-2], runs-1)
		}
		m.inner.advance(w, n)
		width -= n * runs
	}
	m.patches = list
	return list
}

// moveClipped loads a span that is one patch, and reports whether its bounds leave a rectangle of it, as padding does.
func (m *Machine) moveClipped(a *access, t Tile, b Block) bool {
	steps, strides, terms := a.inner.strides[0], a.outer.strides[0], m.outer.terms
	left, right, top, bottom := 0, t.Width, 0, t.Height
	for j, limit := range a.limits {
		switch at := terms[1+j] + m.inner.terms[1+j]; {
		case steps[1+j] == 0:
			top, bottom = clip(top, bottom, at, strides[1+j], limit)
		case strides[1+j] == 0:
			left, right = clip(left, right, at, steps[1+j], limit)
		default:
			return false
		}
	}
	if row := t.Width * a.size; b.Stride == row {
		clear(Slice[byte](b.Data, t.Height*row))
	} else {
		for i := range t.Height {
			clear(Slice[byte](b.row(i), row))
		}
	}
	if left < right && top < bottom {
		from := terms[0] + m.inner.terms[0] + top*strides[0] + left*steps[0]
		a.patch(strided{unsafe.Add(b.row(top), left*a.size), b.Stride / a.size, 1},
			strided{unsafe.Add(m.base(a), from*a.size), strides[0], steps[0]}, bottom-top, right-left)
	}
	return true
}

// movePatches clips each patch to the bounds, and copies what is left.
func (m *Machine) movePatches(a *access, t Tile, b Block, out bool) {
	list, base, last := m.listPatches(a, t.Width, a.stacks), m.base(a), len(a.inner.sizes)-1
	steps, strides := a.inner.strides[last], a.inner.strides[max(last-1, 0)]
	for i := range t.Height {
		row, terms := b.row(i), m.outer.terms
		start := terms[0] + m.rowShift(a, i)
		if a.limits != nil {
			clear(Slice[byte](row, t.Width*a.size))
		}
		for p, col := list, 0; len(p) > 0; p, col = p[patchTerms+len(terms):], col+p[patchLength]*p[patchRuns] {
			left, right, top, bottom := 0, p[patchLength], 0, p[patchRuns]
			for j, limit := range a.limits {
				if at := terms[1+j] + p[patchTerms+1+j]; steps[1+j] != 0 {
					left, right = clip(left, right, at, steps[1+j], limit)
				} else {
					top, bottom = clip(top, bottom, at, strides[1+j], limit)
				}
			}
			if left >= right || top >= bottom {
				continue
			}
			here := strided{unsafe.Add(row, (col+top*p[patchLength]+left)*a.size), p[patchLength], 1}
			there := strided{unsafe.Add(base, (start+p[patchTerms]+top*strides[0]+left*steps[0])*a.size), strides[0], steps[0]}
			if out {
				a.patch(there, here, bottom-top, right-left)
			} else {
				a.patch(here, there, bottom-top, right-left)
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
	list, terms, w := m.listPatches(a, t.Width, false), len(a.offsets), t.Width
	m.places = resize(m.places, (terms+1)*w)
	for term, step := range a.inner.strides[len(a.inner.sizes)-1] {
		table := m.places[term*w:]
		for p, col := list, 0; len(p) > 0; p = p[patchTerms+terms:] {
			for j := range p[patchLength] {
				table[col] = p[patchTerms+term] + j*step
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
	list := m.listPatches(a, t.Width, false)
	_, step := a.inner.Run()
	for i := range t.Height {
		row := Slice[int32](dst.row(i), t.Width)
		for p := list; len(p) > 0; p = p[patchTerms+1:] {
			start := m.outer.terms[0] + m.rowShift(a, i) + p[patchTerms]
			simd.Ramp(row[:p[patchLength]], int32(start), int32(step))
			row = row[p[patchLength]:]
		}
		if a.scattered {
			row = Slice[int32](dst.row(i), t.Width)
			for j, at := range Slice[int32](m.values[a.dynamic.Value].row(i), t.Width) {
				row[j] += int32(a.clamp(at))
			}
		}
		m.outer.advance(&a.outer, 1)
	}
}
