package kernels

import (
	"math"

	"github.com/reprise/reprise/backend/cpu/internal/simd"
	"github.com/reprise/reprise/backend/cpu/internal/tile"
)

// winogradGrad is the gradient of the weights. In each round the threads transform the inputs and the output's
// gradient. Then each takes a panel of input channels and a band of output channels, sums over the tiles at each point,
// and transforms the sums to taps. Rounds are added in order.
type winogradGrad struct {
	convolution
	strips
	x, g transformed // in panels, and in bands

	xSizes, gSizes magnitudes
	swamped        bool // so every tap is computed by the definition
}

func newWinogradGrad(c convolution) *winogradGrad {
	const band, leastTiles = 8 * simd.MR, 128
	g := &winogradGrad{convolution: c, strips: newStrips(c.Convolution, c.Groups*(c.In+c.Out), leastTiles)}
	g.x = newTransformed(g.strips, 0, c.Groups, c.In, simd.NR())
	g.g = newTransformed(g.strips, g.x.end(), c.Groups, c.Out, evenly(roundUp(c.Out, stripDepth), band, stripDepth))
	return g
}

func (g *winogradGrad) scratch() int {
	return g.sumsEnd() + g.inputPixels() + g.Batch*g.Groups*g.Rows.Windows*g.Cols.Windows
}

// sumsEnd returns the end, in scratch, of the sums of the earlier rounds, if there are any.
func (g *winogradGrad) sumsEnd() int {
	if g.round == g.total {
		return g.g.end()
	}
	return g.g.end() + g.Groups*g.Out*g.In*9
}

func (g *winogradGrad) run(t *Team) {
	g.swamped = g.isSwamped(t)
	for g.start = 0; g.start < g.total && !t.stopped(); g.start = g.stop {
		g.stop = min(g.start+g.round, g.total)
		t.share((*winogradOperands)(g), (g.stop-g.start)*(g.x.units()+g.g.units()), float64(8*g.tiles*tileProducts*stripDepth))
		t.share(g, g.Groups*g.g.blocks()*g.x.blocks(), float64(g.x.depth*g.g.depth*tileProducts)*float64(g.round*g.tiles+16)/2)
	}
}

// winogradOperands is the first half of a round.
type winogradOperands winogradGrad

func (g *winogradOperands) do(t *Team, w *worker, first, end int) {
	count := g.stop - g.start
	for unit := first; unit < end; unit++ {
		part, strip := unit/count, unit%count
		image, at := g.at(g.start + strip)
		if at = g.whole(at); part < g.x.units() {
			g.x.fill(t, w, simd.ToInputs, g.inputs(t), image, part, g.patch(at), strip*g.tiles, g.tiles)
		} else {
			g.g.fill(t, w, simd.ToOutputs, g.gradients(t), image, part-g.x.units(), at, strip*g.tiles, g.tiles)
		}
	}
}

func (g *winogradGrad) do(t *Team, w *worker, first, end int) {
	panels, bands := g.x.blocks(), g.g.blocks()
	for unit := first; unit < end; unit++ {
		group, out, in := unit/panels/bands, unit/panels%bands*g.g.depth, unit%panels*g.x.depth
		at := tile.Tile{Row: group*g.Out + out, Height: min(g.g.depth, g.Out-out), Col: in * 9, Width: min(g.x.depth, g.In-in) * 9}
		sums, stride := g.sums(w, g.g.from(t, group, out, 0), g.x.from(t, group, in, 0), at.Height, at.Width/9)
		if g.round < g.total {
			total := tile.Slice[float32](t.scratch, g.scratch())[g.g.end()+at.Row*g.In*9+at.Col:]
			if g.start == 0 {
				simd.CopyRows(total, g.In*9, sums, stride, at.Height, at.Width)
			} else {
				simd.Rows(simd.OpAdd, total, g.In*9, total, g.In*9, sums, stride, at.Height, at.Width)
			}
			sums, stride = total, g.In*9
		}
		if g.stop < g.total {
			continue
		}
		for i := range at.Height {
			if row := sums[i*stride:][:at.Width]; g.swamped || !finite(simd.Sum(row)) {
				g.repair(t, row, at.Row+i, in)
			}
		}
		g.finish(t, w, sums, stride, at)
	}
}

// sums returns the round's part of the gradient for a band and a panel, as [out][in][taps], and the distance between its rows.
func (g *winogradGrad) sums(w *worker, band, panel []float32, out, in int) (sums []float32, stride int) {
	depth, tiles := roundUp(in, simd.Lanes()), (g.stop-g.start)*g.tiles
	size := out * depth
	point, block := padded(size), evenly(tiles, gemmBlockK, 1)
	products, halfway := buffer[float32](w, forProducts, pointsSide*point), buffer[float32](w, forHalfway, pointsSide*3*point)
	for i := range pointsSide {
		for j := range pointsSide {
			p := i*pointsSide + j
			for from := 0; from < tiles; from += block {
				simd.Gemm(products[j*point:], depth, simd.StridedLeft(band[p*g.g.point+from*g.g.depth:], 1, g.g.depth),
					simd.StridedRight(panel[p*g.x.point+from*g.x.depth:], g.x.depth), out, depth, min(block, tiles-from), from > 0)
			}
		}
		simd.FromKernels.Apply(simd.Planes{Data: halfway[i*3*point:], Plane: point}, simd.Planes{Data: products, Plane: point}, 1, size)
	}
	taps := buffer[float32](w, forTaps, 9*point)
	simd.FromKernels.Apply(simd.Planes{Data: taps, Plane: 3 * point, Row: point}, simd.Planes{Data: halfway, Plane: 3 * point, Row: point}, 3, size)
	sums = buffer[float32](w, forPlanes, size*9)
	simd.Transpose(sums, 9, taps, point, 9, size)
	return sums, depth * 9
}

// repair is as [winograd.repair], for an output channel's taps from one input channel on.
func (g *winogradGrad) repair(t *Team, taps []float32, out, in int) {
	x, points := g.inputs(t), g.Rows.Windows*g.Cols.Windows
	for n := 0; n < len(taps) && !t.stopped(); n++ {
		if finite(taps[n]) && !g.swamped {
			continue
		}
		sum := 0.0
		for image := 0; image < g.Batch && !math.IsNaN(sum); image++ {
			plane, gradient := (image*g.Groups+out/g.Out)*g.In+in+n/9, g.gradients(t).data[(image*g.Groups*g.Out+out)*points:]
			for row := 0; row < g.Rows.Windows && !math.IsNaN(sum); row++ {
				for col, v := range gradient[row*g.Cols.Windows:][:g.Cols.Windows] {
					sum += float64(v) * x.at(plane, row+n%9/3-g.Rows.Padding, col+n%3-g.Cols.Padding)
				}
			}
		}
		taps[n] = float32(sum)
	}
}
