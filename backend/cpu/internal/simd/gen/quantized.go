package main

import "fmt"

// blockSize is simd.BlockSize.
const blockSize = 32

func quantizedRoutines() []routine {
	rs := []routine{{"roundBlocks", "(fields []byte, scales []BFloat16, x []float32)", (*gen).roundBlocks}, {"prefetch", "(memory []byte)", (*gen).prefetchAll}}
	for _, bits := range []int{8, 4} {
		rs = append(rs, routine{
			fmt.Sprintf("q%d.unpack", bits), "(dst []float32, fields []byte, scales []BFloat16)",
			func(g *gen) { g.unpack(bits) },
		}, routine{
			fmt.Sprintf("q%d.dots", bits), "(dst []float32, dstRow int, x []float32, xRow, m int, fields []byte, scales []BFloat16, rowBlocks, n, blocks int)",
			func(g *gen) { g.quantizedDots(bits) },
		})
	}
	return rs
}

// fieldsAt returns vector i of a block's fields.
func (g *gen) fieldsAt(bits int, fields stream, i int) vector {
	at := fields.address()
	at.offset = i * g.lanes() * bits / 8
	return g.fields(bits, at)
}

// weights returns vector i of a block's weights.
func (g *gen) weights(bits int, fields stream, i int, scale vector) vector {
	return g.mul(g.op(opFromInt, g.fieldsAt(bits, fields, i)), scale)
}

func (g *gen) unpack(bits int) {
	dst, fields, scales := g.stream("dst", f32), g.stream("fields", u8), g.stream("scales", bf16)
	g.countDown(g.length("scales"), 1, func() {
		scale := g.broadcastBFloat16(scales.address())
		for i := range blockSize / g.lanes() {
			g.write(dst, place{i: i}, g.weights(bits, fields, i, scale))
		}
		g.skip([]stream{dst}, blockSize)
		g.skip([]stream{fields}, blockSize*bits/8)
		g.skip([]stream{scales}, 1)
	})
}

// quantizedDots is as dots. It decodes each vector of weights once for a few rows of x.
func (g *gen) quantizedDots(bits int) {
	fieldsRow, scalesRow := g.times(g.arg("rowBlocks"), blockSize*bits/8), g.stride("rowBlocks", bf16)
	done := g.newLabel("done")
	for rows := 2 * g.tileVectors(); rows > 0; rows /= 2 {
		g.unless(g.arg("m"), less, rows, func() {
			g.inBlocks(g.arg("n"), []int{pick(rows > g.tileVectors(), 2, vec4), 1}, func(cols int) {
				fields, scales := g.rows(g.arg("fields"), fieldsRow, u8, cols), g.rows(g.arg("scales"), scalesRow, bf16, cols)
				g.increaseArg("scales", g.times(scalesRow, cols))
				ahead := g.increaseArg("fields", g.times(fieldsRow, cols))
				acc := g.quantizedDotsBlock(bits, g.rows(g.arg("x"), g.stride("xRow", f32), f32, rows), fields, scales, ahead)
				out := g.arg("dst")
				for _, sums := range acc {
					g.storeSums(address{base: out}, sums)
					g.increase(out, g.stride("dstRow", f32))
				}
				g.increaseArg("dst", g.number(cols*f32.size()))
			})
			g.jump(done)
		})
	}
	g.label(done)
}

func (g *gen) quantizedDotsBlock(bits int, x, fields, scales []stream, ahead word) [][]vector {
	blockBytes := blockSize * bits / 8
	acc := g.zeros(len(x), len(fields))
	g.countDown(g.arg("blocks"), 1, func() {
		g.prefetchRun(ahead, prefetchLead, len(fields)*blockBytes)
		var scale []vector
		for _, s := range scales {
			scale = append(scale, g.broadcastBFloat16(s.address()))
		}
		for at := range blockSize / g.lanes() {
			var xs []vector
			for _, s := range x {
				xs = append(xs, g.read(s, place{i: at}))
			}
			for j := range fields {
				w := g.weights(bits, fields[j], at, scale[j])
				for i := range xs {
					g.addProduct(acc[i][j], xs[i], w)
				}
			}
		}
		g.skip(x, blockSize)
		g.skip(fields, blockBytes)
		g.skip(scales, 1)
	})
	return acc
}
