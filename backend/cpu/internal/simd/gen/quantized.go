package main

import "fmt"

// blockSize is simd.BlockSize.
const blockSize = 32

func quantizedRoutines() []routine {
	var rs []routine
	for _, bits := range []int{8, 4} {
		rs = append(rs, routine{
			fmt.Sprintf("q%d.unpack", bits), "(dst []float32, fields []byte, scales []BFloat16)",
			func(g *gen) { g.unpack(bits) },
		}, routine{
			fmt.Sprintf("q%d.dots", bits), "(dst, x []float32, fields []byte, scales []BFloat16, rowBlocks, blocks int)",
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

// quantizedDots takes four rows of weights at a time past x.
func (g *gen) quantizedDots(bits int) {
	const lead = 2048 // as in dotsBlock
	blockBytes := blockSize * bits / 8
	dst, fieldsRow, scalesRow := g.arg("dst"), g.times(g.arg("rowBlocks"), blockBytes), g.stride("rowBlocks", bf16)
	nextFields, nextScales := g.arg("fields"), g.arg("scales")
	g.inBlocks(g.length("dst"), []int{vec4, 1}, func(rows int) {
		x := g.stream("x", f32)
		fields, scales := g.rows(nextFields, fieldsRow, u8, rows), g.rows(nextScales, scalesRow, bf16, rows)
		g.increase(nextFields, g.times(fieldsRow, rows))
		g.increase(nextScales, g.times(scalesRow, rows))
		ahead := g.clone(nextFields)

		acc := g.zeros(1, rows)[0]
		g.countDown(g.arg("blocks"), 1, func() {
			for offset := 0; offset < rows*blockBytes; offset += cacheLine {
				g.prefetch(address{base: ahead, offset: lead + offset})
			}
			var scale []vector
			for _, s := range scales {
				scale = append(scale, g.broadcastBFloat16(s.address()))
			}
			for i := range blockSize / g.lanes() {
				v := g.read(x, place{i: i})
				for j := range rows {
					g.addProduct(acc[j], v, g.weights(bits, fields[j], i, scale[j]))
				}
			}
			g.increaseBy(ahead, rows*blockBytes)
			g.skip([]stream{x}, blockSize)
			g.skip(fields, blockBytes)
			g.skip(scales, 1)
		})
		g.storeSums(address{base: dst}, acc)
		g.increaseBy(dst, rows*f32.size())
	})
}
