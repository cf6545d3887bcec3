package main

import "fmt"

// blockPairs is the words of a widened block that come before its scale.
const blockPairs = blockSize / 2

func integerRoutines() []routine {
	rs := []routine{{
		"gemmBlocks", "(c []float32, cRow int, a []float32, aRow int, b []float32, m, n, blocks int)",
		func(g *gen) { g.byWidth(g.blockPanel) },
	}}
	for _, bits := range []int{8, 4} {
		rs = append(rs, routine{
			fmt.Sprintf("q%d.widen", bits), "(dst []float32, fields []byte, scales []BFloat16)",
			func(g *gen) { g.widenBlocks(bits) },
		})
	}
	return rs
}

// widenBlocks pairs each field with the one that is a vector further on.
func (g *gen) widenBlocks(bits int) {
	const lead = 2048 // as in dotsBlock
	dst, fields, scales := g.stream("dst", f32), g.stream("fields", u8), g.stream("scales", bf16)
	lowHalf := g.bits(0xffff)
	g.countDown(g.length("scales"), 1, func() {
		g.prefetch(address{base: fields.base, offset: lead})
		for i := range blockPairs / g.lanes() {
			low, high := g.fieldsAt(bits, fields, 2*i), g.fieldsAt(bits, fields, 2*i+1)
			g.write(dst, place{i: i}, g.op(opOr, g.op(opAnd, low, lowHalf), g.shift(left, high, 16)))
		}
		g.storeLane(address{base: dst.base, offset: blockPairs * f32.size()}, g.broadcastBFloat16(scales.address()))
		g.skip([]stream{dst}, blockPairs+1)
		g.skip([]stream{fields}, blockSize*bits/8)
		g.skip([]stream{scales}, 1)
	})
}

// blockPanel is as panel, for widened blocks. Their integer sums fill the
// registers, so each block's are added to c where it lies.
func (g *gen) blockPanel(columns []place) {
	nextA, nextC := g.arg("a"), g.arg("c")
	g.inBlocks(g.arg("m"), []int{tileRows, 2, 1}, func(rows int) {
		a, b := g.rows(nextA, g.stride("aRow", f32), f32, rows), g.stream("b", f32)
		g.countDown(g.arg("blocks"), 1, func() {
			sums := g.sumBlock(a, b, columns)
			c, cRow := stream{base: g.clone(nextC)}, g.stride("cRow", f32)
			for i, row := range sums {
				rowScale := g.broadcast(a[i].address())
				for j, at := range columns {
					scale := g.mul(rowScale, g.read(b, place{i: j}))
					g.write(c, at, g.fma(g.op(opFromInt, row[j]), scale, g.read(c, at)))
				}
				g.increase(c.base, cRow)
			}
			g.skip(a, 1)
			g.skip([]stream{b}, g.tileVectors()*g.lanes())
		})
		g.increase(nextA, g.times(g.stride("aRow", f32), rows))
		g.increase(nextC, g.times(g.stride("cRow", f32), rows))
	})
}

// sumBlock returns a tile's integer sums over one block, and leaves a and b at
// its scales. It reads whole vectors of b, whose panels are all of full width.
func (g *gen) sumBlock(a []stream, b stream, columns []place) [][]vector {
	sums := g.zeros(len(a), len(columns))
	g.countDown(g.number(blockPairs), unroll, func() {
		for step := range unroll {
			var row []vector
			for j := range columns {
				row = append(row, g.read(b, place{i: step*g.tileVectors() + j}))
			}
			for i := range a {
				pair := g.broadcast(address{a[i].base, a[i].index, step * f32.size()})
				for j := range columns {
					g.update(opAddInt, sums[i][j], g.op(opDotHalves, pair, row[j]))
				}
			}
		}
		g.skip(a, unroll)
		g.skip([]stream{b}, unroll*g.tileVectors()*g.lanes())
	})
	return sums
}
