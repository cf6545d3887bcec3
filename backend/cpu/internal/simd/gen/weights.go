package main

import (
	"fmt"
	"slices"
)

// vec4 is the number of lanes that shuffles work within.
const vec4 = 4

// prefetchLead is how many bytes past the next rows of weights a GEMV prefetches.
const prefetchLead = 2048

func weightRoutines() []routine {
	var rs []routine
	for f, name := range [...]string{f32: "f32", bf16: "bf16", f16: "f16"} {
		for _, r := range []struct {
			field, signature string
			body             func(*gen, format)
		}{
			{"narrow", "(dst []%s, a []float32)", (*gen).narrow},
			{"copyRows", "(dst []float32, dstRow int, w []%s, wRow, rows, cols int)", (*gen).copyRows},
			{"transpose", "(dst []float32, dstRow int, w []%s, wRow, rows, cols int)", (*gen).transpose},
			{"dots", "(dst []float32, dstRow int, x []float32, xRow int, w []%s, wRow, m, n, k, pace int)", (*gen).dots},
			{"axpys", "(dst, x []float32, xStep int, w []%s, wRow, k int)", (*gen).axpys},
			{"addProducts", "(c []float32, cRow int, x []float32, xRow, xStep int, w []%s, wRow, m, n, k int)", (*gen).addProducts},
		} {
			rs = append(rs, routine{name + "." + r.field, fmt.Sprintf(r.signature, goTypes[f]), func(g *gen) { r.body(g, format(f)) }})
		}
		if format(f) != f32 {
			rs = append(rs, halfArithmetic(name, format(f))...)
		}
	}
	return rs
}

// halfArithmetic widens, computes and rounds in one pass.
func halfArithmetic(name string, f format) (rs []routine) {
	for _, e := range []struct {
		name string
		o    opcode
	}{{"OpAdd", opAdd}, {"OpSub", opSub}, {"OpMul", opMul}} {
		rounded := func(g *gen, a, b vector) vector { return g.roundFor(f, g.op(e.o, a, b)) }
		rs = append(rs, routine{name + ".arithmetic[" + e.name + "]", "(dst, a, b []" + goTypes[f] + ")", func(g *gen) {
			g.withVectors(rounded, g.length("dst"), g.stream("dst", f), g.stream("a", f), g.stream("b", f))
		}})
	}
	return rs
}

// roundFor prepares v for a store, which itself rounds only to float16.
func (g *gen) roundFor(f format, v vector) vector {
	if f == bf16 {
		return g.roundToBFloat16(v)
	}
	return v
}

func (g *gen) narrow(f format) {
	dst, a := g.stream("dst", f), g.stream("a", f32)
	g.sweep(g.length("dst"), unroll, []stream{dst, a}, func(at place) { g.write(dst, at, g.roundFor(f, g.read(a, at))) })
}

func (g *gen) copyRows(f format) {
	g.eachRow(func(s []stream) {
		g.sweep(g.arg("cols"), g.tileVectors(), s, func(at place) { g.write(s[0], at, g.read(s[1], at)) })
	}, f, "dst", "w")
}

// transpose works in blocks of four rows by one vector, or element by element
// if the matrix is smaller than that.
func (g *gen) transpose(f format) {
	small, done := g.newLabel("small"), g.newLabel("done")
	dstRow, wRow := g.stride("dstRow", f32), g.stride("wRow", f)
	g.jumpIf(g.arg("rows"), less, vec4, small)
	g.jumpIf(g.arg("cols"), less, g.lanes(), small)

	dst, w := g.arg("dst"), g.arg("w")
	g.overlapping(g.arg("rows"), vec4, func(n word) {
		g.increase(dst, g.times(n, f32.size()))
		g.multiply(n, wRow)
		g.increase(w, n)
	}, func() {
		out, in := g.clone(dst), g.rows(w, wRow, f, vec4)
		g.overlapping(g.arg("cols"), g.lanes(), func(n word) {
			g.advance(in, g.times(n, f.size()))
			g.multiply(n, dstRow)
			g.increase(out, n)
		}, func() { g.transposeBlock(g.clone(out), dstRow, in) })
	})
	g.jump(done)

	g.label(small)
	dst, w = g.arg("dst"), g.arg("w")
	one := g.part(g.number(1))
	g.countDown(g.arg("rows"), 1, func() {
		out, in := g.clone(dst), g.clone(w)
		g.countDown(g.arg("cols"), 1, func() {
			g.storeLane(address{base: out}, g.load(f, address{base: in}, one))
			g.increase(out, dstRow)
			g.increaseBy(in, f.size())
		})
		g.increaseBy(dst, f32.size())
		g.increase(w, wRow)
	})
	g.label(done)
}

// overlapping covers n ≥ size elements with blocks of that size, of which the
// last may overlap the one before. Between blocks, move is given the distance,
// which it may destroy.
func (g *gen) overlapping(n word, size int, move func(distance word), block func()) {
	loop, done := g.newLabel("loop"), g.newLabel("done")
	g.increaseBy(n, -size)
	g.label(loop)
	block()
	g.jumpIf(n, equal, 0, done)
	distance := g.number(size)
	g.decrease(n, distance)
	g.unless(n, greaterEqual, 0, func() {
		g.increase(distance, n)
		g.decrease(n, n)
	})
	move(distance)
	g.jump(loop)
	g.label(done)
}

