package kernels

import (
	"math"

	"github.com/reprise/reprise/backend/cpu/internal/simd"
	"github.com/reprise/reprise/backend/cpu/internal/tile"
	"github.com/reprise/reprise/graph/ir"
)

// Winograd's F(4×4, 3×3) makes a tile of 4×4 outputs from 6×6 inputs. Both the inputs and each 3×3 kernel
// are transformed to 6×6 points, along one axis and then the other. At each point the sum over the channels is
// a GEMM, and the inverse transform gives the outputs. That takes a quarter of the multiplications.
const (
	tileSide     = 4
	pointsSide   = 6
	tileProducts = pointsSide * pointsSide

	stripTiles  = 32 // the most in a strip, which is a row of tiles or a part of one
	stripDepth  = 16 // the channels of a strip that are transformed at a time
	winogradK   = 64 // the channels that are summed from zero
	taskTiles   = 112
	roundFloats = 1 << 20 // about the most transformed inputs that there are at a time
)

// isWinograd reports whether c is 3×3 and dense, with enough channels and outputs to pay for the transforms.
func isWinograd(c ir.Convolution) bool {
	const leastChannels, leastSide = 8, 6
	fits := func(a ir.ConvolutionAxis) bool {
		return a.Taps == 3 && a.Stride == 1 && a.Dilation == 1 && a.Windows >= leastSide
	}
	return fits(c.Rows) && fits(c.Cols) && min(c.In, c.Out) >= leastChannels
}

// strips divides a batch into strips, and those into rounds, whose transforms fit in the last cache.
type strips struct {
	blocks
	tiles       int // in each strip; the last may reach outside the output
	total       int
	round       int // strips in each
	start, stop int // the strips of the round in progress
}

// newStrips takes the number of channels that a round transforms.
func newStrips(c ir.Convolution, channels, leastTiles int) strips {
	s := strips{tiles: evenly(ceil(c.Cols.Windows, tileSide), stripTiles, 1)}
	s.blocks = blocks{c.Rows.Windows, c.Cols.Windows, tileSide, s.tiles * tileSide}
	s.total = c.Batch * s.perPlane()
	s.round = evenly(s.total, ceil(max(roundFloats/tileProducts/channels, leastTiles), s.tiles), 1)
	return s
}

// whole returns a strip with all of its tiles.
func (s *strips) whole(at tile.Tile) tile.Tile {
	at.Height, at.Width = s.height, s.width
	return at
}

// transformed is a round's transformed tiles, as [groups][blocks of channels][points][tiles][depth].
type transformed struct {
	offset           int // in scratch
	channels, groups int // channels in each group
	depth            int
	point            int // the distance between points
}

func newTransformed(s strips, offset, groups, channels, depth int) transformed {
	depth = min(depth, roundUp(channels, simd.Lanes()))
	return transformed{offset, channels, groups, depth, padded(s.round * s.tiles * depth)}
}

func (v transformed) blocks() int { return ceil(v.channels, v.depth) }

func (v transformed) end() int { return v.offset + v.groups*v.blocks()*tileProducts*v.point }

// from returns the memory from a channel of a tile of the round, at the first point.
func (v transformed) from(t *Team, group, channel, index int) []float32 {
	block := group*v.blocks() + channel/v.depth
	return tile.Slice[float32](t.scratch, v.end())[v.offset+block*tileProducts*v.point+index*v.depth+channel%v.depth:]
}

// units returns the parts into which fill divides a strip.
func (v transformed) units() int { return v.groups * ceil(v.channels, stripDepth) }

