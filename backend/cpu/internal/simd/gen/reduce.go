package main

import "math"

func reduceRoutines() []routine {
	whole := func(field string, o opcode) routine {
		return routine{field, "(a []float32) float32", func(g *gen) {
			g.result(g.reduceStream(o, g.length("a"), g.stream("a", f32)))
		}}
	}
	byRow := func(field string, o opcode) routine {
		return routine{field, "(dst, a []float32, aRow, cols int)", func(g *gen) {
			dst, a, aRow := g.arg("dst"), g.arg("a"), g.stride("aRow", f32)
			g.countDown(g.length("dst"), 1, func() {
				g.storeLane(address{base: dst}, g.reduceStream(o, g.arg("cols"), stream{base: g.clone(a)}))
				g.increaseBy(dst, f32.size())
				g.increase(a, aRow)
			})
		}}
	}
	return []routine{
		whole("sum", opAdd), whole("maxOf", opMax), whole("minOf", opMin), whole("product", opMul),
		byRow("sumRows", opAdd), byRow("maxRows", opMax), byRow("minRows", opMin),
		{"dot", "(a, b []float32) float32", (*gen).dot},
		{"sumProducts", "(a, b []float32) float32", (*gen).sumProducts},
		{"expSum", "(dst, a []float32, shift, scale float32) float32", (*gen).expSum},
	}
}

var intIdentities = map[opcode]uint32{opAddInt: 0, opMulInt: 1, opMaxInt: signBit, opMinInt: signBit - 1, opMaxBytes: 0, opMinBytes: math.MaxUint32}

var longIdentities = map[opcode]uint64{opAddInt64: 0, opMaxInt64: 1 << 63, opMinInt64: 1<<63 - 1}

var identities = map[opcode]float64{opAdd: 0, opMax: math.Inf(-1), opMin: math.Inf(1), opMul: 1}

// identity returns the value with which a reduction starts.
func (g *gen) identity(o opcode) vector {
	if x, ok := identities[o]; ok {
		return g.float(x)
	}
	if x, ok := longIdentities[o]; ok {
		return g.bits64(x)
	}
	return g.bits(intIdentities[o])
}

// reduce has step gather n elements of the streams into four accumulators,
// which hide its latency, and then combines those in the first element.
func (g *gen) reduce(o opcode, n word, streams []stream, step func(acc vector, at place)) vector {
	var acc [4]vector
	for i := range acc {
		acc[i] = g.identity(o)
	}
	g.sweep(n, len(acc), streams, func(at place) { step(acc[at.i], at) })
	_, long := longIdentities[o]
	return g.fold(o, g.op(o, g.op(o, acc[0], acc[1]), g.op(o, acc[2], acc[3])), pick(long, 2, 1))
}

func (g *gen) reduceStream(o opcode, n word, a stream) vector {
	return g.reduce(o, n, []stream{a}, func(acc vector, at place) {
		v := g.read(a, at)
		if at.part != nil && o != opAdd && o != opAddInt {
			v = g.where(g.inPart(at.part), v, g.identity(o))
		}
		g.update(o, acc, v)
	})
}

func (g *gen) dot() {
	a, b := g.stream("a", f32), g.stream("b", f32)
	g.result(g.reduce(opAdd, g.length("a"), []stream{a, b}, func(acc vector, at place) {
		g.addProduct(acc, g.read(a, at), g.read(b, at))
	}))
}

func (g *gen) sumProducts() {
	a, b := g.stream("a", f32), g.stream("b", f32)
	g.result(g.reduce(opAdd, g.length("a"), []stream{a, b}, func(acc vector, at place) {
		g.update(opAdd, acc, g.mul(g.read(a, at), g.read(b, at)))
	}))
}

// expSum makes two passes, since the first needs all the registers.
func (g *gen) expSum() {
	g.mapChains(4, func(g *gen, x func() vector) vector {
		return g.exp(g.mul(g.sub(x(), g.floatArg("shift")), g.floatArg("scale")))
	})
	g.result(g.reduceStream(opAdd, g.length("dst"), g.stream("dst", f32)))
}