// transposeVec4s transposes each square of four vectors by a vec4.
func (g *gen) transposeVec4s(rows []vector) (columns []vector) {
	for _, zip := range []opcode{opZipLow, opZipHigh} {
		ab, cd := g.op(zip, rows[0], rows[1]), g.op(zip, rows[2], rows[3])
		columns = append(columns, g.op(opJoinLow, ab, cd), g.op(opJoinHigh, ab, cd))
	}
	return columns
}

func (g *gen) transposeBlock(out, stride word, in []stream) {
	columns := g.transposeVec4s([]vector{g.read(in[0], place{}), g.read(in[1], place{}), g.read(in[2], place{}), g.read(in[3], place{})})
	for j := range g.lanes() {
		g.storeVec4(address{base: out}, columns[j%vec4], j/vec4)
		g.increase(out, stride)
	}
}

// dots is the GEMV kernel. It takes four rows of weights at a time past all the rows of x.
func (g *gen) dots(f format) {
	w, wRow := g.arg("w"), g.stride("wRow", f)
	g.inBlocks(g.arg("n"), []int{vec4, 1}, func(cols int) {
		out, x, ahead := g.arg("dst"), g.arg("x"), g.plus(w, g.times(wRow, cols))
		g.inBlocks(g.arg("m"), []int{3, 2, 1}, func(rows int) {
			acc := g.dotsBlock(g.rows(x, g.stride("xRow", f32), f32, rows), g.rows(w, wRow, f, cols), ahead)
			for _, sums := range acc {
				g.storeSums(address{base: out}, sums)
				g.increase(out, g.stride("dstRow", f32))
			}
			g.increase(x, g.times(g.stride("xRow", f32), rows))
		})
		dst := g.arg("dst") // there is no register to keep it in
		g.increaseBy(dst, cols*f32.size())
		g.setArg("dst", dst)
		g.increase(w, g.times(wRow, cols))
	})
}

// dotsBlock also prefetches the memory after its rows of weights as one run, since rows are too short for
// the hardware prefetcher, and are usually contiguous. It moves ahead on by pace for each line of a row that it reads.
func (g *gen) dotsBlock(x, w []stream, ahead word) [][]vector {
	perLine := max(1, cacheLine/(g.lanes()*w[0].format.size()))

	acc := g.zeros(len(x), len(w))
	g.sweep(g.arg("k"), perLine, slices.Concat(x, w), func(at place) {
		if at.i == perLine-1 && at.part == nil {
			for line := range w {
				g.prefetch(address{base: ahead, offset: prefetchLead + line*cacheLine})
			}
			g.increase(ahead, g.arg("pace"))
		}
		var xs []vector
		for _, s := range x {
			xs = append(xs, g.read(s, at))
		}
		for j, s := range w {
			v := g.read(s, at)
			for i := range xs {
				g.addProduct(acc[i][j], xs[i], v)
			}
		}
	})
	return acc
}

// storeSums stores the sums of the lanes of up to four vectors, which are
// added in the same order. Adding zero hides that the zeros beyond a last part
// have turned −0 into +0 in some lanes.
func (g *gen) storeSums(out address, v []vector) {
	if len(v) < vec4 {
		for _, one := range v {
			g.storeLane(out, g.add(g.fold(opAdd, one, 1), g.zero()))
			out.offset += f32.size()
		}
		return
	}
	pair := func(a, b vector) vector {
		a, b = g.fold(opAdd, a, vec4), g.fold(opAdd, b, vec4)
		return g.add(g.op(opZipLow, a, b), g.op(opZipHigh, a, b))
	}
	ab, cd := pair(v[0], v[1]), pair(v[2], v[3])
	g.storeVec4(out, g.add(g.add(g.op(opJoinLow, ab, cd), g.op(opJoinHigh, ab, cd)), g.zero()), 0)
}

// axpys adds four rows in each pass over dst.
func (g *gen) axpys(f format) {
	x, xStep, w, wRow := g.arg("x"), g.stride("xStep", f32), g.arg("w"), g.stride("wRow", f)
	g.inBlocks(g.arg("k"), []int{vec4, 1}, func(rows int) {
		var scales []vector
		for range rows {
			scales = append(scales, g.broadcast(address{base: x}))
			g.increase(x, xStep)
		}
		dst, in := g.stream("dst", f32), g.rows(w, wRow, f, rows)
		g.sweep(g.length("dst"), 2, append(in, dst), func(at place) {
			sum := g.read(dst, at)
			for i, s := range in {
				g.addProduct(sum, scales[i], g.read(s, at))
			}
			g.write(dst, at, sum)
		})
		g.increase(w, g.times(wRow, rows))
	})
}

// addProducts is axpys for several rows of x, and up to a tile's width of c, which it keeps in registers.
func (g *gen) addProducts(f format) {
	g.byWidth(func(columns []place) {
		c, nextX := g.stream("c", f32), g.arg("x")
		g.inBlocks(g.arg("m"), []int{4, 3, 2, 1}, func(rows int) {
			acc, old := make([][]vector, rows), stream{base: g.clone(c.base)}
			for i := range acc {
				acc[i] = g.readRow(old, columns)
				g.increase(old.base, g.stride("cRow", f32))
			}
			x, xStep := g.rows(nextX, g.stride("xRow", f32), f32, rows), g.stride("xStep", f32)
			w, wRow := g.stream("w", f), g.stride("wRow", f)
			g.countDown(g.arg("k"), 1, func() { g.multiplyStep(acc, x, xStep, w, wRow, columns) })
			g.writeTile(c, g.stride("cRow", f32), acc, columns)
			g.increase(nextX, g.times(g.stride("xRow", f32), rows))
		})
	})
}
