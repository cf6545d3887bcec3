package vkshaders

import (
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/vkshaders/internal/arith"
	"github.com/reprise/reprise/vkshaders/internal/spirv"
	"github.com/reprise/reprise/vkshaders/shader"
)

// A paired GEMM is a staged one for Float16 operands, on a GPU without matrix units. A word
// of shared memory holds two neighbours along K, and one instruction adds both products of
// two such words to a Float32 sum.
type paired struct{}

func (paired) String() string               { return "paired" }
func (paired) shaders(tiling) shader.Family { return shader.PairedGEMM }
func (paired) sharedWords(t tiling) int     { return staged{}.sharedWords(t) / 2 }

func (paired) describe(p *shaderSpec, m *gemm) {
	p.flag(p.l.HalfDot)
	p.describeLayouts(m)
	p.skipWidening(m)
}

// pairedTilings have the largest first. The last fits every device.
var pairedTilings = []tiling{
	tiled(paired{}, [2]int{8, 8}, [2]int{16, 16}, 32),
	tiled(paired{}, [2]int{8, 8}, [2]int{16, 16}, 16),
	tiled(paired{}, [2]int{8, 8}, [2]int{8, 16}, 16),
	tiled(paired{}, [2]int{8, 8}, [2]int{16, 8}, 16),
	tiled(paired{}, [2]int{8, 4}, [2]int{8, 16}, 32),
	tiled(paired{}, [2]int{4, 4}, [2]int{16, 16}, 32),
	tiled(paired{}, [2]int{4, 4}, [2]int{8, 8}, 16),
}

// pairedOrder is a chain that takes two terms at a time, which the device adds in its own way.
func (l *lowering) pairedOrder(k *kernel.Kernel, e extents) (gemmOrder, bool) {
	if !k.Half || !l.takes(paired{}, l.HalfDot && !l.Software && e.thin() >= 16 && !l.isSmall(e)) {
		return gemmOrder{}, false
	}
	split := l.splitGEMM(e)
	return gemmOrder{split, func(piece *kernel.Kernel) []tiling {
		all := l.fitting(pairedTilings, storedSides(piece, split))
		first := largestThatFills(all, e, split, l.preference().block)
		return append([]tiling{first}, all...)
	}}, true
}

func (paired) multiply(m *gemm) {
	var fetches []fetch
	for side, f := range m.operands {
		share := m.share(side)
		length := m.runLength(side, share/2)
		if f.alongK {
			length = max(m.runLength(side, share), 2)
		}
		fetches = append(fetches, m.fetchesEvery(side, length, 2)...)
	}
	m.enlist(m.Local())
	m.epilogue(m.sumLines(spirv.Uint, 2, fetches, m.loadPairs, m.dotHalves))
}

// loadPairs returns the words of a fetch. One that lies across K has the next k too.
func (m *gemm) loadPairs(f fetch, k value) []value {
	across, along := f.length, 2
	if m.operands[f.side].alongK {
		across, along = 1, f.length
	}
	return m.pairs(f.side, m.patch(f.side, m.places(f.side, f.offset, across), m.placesAlongK(k.Add(f.k), along)))
}

// dotHalves takes two instructions on a device without the one, where the family is only forced.
func (m *gemm) dotHalves(x, y, sum value) value {
	if m.l.HalfDot {
		return x.DotHalves(y, sum)
	}
	return arith.HalfAt(x, 1).MulAdd(arith.HalfAt(y, 1), arith.HalfAt(x, 0).MulAdd(arith.HalfAt(y, 0), sum))
}
