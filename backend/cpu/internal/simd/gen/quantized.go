package main

import (
	"fmt"
	"strings"

	"github.com/reprise/reprise/graph/quant"
)

// This file decodes quantised weights to floats, in order: neighbouring lanes are
// neighbours in a row. The bits are those of the plain decoder.

// blockSize is simd.BlockSize.
const blockSize = quant.MinBlock

func quantizedSettings() string {
	var ids []string
	for _, f := range laidOut() {
		ids = append(ids, fmt.Sprintf("%d: {}", f.ID))
	}
	return fmt.Sprintf("r.formats = map[int]*quantizedRoutines{%s}\n", strings.Join(ids, ", "))
}

func quantizedRoutines() []routine {
	rs := []routine{
		{"roundBlocks", "(fields, scales []byte, x []float32, blocks int)", (*gen).roundBlocks},
		{"prefetch", "(memory []byte)", (*gen).prefetchAll},
	}
	for _, f := range laidOut() {
		add := func(field, signature string, body func(*gen, *quant.Layout)) {
			place := fmt.Sprintf("formats[%d].%s = %s_%[2]s", f.ID, field, strings.ToLower(f.Name))
			rs = append(rs, routine{place, signature, func(g *gen) { body(g, f.Layout) }})
		}
		add("unpack", "(dst []float32, fields, scales []byte, blocks int)", (*gen).unpack)
		if f.Layout.Signed { // others take so long to decode that storing the floats adds little
			add("dots", "(dst []float32, dstRow int, x []float32, xRow, m int, fields, scales []byte, rowBlocks, n, blocks int)", (*gen).quantizedDots)
		}
	}
	return rs
}

// integersAt returns vector i of what a block's scales multiply.
func (g *gen) integersAt(l *quant.Layout, fields stream, i int, levels vector) vector {
	at := fields.address()
	if l.Bits == 8 {
		at.offset = i * g.lanes()
		return g.signedBytes(at)
	}
	part := func(word, bits int) vector { // at the top of each lane
		var tops []int
		for p := i * g.lanes(); p < (i+1)*g.lanes(); p++ {
			position := (p/8*2 + p%2) * bits
			tops = append(tops, (word+position/8)*32+p%8/2*8+position%8+bits-1)
		}
		return g.topBits(at, tops)
	}
	v := part(0, lowBits(l))
	if high := l.Bits - lowBits(l); high > 0 {
		v = g.op(opOr, g.shift(right, v, high), g.op(opAnd, part(lowBits(l), high), g.bits(^(^uint32(0)>>high))))
	}
	v = g.shift(pick(l.Signed, rightSigned, right), v, 32-l.Bits)
	switch {
	case l.Levels != nil:
		return g.shift(rightSigned, g.shift(left, g.op(opShuffleBytes, levels, v), 24), 24)
	case l.Zero != 0:
		return g.op(opSubInt, v, g.bits(uint32(l.Zero)))
	}
	return v
}

// unpack stores the weights of so many of a format's blocks.
func (g *gen) unpack(l *quant.Layout) {
	dst, fields, scales := g.stream("dst", f32), g.stream("fields", u8), g.stream("scales", u8)
	var levels vector
	if l.Levels != nil {
		levels = g.levels(l, 0)
	}
	// block stores 32 weights. factor loads the scale (0) or the offset (1) of one of their groups.
	block := func(factor func(group, which int) vector) {
		g.prefetch(address{base: fields.base, offset: 2 * prefetchLead})
		var weights []vector
		loaded := once(func(i int) vector { return factor(i/2, i%2) })
		for i := range blockSize / g.lanes() {
			group := i * g.lanes() / l.Group
			weights = append(weights, g.mul(g.op(opFromInt, g.integersAt(l, fields, i, levels)), loaded(2*group)))
			if l.Offsets {
				g.update(opAdd, weights[i], loaded(2*group+1))
			}
		}
		for i, v := range weights {
			g.write(dst, place{i: i}, v)
		}
		g.skip([]stream{dst}, blockSize)
		g.skip([]stream{fields}, blockSize*l.Bits/8)
	}
	half := func(_, which int) vector {
		return g.broadcastHalf(scaleFormat(l), address{base: scales.base, offset: 2 * which})
	}
	g.countDown(g.arg("blocks"), 1, func() {
		if l.Multiples == 0 {
			block(half)
			g.skip([]stream{scales}, 2*factors(l))
			return
		}
		// The groups' factors wait in the place of the last 32 weights, which are stored after they are read.
		const groups = 16 // at most
		waiting := stream{base: g.clone(dst.base)}
		g.skip([]stream{waiting}, quant.SuperBlock-2*groups)
		for which := range factors(l) {
			common := half(0, which)
			for group := 0; group < quant.SuperBlock/l.Group; group += g.lanes() {
				var some *part
				if quant.SuperBlock/l.Group < g.lanes() {
					some = g.part(g.number(quant.SuperBlock / l.Group))
				}
				at, bit := multipleAt(l, group, which)
				multiples := g.multiple(l, g.load(u8, address{base: scales.base, offset: at}, some), bit)
				g.write(waiting, place{i: (which*groups + group) / g.lanes()}, g.mul(multiples, common))
			}
		}
		g.countDown(g.number(quant.SuperBlock), blockSize, func() {
			block(func(group, which int) vector {
				return g.broadcast(address{base: waiting.base, offset: (which*groups + group) * f32.size()})
			})
			g.skip([]stream{waiting}, blockSize/l.Group)
		})
		g.skip([]stream{scales}, superBlockBytes(l))
	})
}

// quantizedDots is as dots. It decodes each vector of weights once for a few rows of x.
func (g *gen) quantizedDots(l *quant.Layout) {
	fieldsRow, scalesRow := g.times(g.arg("rowBlocks"), blockSize*l.Bits/8), g.stride("rowBlocks", bf16)
	done := g.newLabel("done")
	for rows := 2 * g.tileVectors(); rows > 0; rows /= 2 {
		g.unless(g.arg("m"), less, rows, func() {
			g.inBlocks(g.arg("n"), []int{pick(rows > g.tileVectors(), 2, vec4), 1}, func(cols int) {
				fields, scales := g.rows(g.arg("fields"), fieldsRow, u8, cols), g.rows(g.arg("scales"), scalesRow, bf16, cols)
				g.increaseArg("scales", g.times(scalesRow, cols))
				ahead := g.increaseArg("fields", g.times(fieldsRow, cols))
				acc := g.quantizedDotsBlock(l, g.rows(g.arg("x"), g.stride("xRow", f32), f32, rows), fields, scales, ahead)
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

func (g *gen) quantizedDotsBlock(l *quant.Layout, x, fields, scales []stream, ahead word) [][]vector {
	blockBytes := blockSize * l.Bits / 8
	acc := g.zeros(len(x), len(fields))
	g.countDown(g.arg("blocks"), 1, func() {
		g.prefetchRun(ahead, prefetchLead, len(fields)*blockBytes)
		var scale []vector
		for _, s := range scales {
			scale = append(scale, g.broadcastHalf(scaleFormat(l), s.address()))
		}
		for at := range blockSize / g.lanes() {
			var xs []vector
			for _, s := range x {
				xs = append(xs, g.read(s, place{i: at}))
			}
			for j := range fields {
				w := g.mul(g.op(opFromInt, g.integersAt(l, fields[j], at, 0)), scale[j])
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
