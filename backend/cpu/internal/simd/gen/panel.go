package main

// A panel is where a vector's worth of rows of a plane stand: one row for each lane.
type panel struct {
	bases   []word     // of every fourth row
	indexes [vec4]word // from there to each of the four
}

const vec4Bytes = vec4 * 4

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

// rowWords is the number of words that are loaded from a row at once, of n. Rows that are a
// multiple of 4 KiB apart share a set of the cache, which has fewer ways than AVX-512 has
// lanes. Longer loads come back to each line less often.
func (g *gen) rowWords(n int) int { return pick(g.lanes() == 16 && n > vec4, 2*vec4, vec4) }

// words returns a function that loads the i'th of n words from each of a panel's rows. It
// transposes rowWords at a time, and so reads past the n only if they are fewer than that.
// It calls before ahead of each quarter of those loads.
func (g *gen) words(p panel, n int, before func()) func(i int) vector {
	span := g.rowWords(n)
	spans := once(func(s int) map[int]vector {
		first := max(min(s*span, n-span), 0)
		var rows [vec4][]vector
		for r, index := range p.indexes {
			var at []address
			for _, base := range p.bases {
				at = append(at, address{base, index, first * 4})
			}
			before()
			rows[r] = g.loadVec4s(at, span/vec4)
		}
		zipped := once(func(pair int) [2]vector {
			zip, four := pick(pair%2 == 0, opZipLow, opZipHigh), pair/2
			return [2]vector{g.op(zip, rows[0][four], rows[1][four]), g.op(zip, rows[2][four], rows[3][four])}
		})
		columns := map[int]vector{}
		for i := s * span; i < min(first+span, n); i++ {
			pairs := zipped((i - first) / 2)
			columns[i] = g.op(pick((i-first)%2 == 0, opJoinLow, opJoinHigh), pairs[0], pairs[1])
		}
		return columns
	})
	return func(i int) vector { return spans(i / span)[i] }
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

// eachPanel runs body for each panel of a plane's n rows, which are row bytes apart. The
// loop's state is kept in the routine's arguments, since x86 has no registers to spare for it.
func (g *gen) eachPanel(plane string, body func()) {
	loop := g.newLabel("panel")
	g.label(loop)
	body()
	g.increaseArg(plane, g.times(g.arg("row"), g.lanes()))
	g.jumpIf(g.increaseArg("n", g.number(-g.lanes())), greater, 0, loop)
}

func (g *gen) increaseArg(name string, by word) word {
	g.increase(by, g.arg(name))
	g.setArg(name, by)
	return by
}

// alongPanel counts n down by step, and each time runs body on the next size bytes of a
// panel's rows. Those are too many and too short for the hardware prefetcher. They are
// usually contiguous, so the memory from lead past them is prefetched as one run. That
// is a tenth faster with the prefetches spread among the loads than with them all together.
func (g *gen) alongPanel(plane string, n word, step, size, lead int, body func(word func(i int) vector)) {
	stride := g.arg("row")
	p := g.panelAt(g.arg(plane), stride)
	ahead := g.times(stride, g.lanes())
	g.increase(ahead, p.bases[0])
	g.countDown(n, step, func() {
		bytes, span, fetched, turn := g.lanes()*size, g.rowWords(size/4), 0, 0
		turns := vec4 * ((size/4 + span - 1) / span)
		body(g.words(p, size/4, func() {
			for turn++; fetched*turns < bytes*turn; fetched += cacheLine {
				g.prefetch(address{base: ahead, offset: lead + fetched})
			}
		}))
		g.increaseBy(ahead, bytes)
		for _, base := range p.bases {
			g.increaseBy(base, size)
		}
	})
}
