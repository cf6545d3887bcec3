package kernels

import (
	"github.com/reprise/reprise/backend/cpu/internal/simd"
	"github.com/reprise/reprise/backend/cpu/internal/tile"
	"github.com/reprise/reprise/graph/ir"
)

// The error of each of a tile's outputs follows the largest input of the whole tile, even one that is not in
// its window. So an outlier, such as a marker for missing data, would swamp its neighbours. Whatever
// is smaller than its tile by more than mostRange is computed by the definition, which leaves errors of up to 3e-5 of it.
const mostRange = 256

// magnitudes has, for each pixel of each image and group, the largest absolute value in its channels.
type magnitudes struct {
	images                  // one plane for each image and group
	source           images // of which each run of channels planes gives one
	planes, channels int
}

const magnitudesRun = 1024 // the pixels in a task

// inputPixels returns the room that the input's magnitudes take.
func (c *convolution) inputPixels() int { return c.Batch * c.Groups * c.Rows.Length * c.Cols.Length }

// measure finds the magnitudes of some images, in the scratch from an offset on.
func (m *magnitudes) measure(t *Team, offset int, source images, planes, channels int) {
	size := source.height * source.width
	data := tile.Slice[float32](t.scratch, offset+planes*size)[offset:]
	*m = magnitudes{images{data, source.height, source.width}, source, planes, channels}
	t.share(m, planes*ceil(size, magnitudesRun), float64(2*channels*min(size, magnitudesRun)))
}

func (m *magnitudes) do(_ *Team, w *worker, first, end int) {
	size := m.height * m.width
	runs := ceil(size, magnitudesRun)
	for unit := first; unit < end; unit++ {
		plane, from := unit/runs, unit%runs*magnitudesRun
		n := min(magnitudesRun, size-from)
		largest, absolute := m.data[plane*size+from:][:n], buffer[float32](w, forPatch, n)
		clear(largest)
		for c := range m.channels {
			simd.Abs(absolute, m.source.data[(plane*m.channels+c)*size+from:][:n])
			simd.Max(largest, largest, absolute)
		}
	}
}

// even reports whether some rows of a plane, which may reach outside it, are all within mostRange of each other.
func (m *magnitudes) even(plane, top, rows int) bool {
	first, end := min(max(top, 0), m.height), max(min(top+rows, m.height), 0)
	some := m.data[(plane*m.height+first)*m.width : (plane*m.height+max(first, end))*m.width]
	return len(some) == 0 || simd.MaxOf(some) <= mostRange*simd.MinOf(some)
}

// hasEmptyWindow reports whether some window is all padding, and so is smaller than its tile however even the input is.
func (c *convolution) hasEmptyWindow() bool {
	along := func(a ir.ConvolutionAxis) bool { return a.Padding >= a.Taps || a.Windows-a.Padding > a.Length }
	return along(c.Rows) || along(c.Cols)
}

// largest returns that of a square.
func (m *magnitudes) largest(plane, top, left, side int) (most float64) {
	for i := range side * side {
		most = max(most, m.at(plane, top+i/side, left+i%side))
	}
	return most
}

// recomputeSwamped computes by the definition each output of a block whose window is far smaller than its tile.
func (g *winograd) recomputeSwamped(t *Team, w *worker, block []float32, plane, channels int, at tile.Tile) {
	group, top, left := plane/g.Out, at.Row-g.Rows.Padding, at.Col-g.Cols.Padding
	if !g.hasEmptyWindow() && g.sizes.even(group, top, pointsSide) {
		return
	}
	x, k, points := g.inputs(t), g.In*9, at.Height*at.Width
	window, sums := buffer[float32](w, forTaps, k), buffer[float32](w, forHalfway, channels)
	var whole float64
	for n := range points {
		row, col := n%at.Height, n/at.Height
		if row == 0 && col%tileSide == 0 {
			whole = g.sizes.largest(group, top, left+col, pointsSide)
		}
		switch own := g.sizes.largest(group, top+row, left+col, 3); {
		case whole <= mostRange*own:
			continue
		case own == 0:
			clear(sums)
		default:
			for i := range window {
				window[i] = float32(x.at(group*g.In+i/9, top+row+i%9/3, left+col+i%3))
			}
			for c := range sums {
				sums[c] = simd.Dot(window, g.weights(t)[(plane+c)%(g.Groups*g.Out)*k:][:k])
			}
		}
		for c, sum := range sums {
			if out := &block[c*points+row*at.Width+col]; finite(*out) { // or else it is left to repair
				*out = sum
			}
		}
	}
}

// isSwamped reports whether some tile's largest input and gradient make a product far larger
// than any term of the weights' gradient, as where an outlier's outputs are masked out of the loss.
func (g *winogradGrad) isSwamped(t *Team) bool {
	g.xSizes.measure(t, g.sumsEnd(), g.inputs(t), g.Batch*g.Groups, g.In)
	even := !g.hasEmptyWindow()
	for plane := range g.xSizes.planes {
		even = even && g.xSizes.even(plane, 0, g.xSizes.height)
	}
	if even {
		return false
	}
	g.gSizes.measure(t, g.sumsEnd()+g.inputPixels(), g.gradients(t), g.Batch*g.Groups, g.Out)
	var term, product float64
	for plane := range g.xSizes.planes {
		for n := range g.Rows.Windows * g.Cols.Windows {
			row, col := n/g.Cols.Windows, n%g.Cols.Windows
			top, left := row-g.Rows.Padding, col-g.Cols.Padding
			term = max(term, g.gSizes.at(plane, row, col)*g.xSizes.largest(plane, top, left, 3))
			if row%tileSide == 0 && col%tileSide == 0 {
				product = max(product, g.gSizes.largest(plane, row, col, tileSide)*g.xSizes.largest(plane, top, left, pointsSide))
			}
		}
	}
	return product > mostRange*term
}