// fill transforms one of those parts of a strip, which reads a patch of an image.
func (v transformed) fill(t *Team, w *worker, how simd.Transform, m images, image, unit int, patch tile.Tile, firstTile, tiles int) {
	parts := ceil(v.channels, stripDepth)
	group, channel := unit/parts, unit%parts*stripDepth
	channels := min(stripDepth, v.channels-channel)
	depth := roundUp(channels, simd.Lanes())
	x, pitch := m.channelsLast(w, forPatch, (image*v.groups+group)*v.channels+channel, channels, depth, patch), patch.Width*depth
	halfway := buffer[float32](w, forHalfway, pointsSide*pitch)
	how.Apply(simd.Planes{Data: halfway, Plane: pitch}, simd.Planes{Data: x, Plane: pitch}, 1, pitch)
	dst := v.from(t, group, channel, firstTile)
	for i := range pointsSide {
		how.Apply(simd.Planes{Data: dst[i*pointsSide*v.point:], Plane: v.point, Row: v.depth},
			simd.Planes{Data: halfway[i*pitch:], Plane: depth, Row: tileSide * depth}, tiles, depth)
	}
}

// winograd is the convolution. In each round the threads transform the inputs, and then each takes a panel of output
// channels over some strips. It transforms the panel's kernels as it goes, so they are read once and stay in L1.
type winograd struct {
	convolution
	strips
	x     transformed
	sizes magnitudes
	panel int // output channels
	task  int // strips
}

func newWinograd(c convolution) *winograd {
	g := &winograd{convolution: c, strips: newStrips(c.Convolution, c.Groups*c.In, taskTiles)}
	g.x = newTransformed(g.strips, 0, c.Groups, c.In, winogradK)
	g.panel = min(simd.NR(), roundUp(c.Out, simd.Lanes()))
	g.task = evenly(g.round, taskTiles/g.tiles, 1)
	return g
}

func (g *winograd) scratch() int { return g.x.end() + g.inputPixels() }

func (g *winograd) run(t *Team) {
	g.sizes.measure(t, g.x.end(), g.inputs(t), g.Batch*g.Groups, g.In)
	for g.start = 0; g.start < g.total && !t.stopped(); g.start = g.stop {
		g.stop = min(g.start+g.round, g.total)
		t.share((*winogradInputs)(g), (g.stop-g.start)*g.x.units(), float64(8*g.tiles*tileProducts*stripDepth))
		t.share(g, ceil(g.stop-g.start, g.task)*g.Groups*ceil(g.Out, g.panel), float64(g.task*g.tiles*tileProducts*g.panel)*float64(g.In+16)/2)
	}
}

// winogradInputs is the first half of a round.
type winogradInputs winograd

func (g *winogradInputs) do(t *Team, w *worker, first, end int) {
	for unit := first; unit < end; unit++ {
		strip := unit / g.x.units()
		image, at := g.at(g.start + strip)
		g.x.fill(t, w, simd.ToInputs, g.inputs(t), image, unit%g.x.units(), g.patch(g.whole(at)), strip*g.tiles, g.tiles)
	}
}

func (g *winograd) do(t *Team, w *worker, first, end int) {
	panels := ceil(g.Out, g.panel)
	for unit := first; unit < end; unit++ {
		strip, group, channel := unit/panels/g.Groups*g.task, unit/panels%g.Groups, unit%panels*g.panel
		count, channels := min(g.task, g.stop-g.start-strip), min(g.panel, g.Out-channel)
		products := g.multiply(t, w, group, group*g.Out+channel, channels, strip*g.tiles, count*g.tiles)
		for i := range count {
			image, at := g.at(g.start + strip + i)
			products.Data = products.Data[min(i, 1)*g.tiles*products.Row:]
			block, plane := g.outputs(w, products, at), (image*g.Groups+group)*g.Out+channel
			g.recomputeSwamped(t, w, block, plane, channels, at)
			if block = block[:channels*at.Height*at.Width]; !finite(simd.Sum(block)) {
				g.repair(t, block, plane, at)
			}
			g.finishBlock(t, w, block, plane, channels, at)
		}
	}
}

