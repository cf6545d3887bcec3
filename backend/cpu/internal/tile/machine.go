package tile

import "unsafe"

// Machine runs programs. It belongs to one thread, and keeps its memory from
// one program to the next. The zero value is ready to use.
type Machine struct {
	// In and Out have a block for each of the program's inputs and outputs,
	// which the caller points at a tile's first element before running it.
	In, Out []Block

	p        *Program
	operands []unsafe.Pointer
	fixed    int
	values   []Block
	memory   []byte

	// Working space for accesses.
	outer, inner    cursor
	patches, places []int
}

// Begin makes p the machine's program, at one position on the Fixed axis, and
// computes the values that are the same in all tiles there.
func (m *Machine) Begin(p *Program, operands []unsafe.Pointer, fixed int) {
	m.p, m.operands, m.fixed = p, operands, fixed
	if len(m.memory) < p.bytes {
		m.memory = Aligned(p.bytes)
	}
	if n := len(p.code) + len(p.stores); len(m.values) < n {
		m.values, m.In, m.Out = make([]Block, n), make([]Block, n), make([]Block, n)
	}
	m.execute(p.hoisted, Tile{Height: 1, Width: 1})
}

// Run runs the program on one tile.
func (m *Machine) Run(t Tile) {
	m.execute(m.p.body, t)
	for _, s := range m.p.stores {
		if m.allowed(s) {
			m.store(s, t)
		}
	}
}

// Forget drops the machine's pointers to operands, so that they can be collected.
func (m *Machine) Forget() {
	if m.p != nil {
		m.p, m.operands = nil, nil
		clear(m.values)
		clear(m.In)
		clear(m.Out)
	}
}

func (m *Machine) execute(list []int, t Tile) {
	for _, i := range list {
		in := &m.p.code[i]
		h, w := in.shape.size(t.Height, t.Width)
		var dst Block
		switch in.action {
		case compute:
			dst = m.destination(in, t, w)
			m.compute(in, dst, h, w)
		case load:
			dst = m.load(in, t, h, w)
		case input:
			dst = m.In[in.port]
		case choose:
			dst = m.values[in.args[2-*(*byte)(m.values[in.args[0]].Data)]]
		case fold:
			dst = m.destination(in, t, w)
			in.fn(dst, m.values[in.args[0]], m.values[in.args[len(in.args)-1]], Block{}, t.Height, t.Width)
		case index:
			dst = m.destination(in, t, w)
			m.index(in.access, t, dst)
		case constant:
			dst = m.destination(in, t, w)
			*(*[8]byte)(dst.Data) = in.bits
		}
		if in.shape&perRow == 0 {
			dst.Stride = 0
		}
		m.values[i] = dst
	}
}

// destination returns the memory in which to compute a value w elements wide.
func (m *Machine) destination(in *instr, t Tile, w int) Block {
	if s := in.sink; s != nil && m.allowed(s) {
		if b, ok := m.place(s, t); ok && !m.packs(in, b, w) {
			return b
		}
	}
	return Block{unsafe.Pointer(&m.memory[in.register]), w * in.size}
}

// packs reports whether a value is better in a register than in place in b: if its rows are
// short and have gaps, and so would cost many ops a call each.
func (m *Machine) packs(in *instr, b Block, w int) bool {
	return w <= 32 && in.shape == full && b.Stride != w*in.size && len(m.p.body) > 3
}

// compute applies an elementwise function, in one run if no block has gaps.
func (m *Machine) compute(in *instr, dst Block, h, w int) {
	var args [3]Block
	dense := dst.Stride == w*in.size
	for i, arg := range in.args {
		args[i] = m.values[arg]
		dense = dense && args[i].Stride == w*in.steps[i]
	}
	if dense {
		h, w = 1, h*w
	}
	in.fn(dst, args[0], args[1], args[2], h, w)
}

func (m *Machine) load(in *instr, t Tile, h, w int) Block {
	src, ok := m.locate(in.access, t)
	if ok && !in.copied && !m.packs(in, src, w) {
		return src
	}
	dst := m.destination(in, t, w)
	if ok {
		bySize[in.size].copy(dst, src, Block{}, Block{}, h, w)
	} else {
		m.move(in.access, t, dst, false)
	}
	return dst
}

func (m *Machine) allowed(s *store) bool {
	return s.guard == none || *(*byte)(m.values[s.guard].Data) != 0
}

// place returns the memory that a store fills, if that is a block.
func (m *Machine) place(s *store, t Tile) (Block, bool) {
	if s.access == nil {
		return m.Out[s.port], true
	}
	return m.locate(s.access, t)
}

func (m *Machine) store(s *store, t Tile) {
	src, size := m.values[s.value], m.p.code[s.value].size
	dst, ok := m.place(s, t)
	switch {
	case !ok || s.access != nil && s.access.adds:
		m.move(s.access, t, src, true)
	case dst.Data != src.Data:
		h, w := s.shape.size(t.Height, t.Width)
		if dst.Stride == w*size && src.Stride == w*size {
			h, w = 1, h*w
		}
		bySize[size].copy(dst, src, Block{}, Block{}, h, w)
	}
}
