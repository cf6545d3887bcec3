package main

import (
	"fmt"
	"slices"

	"github.com/reprise/reprise/graph/quant"
)

// This file decodes the two planes of a quant.Layout for the integer matmuls, with a
// row of weights in each lane. Scales are decoded apart from fields, into floats, so
// that formats which differ in one plane share their routines for the other.

// laidOut returns the formats that get routines. Any other runs as its plain decoder.
func laidOut() []*quant.Format {
	return slices.DeleteFunc(slices.Clone(quant.Formats), func(f *quant.Format) bool { return f.Layout == nil })
}

// fieldsName names what the routines that read a layout's fields depend on.
func fieldsName(l *quant.Layout) string {
	kind := pick(l.Signed, "int", "uint")
	if l.Levels != nil {
		kind = levelsName(l)
	}
	return fmt.Sprint(kind, l.Bits, groupName(l))
}

// levelsName tells tables of levels apart, since a routine has its table built in.
func levelsName(l *quant.Layout) string {
	var tables [][16]int8
	for _, f := range laidOut() {
		if levels := f.Layout.Levels; levels != nil && !slices.Contains(tables, *levels) {
			tables = append(tables, *levels)
		}
	}
	i := slices.Index(tables, *l.Levels)
	return pick(i == 0, "levels", fmt.Sprint("levels", i+1, "_"))
}

// scalesName does the same for its scales. Without multiples they are just a row of floats.
func scalesName(l *quant.Layout) string {
	if l.Multiples == 0 {
		return pick(scaleFormat(l) == f16, "f16", "bf16")
	}
	return fmt.Sprint("multiples", l.Multiples, groupName(l))
}

func groupName(l *quant.Layout) string {
	return fmt.Sprint("x", l.Group, pick(l.Offsets, "Offsets", ""))
}

func scaleFormat(l *quant.Layout) format { return pick(l.Scale == quant.Float16, f16, bf16) }

// factors is the number of floats for a group: its scale, and perhaps its offset.
func factors(l *quant.Layout) int { return pick(l.Offsets, 2, 1) }

// lowBits is the width of the first part of a field that is narrower than a byte.
func lowBits(l *quant.Layout) int { return pick(l.Bits < 4, 2, 4) }

// superBlockBytes is the size of the scales of a block that has multiples.
func superBlockBytes(l *quant.Layout) int {
	return 4 + factors(l)*quant.SuperBlock/l.Group*l.Multiples/8
}

// decodeFields gives out a block's eight vectors of bytes. Signed nibbles come out 8 too
// high, as unsigned ones. Whole bytes and levels have flip added, which is 0 or 128.
func (g *gen) decodeFields(l *quant.Layout, word func(i int) vector, flip byte, out func(vector)) {
	const vectors, eachByte = blockSize / 4, 0x01010101
	flipped := func(bits byte) func(int) vector {
		if bits == 0 {
			return word
		}
		signs := g.bits(uint32(bits) * eachByte)
		return once(func(i int) vector { return g.op(opXor, word(i), signs) })
	}
	if l.Bits == 8 {
		bytes := flipped(flip)
		for v := range vectors {
			out(bytes(v))
		}
		return
	}
	low := lowBits(l)
	words := flipped(pick[byte](l.Signed, 0x88, 0))
	words(l.Bits - 1) // the last word may take a transpose of its own, which needs the registers
	words(0)
	mask := once(func(bits int) vector { return g.bits(uint32(bits) * eachByte) })
	part := func(v, first, bits, to int) vector {
		w := words(first + v*bits/8)
		if by := v*bits%8 - to; by != 0 {
			w = g.shift(pick(by > 0, right, left), w, max(by, -by))
		}
		return g.op(opAnd, w, mask((1<<bits-1)<<to))
	}
	var levels vector
	if l.Levels != nil {
		levels = g.levels(l, flip)
	}
	for v := range vectors {
		fields := part(v, 0, low, 0)
		if l.Bits > low {
			g.update(opOr, fields, part(v, low, l.Bits-low, low))
		}
		if l.Levels != nil {
			fields = g.op(opShuffleBytes, levels, fields)
		}
		out(fields)
	}
}

// levels returns a layout's table of levels, with flip added, in each vec4.
func (g *gen) levels(l *quant.Layout, flip byte) vector {
	var table [vec4]uint32
	for i, level := range l.Levels {
		table[i/4] |= uint32(byte(level)+flip) << (i % 4 * 8)
	}
	word := func(i int) vector { return g.bits(table[i]) }
	return g.op(opJoinLow, g.op(opZipLow, word(0), word(1)), g.op(opZipLow, word(2), word(3)))
}

// once returns f, for which code is generated only the first time that it has each argument.
func once[T any](f func(int) T) func(int) T {
	results := map[int]T{}
	return func(i int) T {
		if _, ok := results[i]; !ok {
			results[i] = f(i)
		}
		return results[i]
	}
}

// scalesLead is how many bytes past the next panel's scales are prefetched. It is more
// than one call decodes, since those come in a burst.
const scalesLead = 4096

// decodeScales stores, for each panel and each of its groups, a vector of scales and then
// one of any offsets. It may read past a row, and store up to 7 vectors too many.
func (g *gen) decodeScales(l *quant.Layout) {
	size := pick(l.Multiples == 0, vec4Bytes, superBlockBytes(l))
	g.eachPanel("scales", func() {
		out, bytes := g.stream("dst", f32), g.arg("length")
		g.increaseBy(bytes, size-1)
		g.alongPanel("scales", bytes, size, size, scalesLead, func(word func(int) vector) {
			half := func(i int) vector {
				v := word(i / 2)
				if i%2 == 0 {
					v = g.shift(left, v, 16)
				}
				if scaleFormat(l) == f16 {
					return g.op(opFromFloat16, v)
				}
				return g.op(opAnd, v, g.bits(0xffff0000))
			}
			count, factor := size/2, half
			if l.Multiples > 0 {
				common := once(half)
				count, factor = quant.SuperBlock/l.Group*factors(l), func(i int) vector {
					at, bit := multipleAt(l, i/factors(l), i%factors(l))
					return g.mul(g.multiple(l, word(at/4), at%4*8+bit), common(i%factors(l)))
				}
			}
			for i := range count {
				g.write(out, place{i: i}, factor(i))
			}
			g.skip([]stream{out}, count*g.lanes())
		})
		g.increaseArg("dst", g.stride("dstPanel", f32))
	})
}

// multipleAt returns the byte in a block's scales, and the bit in that, at which a
// group's multiple starts: that of its scale (0) or of its offset (1).
func multipleAt(l *quant.Layout, group, which int) (at, bit int) {
	if l.Multiples == 4 {
		return 4 + group, 4 * which
	}
	return 4 + group + which*quant.SuperBlock/l.Group, 0
}

// multiple returns the multiples that start at a bit of each lane, as floats.
func (g *gen) multiple(l *quant.Layout, v vector, bit int) vector {
	if above := 32 - l.Multiples - bit; above > 0 {
		v = g.shift(left, v, above)
	}
	return g.op(opFromInt, g.shift(pick(l.Multiples == 8, rightSigned, right), v, 32-l.Multiples))
}
