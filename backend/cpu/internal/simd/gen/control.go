package main

import (
	"fmt"
	"math"
	"math/bits"
)

// gen adds loops and shorthands to a machine.
type gen struct {
	machine
	labels int
}

func (g *gen) newLabel(kind string) string {
	g.labels++
	return fmt.Sprintf("%s%d", kind, g.labels)
}

// unless skips body if w stands in relation r to n.
func (g *gen) unless(w word, r relation, n int, body func()) {
	skip := g.newLabel("skip")
	g.jumpIf(w, r, n, skip)
	body()
	g.label(skip)
}

// countDown runs body and takes step from n, for as long as n ≥ step.
func (g *gen) countDown(n word, step int, body func()) {
	g.unless(n, less, step, func() {
		loop := g.newLabel("loop")
		g.label(loop)
		body()
		g.increaseBy(n, -step)
		g.jumpIf(n, greaterEqual, step, loop)
	})
}

// inBlocks uses up n in blocks of the given sizes, the last of which is 1.
func (g *gen) inBlocks(n word, sizes []int, body func(size int)) {
	for _, size := range sizes {
		g.countDown(n, size, func() { body(size) })
	}
}

// stride loads a count of elements, as bytes.
func (g *gen) stride(name string, f format) word {
	w := g.arg(name)
	g.shiftWord(w, bits.TrailingZeros(uint(f.size())))
	return w
}

func (g *gen) times(w word, n int) word {
	product := g.number(n)
	g.multiply(product, w)
	return product
}

// A stream is a row of elements that a sweep walks along. Streams with
// different indexes may share a base.
type stream struct {
	base, index word
	format      format
}

func (g *gen) stream(name string, f format) stream { return stream{base: g.arg(name), format: f} }

func (s stream) address() address { return address{base: s.base, index: s.index} }

// rows returns n streams, stride apart, from a copy of start. One base serves
// up to three of them, to spare registers and additions.
func (g *gen) rows(start, stride word, f format, n int) []stream {
	indexes := []word{0, stride}
	if n%3 == 0 {
		indexes = append(indexes, g.plus(stride, stride))
	}
	rows := []stream{{base: g.clone(start), format: f}}
	for i := 1; i < n; i++ {
		s := rows[i-1]
		if i%len(indexes) == 0 {
			s.base = g.plus(s.base, s.index)
			g.increase(s.base, stride)
		}
		s.index = indexes[i%len(indexes)]
		rows = append(rows, s)
	}
	return rows
}

// advance moves streams on by a number of bytes.
func (g *gen) advance(streams []stream, by word) {
	for _, s := range streams {
		if s.index == 0 {
			g.increase(s.base, by)
		}
	}
}

// skip moves streams on by n elements.
func (g *gen) skip(streams []stream, n int) {
	for _, s := range streams {
		if s.index == 0 {
			g.increaseBy(s.base, n*s.format.size())
		}
	}
}

// A place is the i'th vector from where streams stand, or a part of it.
type place struct {
	i    int
	part *part
}

func (g *gen) locate(s stream, at place) address {
	return address{s.base, s.index, at.i * g.lanes() * s.format.size()}
}

func (g *gen) read(s stream, at place) vector { return g.load(s.format, g.locate(s, at), at.part) }

func (g *gen) write(s stream, at place, v vector) { g.store(s.format, g.locate(s, at), v, at.part) }

// sweep runs body for each vector in n elements of the streams: unroll at a
// time, then singly, then for a last part. It uses up n and the streams.
func (g *gen) sweep(n word, unroll int, streams []stream, body func(at place)) {
	sizes := []int{unroll * g.lanes(), g.lanes()}
	if unroll == 1 {
		sizes = sizes[1:]
	}
	g.inBlocks(n, sizes, func(size int) {
		for i := range size / g.lanes() {
			body(place{i: i})
		}
		g.skip(streams, size)
	})
	g.unless(n, equal, 0, func() { body(place{part: g.part(n)}) })
}

// fold combines the upper half of v's lanes with the lower until n are left.
// The other lanes then have those results too.
func (g *gen) fold(o opcode, v vector, n int) vector {
	for half := g.lanes() / 2; half >= n; half /= 2 {
		v = g.op(o, v, g.lowerLanes(v, half))
	}
	return v
}

// zeros returns a matrix of accumulators.
func (g *gen) zeros(rows, cols int) [][]vector {
	acc := make([][]vector, rows)
	for i := range acc {
		for range cols {
			acc[i] = append(acc[i], g.zero())
		}
	}
	return acc
}

func (g *gen) float(x float64) vector { return g.bits(math.Float32bits(float32(x))) }
func (g *gen) add(a, b vector) vector { return g.op(opAdd, a, b) }
func (g *gen) sub(a, b vector) vector { return g.op(opSub, a, b) }
func (g *gen) mul(a, b vector) vector { return g.op(opMul, a, b) }
func (g *gen) div(a, b vector) vector { return g.op(opDiv, a, b) }

// fma returns a·b + c in the register of c, whose value is lost.
func (g *gen) fma(a, b, c vector) vector {
	g.addProduct(c, a, b)
	return c
}
