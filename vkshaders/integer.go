package vkshaders

import (
	"slices"

	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/graph/quant"
	"github.com/reprise/reprise/vkshaders/internal/spirv"
	"github.com/reprise/reprise/vkshaders/shader"
)

// An integer GEMM is a staged one, with a block of two quantised operands as packed bytes.
type integer struct{}

func (integer) String() string                  { return "integer" }
func (integer) shaders(tiling) shader.Family    { return shader.IntegerGEMM }
func (integer) sharedWords(t tiling) int        { return blockLines * (t.pitch(outer) + t.pitch(inner)) }
func (integer) describe(p *shaderSpec, m *gemm) { p.describeLayouts(m) }

func (integer) multiply(m *gemm) {
	m.enlist(m.Local())
	m.epilogue(m.sumIntegers())
}

// isInteger reports whether a matmul may add integers, and its weights have a decoder.
func isInteger(k *kernel.Kernel) bool {
	return k.Integer && decoders[k.Values[operandsOf(k, upright)[inner]].Weights.Format] != nil
}

// integerOrder is a chain that adds one number for each block of quantised operands:
// the exact sum of its terms, times the product of its scales.
func (l *lowering) integerOrder(k *kernel.Kernel, e extents) (gemmOrder, bool) {
	if isInteger(k) && l.takes(integerMatrices{}, l.suitsMatrices(e)) {
		if o, taken := l.matrixOrder(e, l.IntegerMatrices, newIntegerMatrices); taken {
			return o, true
		}
	}
	if !isInteger(k) || !l.FastIntegerDot || !l.takes(integer{}, e.thin() > maxThin && !l.isSmall(e)) {
		return gemmOrder{}, false
	}
	split := l.splitGEMM(e)
	return gemmOrder{split, func(*kernel.Kernel) []tiling {
		all := slices.DeleteFunc(slices.Clone(integerTilings), func(t tiling) bool { return !l.fits(t) })
		all = slices.Insert(all, 0, largestThatFills(all, e, split, l.preference().block))
		if l.preference().registers.scarce {
			all[0].tile[outer] /= 2
		}
		return all
	}}, true
}

// In shared memory, a step of an operand is a line along its side for each word of
// a block's bytes, and then a line of scales.
const (
	blockWords = quant.MinBlock / 4
	blockLines = blockWords + 1
)

// integerTilings take a block at each step, the largest first. An output has an
// integer sum as well as a float, so tiles are smaller than staged ones. The last
// fits every device.
var integerTilings = []tiling{
	tiled(integer{}, [2]int{8, 4}, [2]int{16, 16}, quant.MinBlock),
	tiled(integer{}, [2]int{8, 4}, [2]int{8, 16}, quant.MinBlock),
	tiled(integer{}, [2]int{4, 4}, [2]int{16, 16}, quant.MinBlock),
	tiled(integer{}, [2]int{4, 4}, [2]int{8, 8}, quant.MinBlock),
}

// blockFetches shares out a block of each operand.
func (m *gemm) blockFetches() []fetch {
	return slices.Concat(m.fetches(outer, min(m.share(outer), m.step)), m.fetches(inner, min(m.share(inner), m.step)))
}

// loadBytes returns the fields of a fetch as words of four bytes, and then the
// bits of their scale.
func (m *gemm) loadBytes(f fetch, k value) []value {
	at := m.batch.with(m.sides[f.side], m.places(f.side, f.offset, 1)[0]).with(kernel.K, m.place(kernel.K, k.Add(f.k)))
	words, scale := m.loadRun(m.operands[f.side].blocks, at, f.length).bytes()
	return append(words, scale.Bits())
}

// sumIntegers is as sumStaged, with dot products of four bytes.
func (m *gemm) sumIntegers() []value {
	var shared [2]spirv.Array
	for side := range shared {
		shared[side] = m.Shared(spirv.Uint, blockLines*m.pitch(side))
	}
	put := func(f fetch, loaded []value) {
		to, pitch, last := shared[f.side], m.pitch(f.side), len(loaded)-1
		for i, word := range loaded[:last] {
			to.Store(f.k.Shr(2).MulAdd(pitch, f.offset).Add(i*pitch), word)
		}
		m.If(f.k.Equal(0), func() { to.Store(f.offset.Add(blockWords*pitch), loaded[last]) })
	}
	// pairs calls f with each output of the tile, and what its operands have in line k+d.
	pairs := func(k value, d int, f func(output int, x, y value)) {
		xs, ys := m.loadLine(shared[outer], outer, k, d), m.loadLine(shared[inner], inner, k, d)
		for i := range len(xs) * len(ys) {
			f(i, xs[i/len(ys)], ys[i%len(ys)])
		}
	}
	return m.inStages(m.blockFetches(), m.loadBytes, put, m.step, m.zeros(), func(_ value, sums []value) []value {
		unroll := min(m.l.preference().registers.inFlight, 2)
		dots := m.FoldRolled(0, blockWords, unroll, repeat(m.Uint(0), len(sums)), func(k value, dots []value) []value {
			for d := range unroll {
				pairs(k, d, func(i int, x, y value) { dots[i] = x.DotBytes(y).Add(dots[i]) })
			}
			return dots
		})
		pairs(m.Uint(0), blockWords, func(i int, x, y value) {
			sums[i] = dots[i].SignedToFloat().MulAdd(x.As(spirv.Float).Mul(y.As(spirv.Float)), sums[i])
		})
		return sums
	})
}
