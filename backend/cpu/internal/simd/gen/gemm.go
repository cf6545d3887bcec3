package main

// tileRows is simd.MR.
const tileRows = 6

// cacheLine is in bytes.
const cacheLine = 64

// tileVectors is the width of the tile, whose sums fill ¾ of the registers.
func (g *gen) tileVectors() int { return g.vectorRegisters() / 8 }

// gemmRoutines returns the GEMM micro-kernel. It keeps a tile of C, tileRows by
// tileVectors, in registers. For each step along K it loads a row of B's panel, and
// adds that times one element of A to each row of the tile. It does so for each
// tile down the rows of A.
func gemmRoutines() []routine {
	return []routine{{
		"gemm",
		"(c []float32, cRow int, a []float32, aPanel, aRow, aStep int, b []float32, bStep, m, n, k int, add bool)",
		func(g *gen) { g.byWidth(g.panel) },
	}}
}

// byWidth emits body for each width that a panel may have, and a dispatch on n:
// the full width, or some vectors of which the last is masked.
func (g *gen) byWidth(body func(columns []place)) {
	panel := func(vectors int, last *part) {
		columns := make([]place, vectors)
		for j := range columns {
			columns[j].i = j
		}
		columns[vectors-1].part = last
		body(columns)
	}
	n, done := g.arg("n"), g.newLabel("done")
	g.unless(n, less, g.tileVectors()*g.lanes(), func() {
		panel(g.tileVectors(), nil)
		g.jump(done)
	})
	for vectors := 1; vectors <= g.tileVectors(); vectors++ {
		g.unless(n, greater, g.lanes(), func() {
			panel(vectors, g.part(n))
			g.jump(done)
		})
		g.increaseBy(n, -g.lanes())
	}
	g.label(done)
}

// panel goes down the rows in whole tiles, and then in tiles of fewer rows.
func (g *gen) panel(columns []place) {
	c, a := g.stream("c", f32), g.arg("a")
	g.inBlocks(g.arg("m"), []int{tileRows, 4, 2, 1}, func(rows int) {
		g.storeTile(c, g.multiplyTile(c, a, rows, columns), columns)
		if rows == tileRows {
			g.increase(a, g.stride("aPanel", f32))
		} else {
			g.increase(a, g.times(g.stride("aRow", f32), rows))
		}
	})
}

// prefetchRow fetches a row of a tile of C, and moves row on to the next.
func (g *gen) prefetchRow(row word, vectors int) {
	for offset := 0; offset < vectors*g.lanes()*f32.size(); offset += cacheLine {
		g.prefetch(address{base: row, offset: offset})
	}
	g.increase(row, g.stride("cRow", f32))
}

// prefetchNext fetches the same place in the next tile's rows of A. A block's
// rows are too short for the hardware prefetcher.
func (g *gen) prefetchNext(a []stream) {
	var base word
	for _, s := range a {
		if s.index == 0 {
			base = g.stride("aPanel", f32)
			g.increase(base, s.base)
		}
		g.prefetch(address{base: base, index: s.index})
	}
}

// multiplyTile fetches its tile of c into the cache while the K loop runs. A whole tile
// does so a row for each cache line of A, since a burst of prefetches stalls the loop.
// One whose last vector is masked counts as whole: it may be the only panel, and so the first to read A.
func (g *gen) multiplyTile(c stream, start word, rows int, columns []place) [][]vector {
	ahead, steps := g.clone(c.base), []int{cacheLine / f32.size(), 1}
	if rows < tileRows || len(columns) < g.tileVectors() {
		steps = steps[1:]
		for range rows {
			g.prefetchRow(ahead, len(columns))
		}
	}
	a, aStep := g.rows(start, g.stride("aRow", f32), f32, rows), g.stride("aStep", f32)
	b, bStep := g.stream("b", f32), g.stride("bStep", f32)
	acc := g.zeros(rows, len(columns))
	g.inBlocks(g.arg("k"), steps, func(steps int) {
		for i := range steps {
			switch {
			case steps > 1 && i == 0:
				g.prefetchNext(a)
			case steps > 1 && i == steps/2:
				g.prefetchRow(ahead, len(columns))
			}
			g.multiplyStep(acc, a, aStep, b, bStep, columns)
		}
	})
	return acc
}

// multiplyStep adds the products of one place along K to a tile, and moves a and b to the next.
func (g *gen) multiplyStep(acc [][]vector, a []stream, aStep word, b stream, bStep word, columns []place) {
	row := g.readRow(b, columns)
	for i := range a {
		g.addMultiples(acc[i], a[i].address(), row)
	}
	g.advance(a, aStep)
	g.increase(b.base, bStep)
}

func (g *gen) readRow(s stream, columns []place) (row []vector) {
	for _, at := range columns {
		row = append(row, g.read(s, at))
	}
	return row
}

// storeTile leaves c at the row below the tile.
func (g *gen) storeTile(c stream, acc [][]vector, columns []place) {
	cRow := g.stride("cRow", f32)
	g.unless(g.arg("add"), equal, 0, func() {
		old := stream{base: g.clone(c.base)}
		for _, row := range acc {
			for j, at := range columns {
				g.update(opAdd, row[j], g.read(old, at))
			}
			g.increase(old.base, cRow)
		}
	})
	g.writeTile(c, cRow, acc, columns)
}

func (g *gen) writeTile(c stream, cRow word, acc [][]vector, columns []place) {
	for _, row := range acc {
		for j, at := range columns {
			g.write(c, at, row[j])
		}
		g.increase(c.base, cRow)
	}
}
