package main

import (
	"slices"
)

func convolutionRoutines() []routine {
	input, kernel, output := winograd()
	rs := []routine{{"weighTaps", "(dst, a []float32, aOutput, aRow, aCol int, w []float32, rows, cols, outputs int)", (*gen).weighTaps}}
	for _, t := range []struct {
		name string
		matrix
	}{{"ToInputs", input}, {"ToKernels", kernel}, {"FromOutputs", output}, {"ToOutputs", output.transposed()}, {"FromKernels", kernel.transposed()}} {
		rs = append(rs, routine{
			"transforms[" + t.name + "]",
			"(dst []float32, dstStep, dstRow int, a []float32, aStep, aRow, rows, cols int)",
			func(g *gen) { g.transform(t.matrix) },
		})
	}
	return rs
}

// A matrix is a list of rows.
type matrix [][]float64

func (m matrix) transposed() matrix {
	t := make(matrix, len(m[0]))
	for j := range t {
		for _, row := range m {
			t[j] = append(t[j], row[j])
		}
	}
	return t
}

// winograd returns the matrices of Winograd's F(4, 3), by the Toom-Cook construction: the four outputs
// of three taps w over six inputs x are output·(kernel·w ⊙ input·x). Its points are 0, ±a, ±b and ∞.
// With these values of a and b it rounds far less than with the customary 1 and 2.
func winograd() (input, kernel, output matrix) {
	const a, b = 5.0 / 8, 3.0 / 2
	points := []float64{0, a, -a, b, -b}
	// vanishing returns the coefficients of the monic polynomial with some roots.
	vanishing := func(roots []float64) []float64 {
		c := []float64{1, 0, 0, 0, 0, 0}
		for _, root := range roots {
			for i := len(c) - 1; i > 0; i-- {
				c[i] = c[i-1] - root*c[i]
			}
			c[0] *= -root
		}
		return c
	}
	for i, p := range points {
		others, scale := slices.Delete(slices.Clone(points), i, i+1), 1.0
		for _, q := range others {
			scale /= p - q
		}
		input, kernel = append(input, vanishing(others)), append(kernel, []float64{1, p, p * p})
		output = append(output, []float64{scale, scale * p, scale * p * p, scale * p * p * p})
	}
	return append(input, vanishing(points)), append(kernel, []float64{0, 0, 1}), append(output, []float64{0, 0, 0, 1}).transposed()
}

// mirrored reports whether two lines of a matrix belong to opposite points: their odd elements differ in sign.
func mirrored(p, q []float64) bool {
	for i := range p {
		if q[i] != p[i]*float64(1-i%2*2) {
			return false
		}
	}
	return true
}

// transform multiplies columns of vectors by a matrix.
func (g *gen) transform(m matrix) {
	const temporaries = 4
	constants := map[float64]vector{} // those that there are registers for
	for i, row := range m {
		if i > 0 && mirrored(m[i-1], row) {
			continue
		}
		for _, c := range row {
			if c != 0 && c != 1 && constants[c] == 0 && len(constants) < g.vectorRegisters()-len(m[0])-temporaries {
				constants[c] = g.float(c)
			}
		}
	}
	g.countDown(g.arg("rows"), 1, func() {
		dst, a := g.arg("dst"), g.arg("a")
		to, from := g.rows(dst, g.stride("dstStep", f32), f32, len(m)), g.rows(a, g.stride("aStep", f32), f32, len(m[0]))
		g.setArg("dst", g.plus(dst, g.stride("dstRow", f32)))
		g.setArg("a", g.plus(a, g.stride("aRow", f32)))
		g.countDown(g.arg("cols"), g.lanes(), func() {
			g.transformColumn(m, constants, to, from)
			g.skip(slices.Concat(to, from), g.lanes())
		})
	})
}

// transformColumn does the work that opposite points have in common once.
func (g *gen) transformColumn(m matrix, constants map[float64]vector, to, from []stream) {
	columns := m.transposed()
	x, loaded := make([]vector, len(from)), slices.Repeat([]bool{true}, len(from))
	for j := 0; j < len(x); j++ {
		if x[j] = g.read(from[j], place{}); j+1 < len(x) && mirrored(columns[j], columns[j+1]) {
			next := g.read(from[j+1], place{})
			x[j], x[j+1], loaded[j], loaded[j+1] = g.add(x[j], next), g.sub(x[j], next), false, false
			for i := range columns[j] { // even rows take the sum, and odd ones the difference
				columns[j+1][i] = columns[j][i] * float64(i%2)
				columns[j][i] *= float64(1 - i%2)
			}
			j++
		}
	}
	m = columns.transposed()

	// combine returns the sum of every step-th term of a row.
	combine := func(row []float64, first, step int) (sum vector) {
		start := -1
		for j := first; j < len(row); j += step {
			if row[j] == 1 && loaded[j] { // a load is a copy, which the sum may destroy
				start = j
			}
		}
		if start >= 0 {
			sum = g.read(from[start], place{})
		}
		for j := first; j < len(row); j += step {
			if row[j] == 0 || j == start {
				continue
			}
			c := constants[row[j]]
			if c == 0 {
				c = g.float(row[j])
			}
			if sum == 0 {
				sum = g.mul(c, x[j])
			} else {
				g.addProduct(sum, c, x[j])
			}
		}
		return sum
	}
	for i := 0; i < len(m); i++ {
		if i+1 == len(m) || !mirrored(m[i], m[i+1]) {
			g.write(to[i], place{}, combine(m[i], 0, 1))
			continue
		}
		even, odd := combine(m[i], 0, 2), combine(m[i], 1, 2)
		g.write(to[i], place{}, g.add(even, odd))
		g.write(to[i+1], place{}, g.sub(even, odd))
		i++
	}
}

// weighTaps keeps a few outputs in registers, and goes through the taps once for them all.
func (g *gen) weighTaps() {
	dst, a := g.stream("dst", f32), g.arg("a")
	g.inBlocks(g.arg("outputs"), []int{6, 4, 3, 2, 1}, func(outputs int) {
		acc, w, row := g.zeros(1, outputs)[0], g.stream("w", f32), g.clone(a)
		g.countDown(g.arg("rows"), 1, func() {
			in, aCol := g.rows(row, g.stride("aOutput", f32), f32, outputs), g.stride("aCol", f32)
			g.countDown(g.arg("cols"), 1, func() {
				weight := g.read(w, place{})
				for i, s := range in {
					g.addProduct(acc[i], weight, g.read(s, place{}))
				}
				g.advance(in, aCol)
				g.skip([]stream{w}, g.lanes())
			})
			g.increase(row, g.stride("aRow", f32))
		})
		for i, v := range acc {
			g.write(dst, place{i: i}, v)
		}
		g.skip([]stream{dst}, outputs*g.lanes())
		g.increase(a, g.times(g.stride("aOutput", f32), outputs))
	})
}
