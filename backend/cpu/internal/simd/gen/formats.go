package main

// A blockFormat is a way to store quantised weights, as the integer kernels see it.
type blockFormat struct {
	name  string // of its routines in package simd
	bytes int    // of a block's fields
	bits  int    // of one, whose zero point as an unsigned number is half its range

	// signed says that the fields are whole signed bytes. Otherwise they are from
	// 0 to 15, and the activations carry the correction for their zero point.
	signed bool

	// decode gives out the fields of each 32 weights of a block, four to a lane, and then their scale.
	decode func(g *gen, in block, out decoded)
}

// A block loads from one block of each row of a panel. Each lane has a row.
type block struct {
	word  func(i int) vector // its i'th 32 bits
	scale func() vector      // from the plane of scales, as floats
}

// decoded takes what a format makes of a block.
type decoded struct{ fields, scale func(vector) }

var blockFormats = []blockFormat{
	{"q8", blockSize, 8, true, func(_ *gen, in block, out decoded) {
		for i := range blockSize / 4 {
			out.fields(in.word(i))
		}
		out.scale(in.scale())
	}},
	// Of each eight weights, the even ones come first.
	{"q4", blockSize / 2, 4, false, func(g *gen, in block, out decoded) {
		signs, nibbles := g.bits(0x88888888), g.bits(0x0f0f0f0f)
		for i := range blockSize / 8 {
			v := g.op(opXor, in.word(i), signs)
			out.fields(g.op(opAnd, v, nibbles))
			out.fields(g.op(opAnd, g.shift(right, v, 4), nibbles))
		}
		out.scale(in.scale())
	}},
}

// A panel is where the blocks of a vector's worth of rows stand: one row for each lane.
type panel struct {
	bases   []word     // of every fourth row
	indexes [vec4]word // from there to each of the four
}

func (g *gen) panelAt(start, stride word) panel {
	twice := g.plus(stride, stride)
	p := panel{[]word{start}, [vec4]word{0, stride, twice, g.plus(twice, stride)}}
	for len(p.bases) < g.lanes()/vec4 {
		next := g.plus(p.bases[len(p.bases)-1], twice)
		g.increase(next, twice)
		p.bases = append(p.bases, next)
	}
	return p
}

// words returns a function that loads the i'th 32 bits of each of a panel's rows.
// It transposes 16 bytes of them at a time, so it is cheapest to call in order.
func (g *gen) words(p panel) func(i int) vector {
	var columns []vector
	loaded := -1
	return func(i int) vector {
		if i/vec4 != loaded {
			loaded = i / vec4
			var rows []vector
			for _, index := range p.indexes {
				var at []address
				for _, base := range p.bases {
					at = append(at, address{base, index, loaded * vec4 * f32.size()})
				}
				rows = append(rows, g.loadVec4s(at))
			}
			columns = g.transposeVec4s(rows)
		}
		return columns[i%vec4]
	}
}

// scaleGroup is the number of bfloat16 scales that are transposed together.
const scaleGroup = 2 * vec4

// transposeScales stores a vector of floats for each block of a panel, from to on.
// It takes at least one whole group, however few the blocks are.
func (g *gen) transposeScales(to word) {
	stride := g.stride("rowBlocks", bf16)
	p, upper := g.panelAt(g.arg("scales"), stride), g.bits(0xffff0000)
	ahead := g.plus(p.bases[0], g.times(stride, 2*g.lanes()))
	out, blocks := stream{base: to}, g.arg("blocks")
	g.unless(blocks, greaterEqual, scaleGroup, func() {
		g.decrease(blocks, blocks)
		g.increaseBy(blocks, scaleGroup)
	})
	g.overlapping(blocks, scaleGroup, func(n word) {
		g.increase(to, g.times(n, g.lanes()*f32.size()))
		bytes := g.times(n, bf16.size())
		for _, base := range p.bases {
			g.increase(base, bytes)
		}
	}, func() {
		g.prefetchRun(ahead, 0, g.lanes()*scaleGroup*bf16.size())
		word := g.words(p)
		for i := range vec4 {
			g.write(out, place{i: 2 * i}, g.shift(left, word(i), 16))
			g.write(out, place{i: 2*i + 1}, g.op(opAnd, word(i), upper))
		}
	})
}

// prefetchRun prefetches so many bytes, from lead past at, and moves at on by as many.
func (g *gen) prefetchRun(at word, lead, bytes int) {
	for offset := 0; offset < bytes; offset += cacheLine {
		g.prefetch(address{base: at, offset: lead + offset})
	}
	g.increaseBy(at, bytes)
}

func (g *gen) prefetchAll() {
	at := g.arg("memory")
	g.countDown(g.length("memory"), cacheLine, func() { g.prefetchRun(at, 0, cacheLine) })
}

// eachPanel runs body for each panel of the n rows of weights. The loop's state is kept
// in the routine's arguments, since x86 has no registers to spare for it.
func (g *gen) eachPanel(f blockFormat, body func()) {
	loop := g.newLabel("panel")
	g.label(loop)
	g.transposeScales(g.arg("scratch"))
	body()
	g.increaseArg("fields", g.times(g.arg("rowBlocks"), g.lanes()*f.bytes))
	g.increaseArg("scales", g.times(g.arg("rowBlocks"), g.lanes()*bf16.size()))
	g.jumpIf(g.increaseArg("n", g.number(-g.lanes())), greater, 0, loop)
}

func (g *gen) increaseArg(name string, by word) word {
	g.increase(by, g.arg(name))
	g.setArg(name, by)
	return by
}

// eachBlock runs body for each block of a panel.
// A panel's rows are too many and too short for the hardware prefetcher. They are
// usually contiguous, so the memory after them is prefetched as one run.
func (g *gen) eachBlock(f blockFormat, body func(block)) {
	stride := g.times(g.arg("rowBlocks"), f.bytes)
	p := g.panelAt(g.arg("fields"), stride)
	ahead := g.times(stride, g.lanes())
	g.increase(ahead, p.bases[0])
	scales := g.stream("scratch", f32)
	g.countDown(g.arg("blocks"), 1, func() {
		g.prefetchRun(ahead, prefetchLead, g.lanes()*f.bytes)
		body(block{g.words(p), func() vector { return g.read(scales, place{}) }})
		for _, base := range p.bases {
			g.increaseBy(base, f.bytes)
		}
		g.skip([]stream{scales}, g.lanes())
	})
}
