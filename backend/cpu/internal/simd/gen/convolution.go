package main

import (
	"fmt"
	"slices"
)

func convolutionRoutines() []routine {
	input, kernel, output := winograd()
	rs := []routine{{"weighTaps", "(dst, a []float32, aOutput, aRow, aCol int, w []float32, rows, cols, outputs int)", (*gen).weighTaps}}
	for i, row := range kernel {
		rs = append(rs, routine{
			fmt.Sprintf("toKernels[%d]", i), "(dst []float32, dstStep int, a []float32, rows, cols int)",
			func(g *gen) { g.toKernels(row, kernel) },
		})
	}
	for _, t := range []struct {
		name string
		matrix
	}{{"ToInputs", input}, {"FromOutputs", output}, {"ToOutputs", output.transposed()}, {"FromKernels", kernel.transposed()}} {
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

// constants loads as many of m's elements as there are registers for, beside some inputs.
func (g *gen) constants(m matrix, inputs int) map[float64]vector {
	const temporaries = 4
	constants := map[float64]vector{}
	for i, row := range m {
		if i > 0 && mirrored(m[i-1], row) {
			continue
		}
		for _, c := range row {
			if c != 0 && c != 1 && constants[c] == 0 && len(constants) < g.vectorRegisters()-inputs-temporaries {
				constants[c] = g.float(c)
			}
		}
	}
	return constants
}

// transform multiplies columns of vectors by a matrix.
func (g *gen) transform(m matrix) {
	constants := g.constants(m, len(m[0]))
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
	g.writeProducts(columns.transposed(), constants, to, func(j int, own bool) vector {
		switch {
		case !own:
			return x[j]
		case loaded[j]:
			return g.read(from[j], place{})
		}
		return g.op(opOr, x[j], x[j])
	})
}

// A column gives its vector j: a copy that may be destroyed, if own is set.
type column func(j int, own bool) vector

// writeProducts stores m times a column.
func (g *gen) writeProducts(m matrix, constants map[float64]vector, to []stream, x column) {
	for i := 0; i < len(m); i++ {
		if i+1 == len(m) || !mirrored(m[i], m[i+1]) {
			g.write(to[i], place{}, g.combine(m[i], constants, x))
			continue
		}
		var halves [2]vector // of the even terms, and of the odd
		for half := range halves {
			row := slices.Clone(m[i])
			for j := 1 - half; j < len(row); j += 2 {
				row[j] = 0
			}
			halves[half] = g.combine(row, constants, x)
		}
		g.write(to[i], place{}, g.add(halves[0], halves[1]))
		g.write(to[i+1], place{}, g.sub(halves[0], halves[1]))
		i++
	}
}

// combine returns the dot product of a row and a column.
func (g *gen) combine(row []float64, constants map[float64]vector, x column) (sum vector) {
	start := slices.Index(row, 1)
	if start >= 0 {
		sum = x(start, true)
	}
	for j, weight := range row {
		if weight == 0 || j == start {
			continue
		}
		c := constants[weight]
		if c == 0 {
			c = g.float(weight)
		}
		if sum == 0 {
			sum = g.mul(c, x(j, false))
		} else {
			g.addProduct(sum, c, x(j, false))
		}
	}
	return sum
}

// toKernels combines a kernel's three rows of taps by some weights, and multiplies the result by m.
func (g *gen) toKernels(weights []float64, m matrix) {
	const side = 3
	constants := g.constants(append(matrix{weights}, m...), side+2)
	to, tap := g.rows(g.arg("dst"), g.stride("dstStep", f32), f32, len(m)), g.stride("cols", f32)
	from, toNext := g.rows(g.arg("a"), tap, f32, side*side), g.times(tap, side*side-1)
	g.countDown(g.arg("rows"), 1, func() {
		g.countDown(g.arg("cols"), g.lanes(), func() {
			var x []vector
			for j := range side {
				x = append(x, g.combine(weights, constants, func(i int, _ bool) vector { return g.read(from[i*side+j], place{}) }))
			}
			g.writeProducts(m, constants, to, func(j int, own bool) vector {
				if own {
					return g.op(opOr, x[j], x[j])
				}
				return x[j]
			})
			g.skip(slices.Concat(to, from), g.lanes())
		})
		g.advance(from, toNext)
	})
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
