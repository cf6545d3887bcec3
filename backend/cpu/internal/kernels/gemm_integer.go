package kernels

import (
	"unsafe"

	"github.com/reprise/reprise/backend/cpu/internal/simd"
	"github.com/reprise/reprise/backend/cpu/internal/tile"
)

// integerGEMM multiplies int8 activations, on the left, by quantised weights:
//
//  1. the activations are laid out in scratch, once, as the processor's dot products take them;
//  2. each macro-tile is summed over all of K, and then goes through the epilogue.
//
// A row's bits do not depend on how many rows there are. So a token gives the
// same result alone, in a batch and in a prompt.
type integerGEMM matmul

// chooseTiling takes macro-tiles whose sums stay in L2, and narrows them until the
// threads have even shares. That costs little, whereas each lower one decodes the weights again.
func (g *integerGEMM) chooseTiling(threads int) {
	const maxHeight, maxSums = 256, 1 << 15
	mm, unit := (*matmul)(g), simd.IntegerNR()
	g.height = evenly(g.left.lines, maxHeight, 4)
	g.strip = g.height
	for most := min(maxSums/g.height, tilePoints); ; most = g.width - unit {
		g.width = evenly(g.right.lines, max(most/unit, 1)*unit, unit)
		tiles := mm.macroTiles()
		even := tiles%threads == 0 && g.cost() <= briefMacroTile
		if even || tiles >= 4*threads || g.width <= unit || g.cost() < 2*minTask {
			return
		}
	}
}

// cost is that of a macro-tile. Reading the weights takes as long as several rows do.
func (g *integerGEMM) cost() float64 {
	return float64(g.height+8) * float64(g.width) * float64(g.k) / 8
}

func (g *integerGEMM) run(t *Team) {
	t.share((*activationLayout)(g), g.batch*g.left.lines, float64(2*g.k))
	t.share(g, (*matmul)(g).macroTiles(), g.cost())
}

func (g *integerGEMM) activations(t *Team, batch int) simd.Activations {
	memory := tile.Slice[uint32](t.scratch, g.batch*g.activationWords)[batch*g.activationWords:]
	return simd.NewActivations(memory, g.right.quantized.Weights.Format, g.left.lines, g.k/simd.BlockSize)
}

func (g *integerGEMM) do(t *Team, w *worker, first, end int) {
	mm := (*matmul)(g)
	for unit := first; unit < end; unit++ {
		at, batch := mm.locate(unit)
		stride := padded(roundUp(at.Width, simd.IntegerNR()))
		c := buffer[float32](w, forSums, at.Height*stride)
		weights := g.right.begin(t, w, forRight, batch).weightsAt(at.Col, 0)
		simd.MultiplyIntegers(c, stride, g.activations(t, batch).From(at.Row), weights, g.right.quantized.rowBlocks, at.Height, at.Width, &w.integers)
		w.machines[forEpilogue].Begin(g.epilogue, t.operands, batch)
		mm.runEpilogue(w, sums{unsafe.Pointer(&c[0]), stride, 4}, at)
	}
}

// activationLayout is the first pass, whose units are rows.
type activationLayout integerGEMM

func (l *activationLayout) do(t *Team, w *worker, first, end int) {
	for rows := l.left.lines; first < end; {
		batch := first / rows
		to, from := (*integerGEMM)(l).activations(t, batch), l.left.begin(t, w, forLeft, batch)
		for ; first < min(end, (batch+1)*rows); first++ {
			to.From(first % rows).SetRow(from.weightsAt(first%rows, 0))
		}
	}
}
