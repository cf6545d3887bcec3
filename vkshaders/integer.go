package vkshaders

import (
	"slices"

	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/graph/quant"
	"github.com/reprise/reprise/vkshaders/internal/spirv"
	"github.com/reprise/reprise/vkshaders/shader"
)

// An integer GEMM is a staged one, with a block of two quantised operands as packed bytes.
// In shared memory, an operand has a line along its side for each word of the block,
// and then its lines of floats.
type integer struct{ scaling }

const blockWords = quant.MinBlock / 4

func (integer) String() string                  { return "integer" }
func (integer) shaders(tiling) shader.Family    { return shader.IntegerGEMM }
func (integer) describe(p *shaderSpec, m *gemm) { p.describeLayouts(m) }

func (s integer) sharedWords(t tiling) int { return s.stageLen(t, outer) + s.stageLen(t, inner) }

func (s integer) stageLen(t tiling, side int) int {
	return (blockWords + s.floatLines(t, side)) * t.pitch(side)
}

// integerOrder is a chain that adds the blocks of quantised operands, as [scaling] describes.
func (l *lowering) integerOrder(k *kernel.Kernel, e extents) (gemmOrder, bool) {
	if !k.Integer {
		return gemmOrder{}, false
	}
	s := scalingOf(k)
	if l.takes(integerMatrices{}, l.suitsMatrices(e)) {
		if o, taken := l.matrixOrder(e, l.IntegerMatrices, s.onMatrices); taken {
			return o, true
		}
	}
	if !l.FastIntegerDot || !l.takes(integer{}, e.thin() > maxThin && !l.isSmall(e)) {
		return gemmOrder{}, false
	}
	split := l.splitGEMM(e)
	return gemmOrder{split, func(*kernel.Kernel) []tiling {
		all := l.fitting(integer{s}.tilings(), upright)
		all = slices.Insert(all, 0, largestThatFills(all, e, split, l.preference().block))
		if l.preference().registers.scarce {
			all[0].tile[outer] /= 2
		}
		return all
	}}, true
}

// tilings take a block at each step, the largest first. An output has an integer sum as
// well as a float, so tiles are smaller than staged ones. The last fits every device.
func (s integer) tilings() []tiling {
	return []tiling{
		tiled(s, [2]int{8, 4}, [2]int{16, 16}, quant.MinBlock),
		tiled(s, [2]int{8, 4}, [2]int{8, 16}, quant.MinBlock),
		tiled(s, [2]int{4, 4}, [2]int{16, 16}, quant.MinBlock),
		tiled(s, [2]int{4, 4}, [2]int{8, 8}, quant.MinBlock),
	}
}

func (s integer) multiply(m *gemm) {
	m.enlist(m.Local())
	var shared [2]spirv.Array
	for side := range shared {
		shared[side] = m.Shared(spirv.Uint, s.stageLen(m.tiling, side))
	}
	putWords := func(f fetch, words []value) {
		for i, word := range words {
			shared[f.side].Store(f.k.Shr(2).MulAdd(m.pitch(f.side), f.offset).Add(i*m.pitch(f.side)), word)
		}
	}
	putFloat := func(f fetch, line, v value) {
		shared[f.side].Store(line.Add(blockWords).MulAdd(m.pitch(f.side), f.offset), v.Bits())
	}
	floats := func(side, line int) []value {
		all := m.loadLine(shared[side], side, m.Uint(0), blockWords+line)
		for i, bits := range all {
			all[i] = bits.AsFloat()
		}
		return all
	}
	// pairs calls f with each output of the tile, and what two lines have for it.
	pairs := func(xs, ys []value, f func(output int, x, y value)) {
		for i := range len(xs) * len(ys) {
			f(i, xs[i/len(ys)], ys[i%len(ys)])
		}
	}
	words, unroll := s.group/4, min(m.l.preference().registers.inFlight, 2)
	m.epilogue(s.inBlocks(m, putWords, putFloat, m.zeros(), func(sums []value) []value {
		for g := range s.groups() {
			dots := m.FoldRolled(g*words, (g+1)*words, unroll, repeat(m.Uint(0), len(sums)), func(k value, dots []value) []value {
				for d := range unroll {
					pairs(m.loadLine(shared[outer], outer, k, d), m.loadLine(shared[inner], inner, k, d), func(i int, x, y value) {
						dots[i] = x.DotBytes(y).Add(dots[i])
					})
				}
				return dots
			})
			pairs(floats(outer, 0), floats(inner, s.scaleLine(g)), func(i int, x, y value) {
				sums[i] = dots[i].SignedToFloat().MulAdd(x.Mul(y), sums[i])
			})
			if !s.offsets {
				continue
			}
			first, end := s.totalLines(m.tiling, g)
			totals := floats(outer, first)
			for line := first + 1; line < end; line++ {
				for i, more := range floats(outer, line) {
					totals[i] = totals[i].Add(more)
				}
			}
			pairs(totals, floats(inner, s.scaleLine(g)+1), func(i int, x, y value) { sums[i] = x.MulAdd(y, sums[i]) })
		}
		return sums
	}))
}
