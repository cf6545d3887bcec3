package vkshaders

import (
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/graph/quant"
)

// scaling is what an integer matmul needs to know of its weights' layout. A block of
// activations has one scale, and meets one or two groups of weights. Each group adds to a sum:
//
//	the exact dot product of the integers, times the product of the two scales
//	if there are offsets, the sum of the activations, times the group's offset
type scaling struct {
	group   int
	offsets bool
}

func scalingOf(k *kernel.Kernel) scaling {
	l := k.Values[operandsOf(k, upright)[inner]].Weights.Format.Layout
	return scaling{l.Group, l.Offsets}
}

func (s scaling) groups() int { return quant.MinBlock / s.group }

// addBlock adds to a sum the product of a block of activations and one of weights.
func (s scaling) addBlock(sum value, x, w byteRun) value {
	words := s.group / 4
	for g, f := range w.factors {
		dot := sum.Builder().Uint(0)
		for d := g * words; d < (g+1)*words; d++ {
			dot = x.words[d].DotBytes(w.words[d]).Add(dot)
		}
		sum = dot.SignedToFloat().MulAdd(x.factors[0].scale.Mul(f.scale), sum)
		if s.offsets {
			sum = x.total(g*words, words, true).MulAdd(f.offset, sum)
		}
	}
	return sum
}

// total returns the sum of the activations in n words. It is exact, and so is a sum
// of such totals within a block. A device with matrix units may lack fast dots.
func (x byteRun) total(first, n int, dots bool) value {
	b := x.words[0].Builder()
	sum := b.Uint(0)
	for _, word := range x.words[first:][:n] {
		if dots {
			sum = word.DotBytes(b.Word(eachByte(1))).Add(sum)
			continue
		}
		for i := range 4 {
			sum = word.Shl(8 * i).SignedShr(24).Add(sum)
		}
	}
	return sum.SignedToFloat().Mul(x.factors[0].scale)
}

// A GEMM stages an operand's bytes, and lines of floats along its side. The activations have a
// line of scales and, if there are offsets, one of totals for each piece of the block: an
// invocation may fetch less than a group. Each group of weights has a line of scales, and one of offsets.

func (s scaling) piece(t tiling) int { return min(t.share(outer), s.group) }

// scaleLine returns the line of the weights' that has a group's scales.
func (s scaling) scaleLine(group int) int { return group * (1 + ir.Flag(s.offsets)) }

func (s scaling) floatLines(t tiling, side int) int {
	if side == inner {
		return s.scaleLine(s.groups())
	}
	return 1 + ir.Flag(s.offsets)*quant.MinBlock/s.piece(t)
}

// inBlocks is [gemm.inStages] for quantised operands. putWords stores the bytes of a fetch,
// putFloat one of its floats, and multiply adds a block to the sums.
func (s scaling) inBlocks(m *gemm, putWords func(fetch, []value), putFloat func(f fetch, line, v value), sums []value, multiply func([]value) []value) []value {
	load := func(f fetch, k value) []value {
		at := m.batch.with(m.sides[f.side], m.places(f.side, f.offset, 1)[0]).with(kernel.K, m.place(kernel.K, k.Add(f.k)))
		run := m.runFrom(m.operands[f.side].blocks, at, f.length).bytes(true)
		var floats []value
		for _, group := range run.factors {
			if floats = append(floats, group.scale); s.offsets && f.side == inner {
				floats = append(floats, group.offset)
			}
		}
		for d, n := 0, s.piece(m.tiling)/4; s.offsets && f.side == outer && d < len(run.words); d += n {
			floats = append(floats, run.total(d, n, m.l.FastIntegerDot))
		}
		return slices.Concat(run.words, floats)
	}
	put := func(f fetch, loaded []value) {
		putWords(f, loaded[:f.length/4])
		// lines stores the floats of which each n terms have some, from a line on.
		lines := func(first, n, each int, floats []value) {
			m.If(f.k.And(n-1).Equal(0), func() {
				for i, v := range floats {
					putFloat(f, f.k.Shr(log2(n)).MulAdd(each, first+i), v)
				}
			})
		}
		floats := loaded[f.length/4:]
		if f.side == inner {
			lines(0, s.group, s.scaleLine(1), floats)
			return
		}
		if lines(0, quant.MinBlock, 0, floats[:1]); s.offsets {
			lines(1, s.piece(m.tiling), 1, floats[1:])
		}
	}
	fetches := slices.Concat(m.fetches(outer, min(m.share(outer), m.step)), m.fetches(inner, min(m.share(inner), m.step)))
	return m.inStages(fetches, load, put, m.step, sums, func(_ value, sums []value) []value { return multiply(sums) })
}

// totalLines returns the lines of the activations' that add up to their totals over a group.
func (s scaling) totalLines(t tiling, group int) (first, end int) {
	n := s.group / s.piece(t)
	return 1 + group*n, 1 + (group+1)*n
}
