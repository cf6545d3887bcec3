package vksim

import "slices"

// eachSubgroup runs an instruction for each subgroup that is active, given its lanes.
func (w *workgroup) eachSubgroup(in instruction, run func(in instruction, lanes []int)) {
	size := min(w.subgroup, w.size)
	for lanes := range slices.Chunk(w.active, size) {
		if len(lanes) < size || lanes[0]%size != 0 || lanes[size-1] != lanes[0]+size-1 {
			failf("only part of a subgroup reaches instruction %d", in.op)
		}
		run(in, lanes)
	}
}

var combiners = map[uint32]func(x, y uint32) word{
	opGroupNonUniformIAdd: wordwise[opIAdd], opGroupNonUniformFAdd: wordwise[opFAdd],
	opGroupNonUniformIMul: wordwise[opIMul], opGroupNonUniformFMul: wordwise[opFMul],
	opGroupNonUniformUMax: func(x, y uint32) word { return word(max(x, y)) },
}

func (w *workgroup) acrossSubgroup(in instruction, lanes []int) {
	own := func(id uint32) []word { return w.register(id)[lanes[0]:][:len(lanes)] }
	switch out := own(in.result); in.op {
	case opGroupNonUniformElect:
		fill(out, 0)
		out[0] = 1
	case opGroupNonUniformShuffleXor:
		for i := range out {
			out[i] = undefined
			if other := i ^ int(w.ids[in.args[2]].constant); other < len(out) {
				out[i] = own(in.args[1])[other]
			}
		}
	default:
		terms, combine := own(in.args[2]), combiners[in.op]
		total := terms[0]
		for _, x := range terms[1:] {
			total = combine(uint32(total), uint32(x)) | (total|x)&undefined
		}
		fill(out, total)
	}
}

// matrix is one that a subgroup holds. Its elements are dealt to the lanes, row by row.
type matrix struct {
	*typ
	words         []word
	lanes, stride int
}

func (w *workgroup) matrix(id uint32, lanes []int) matrix {
	if len(lanes) < w.subgroup || w.dispatch.Subgroup == 0 {
		failf("a cooperative matrix needs full subgroups")
	}
	return matrix{w.ids[id].typ, w.register(id)[lanes[0]:], len(lanes), w.size}
}

func (m matrix) at(row, col int) *word {
	i := row*m.cols + col
	return &m.words[i/m.lanes*m.stride+i%m.lanes]
}

// moveMatrix loads one from shared memory, or stores one there.
func (w *workgroup) moveMatrix(in instruction, lanes []int) {
	pointer, id, rest, stores := in.args[0], in.result, in.args[1:], in.op == opCooperativeMatrixStoreKHR
	if stores {
		id, rest = rest[0], rest[1:]
	}
	m, byColumns := w.matrix(id, lanes), w.ids[rest[0]].constant == layoutColumnMajor
	lines, length, size := m.rows, m.cols, m.elem.bits/8
	if byColumns {
		lines, length = length, lines
	}
	pointers := w.register(pointer)[lanes[0]:][:len(lanes)]
	start, stride := 4*int(pointers[0]), 4*int(w.ids[rest[1]].constant)*w.ids[pointer].typ.elem.words
	if slices.Min(pointers) != slices.Max(pointers) {
		failf("a subgroup disagrees on the address of a matrix")
	}
	if align := min(16, length*size); start%align != 0 || stride%align != 0 || stores && stride == 0 {
		failf("a matrix starts at byte %d, with a stride of %d", start, stride)
	}
	// Any of the subgroup's lanes may touch any element, so it is a user apart from them.
	cells, user := w.shared[w.ids[pointer].variable], 1+w.size+lanes[0]
	for line := range lines {
		for i := range length {
			row, col := line, i
			if byColumns {
				row, col = i, line
			}
			element, at := m.at(row, col), start+line*stride+i*size
			if cell := w.use(cells, at/4, user, stores); stores {
				*cell = *element // only matrices of 32-bit floats are stored
			} else {
				*element = word(uint32(*cell)>>(at%4*8))&(1<<m.elem.bits-1) | *cell&undefined
			}
		}
	}
}

// mulAdd takes 16-bit floats into floats, or signed bytes into integers.
func (w *workgroup) mulAdd(in instruction, lanes []int) {
	a, b, c, out := w.matrix(in.args[0], lanes), w.matrix(in.args[1], lanes), w.matrix(in.args[2], lanes), w.matrix(in.result, lanes)
	if a.rows != c.rows || b.cols != c.cols || a.cols != b.rows || !a.elem.float && in.args[3] != signedMatrixFlags {
		failf("matrices of %d×%d, %d×%d and %d×%d do not suit", a.rows, a.cols, b.rows, b.cols, c.rows, c.cols)
	}
	rows, undefinedRows := a.lines(a.rows, a.cols, a.at)
	cols, undefinedCols := b.lines(b.cols, b.rows, func(col, row int) *word { return b.at(row, col) })
	for i, row := range rows {
		for j, col := range cols {
			dot := 0.0
			for k, x := range row {
				dot += x * col[k]
			}
			old := *c.at(i, j)
			sum := word(uint32(old) + uint32(int32(dot)))
			if c.elem.float {
				sum = ofFloat(float32(dot + float64(float(uint32(old)))))
			}
			*out.at(i, j) = sum | (old|undefinedRows[i]|undefinedCols[j])&undefined
		}
	}
}

// lines returns the numbers in some rows or columns, and for each the union of its flags.
func (m matrix) lines(count, length int, at func(line, i int) *word) (lines [][]float64, flags []word) {
	lines, flags = slices.Collect(slices.Chunk(make([]float64, count*length), length)), make([]word, count)
	for n, line := range lines {
		for i := range line {
			x := *at(n, i)
			if flags[n], line[i] = flags[n]|x, float64(int8(x)); m.elem.float {
				line[i] = float64(half(uint32(x)))
			}
		}
	}
	return lines, flags
}