// multiply returns, for each point, the products of some of the round's tiles with some neighbouring output channels' kernels.
func (g *winograd) multiply(t *Team, w *worker, group, channel, channels, firstTile, tiles int) simd.Planes {
	depth := roundUp(channels, simd.Lanes())
	point := padded(tiles * depth)
	products, weights := buffer[float32](w, forProducts, tileProducts*point), g.weights(t)[channel*g.In*9:]
	for from := 0; from < g.In && !t.stopped(); from += g.x.depth {
		k := min(g.x.depth, g.In-from)
		taps, kernels := buffer[float32](w, forTaps, k*9*depth), buffer[float32](w, forKernels, pointsSide*padded(k*depth))
		if channels < depth {
			clear(taps)
		}
		simd.Transpose(taps, depth, weights[from*9:], g.In*9, channels, k*9)
		x := g.x.from(t, group, from, firstTile)
		for p := range tileProducts {
			if p%pointsSide == 0 {
				simd.ToKernels(p/pointsSide, kernels, padded(k*depth), taps, k, depth)
			}
			if next := min(k, g.In-from-k) * 9; next > 0 { // the next block's weights, a few at a time
				for i := p * 2 * channels / tileProducts; i < (p+1)*2*channels/tileProducts; i++ {
					simd.Prefetch(weights[(i/2*g.In+from+k)*9+i%2*next/2:][:next/2])
				}
			}
			simd.Gemm(products[p*point:], depth, simd.StridedLeft(x[p*g.x.point:], g.x.depth, 1),
				simd.StridedRight(kernels[p%pointsSide*padded(k*depth):], depth), tiles, depth, k, from > 0)
		}
	}
	return simd.Planes{Data: products, Plane: point, Row: depth}
}

// outputs turns a strip's products into a block of each channel.
func (g *winograd) outputs(w *worker, products simd.Planes, at tile.Tile) []float32 {
	depth, tiles := products.Row, ceil(at.Width, tileSide)
	run := tiles * depth
	halfway := buffer[float32](w, forHalfway, tileSide*pointsSide*run)
	simd.FromOutputs.Apply(simd.Planes{Data: halfway, Plane: pointsSide * run, Row: run},
		simd.Planes{Data: products.Data, Plane: pointsSide * products.Plane, Row: products.Plane}, pointsSide, run)
	block := buffer[float32](w, forBlock, tileSide*tileSide*run)
	for i := range at.Height { // each row overwrites what the last tile of the one before put past its end
		simd.FromOutputs.Apply(simd.Planes{Data: block[i*at.Width*depth:], Plane: depth, Row: tileSide * depth},
			simd.Planes{Data: halfway[i*pointsSide*run:], Plane: run, Row: depth}, tiles, depth)
	}
	return channelsFirst(w, block, at.Height*at.Width, depth)
}

func finite(x float32) bool { return x-x == 0 }

// repair computes each output of a block that is not finite by the definition. The transforms
// spread a NaN or an infinity over its whole tile, and may overflow where the definition does not.
func (g *winograd) repair(t *Team, block []float32, plane int, at tile.Tile) {
	x, points := g.inputs(t), at.Height*at.Width
	for n := 0; n < len(block) && !t.stopped(); n++ {
		if finite(block[n]) {
			continue
		}
		out, sum := plane+n/points, 0.0
		top, left := at.Row+n%points/at.Width-g.Rows.Padding, at.Col+n%at.Width-g.Cols.Padding
		for i, weight := range g.weights(t)[out%(g.Groups*g.Out)*g.In*9:][:g.In*9] {
			if sum += float64(weight) * x.at(out/g.Out*g.In+i/9, top+i%9/3, left+i%3); math.IsNaN(sum) {
				break
			}
		}
		block[n] = float32(sum)
	}
}

// at returns an element, or zero outside the image.
func (m images) at(plane, row, col int) float64 {
	if row < 0 || row >= m.height || col < 0 || col >= m.width {
		return 0
	}
	return float64(m.data[(plane*m.height+row)*m.width+col])
}
