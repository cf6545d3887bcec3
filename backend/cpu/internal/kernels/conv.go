package kernels

import (
	"slices"

	"github.com/reprise/reprise/backend/cpu/internal/simd"
	"github.com/reprise/reprise/backend/cpu/internal/tile"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
)

// Convolves reports whether c has a better algorithm than an implicit GEMM. The answer
// does not depend on the batch, so an image has the same bits in one as alone.
func Convolves(c ir.Convolution) bool { return simd.Assembly() && (isDepthwise(c) || isWinograd(c)) }

// convolution is what those algorithms have in common. They turn a block of the input
// channels-last, so that each lane of a vector is a channel, and an image of any size, stride or dilation
// fills the lanes. Each block of the result is turned back for the epilogue.
type convolution struct {
	ir.Convolution
	first, input int // the operands; the first is the weights, or the output's gradient

	epilogue      *tile.Program // whose rows are the result's planes
	height, width int           // of its tiles
}

func newConvolution(k *kernel.Kernel) Kernel {
	value := slices.IndexFunc(k.Values, func(v kernel.Value) bool { return v.Op == ir.MatMul })
	args := k.Values[value].Args
	l := layout(k, slices.Concat(dimsOf(k, kernel.Batch), dimsOf(k, kernel.Row)), dimsOf(k, kernel.Col), 256, 4*tilePoints)
	c := convolution{
		Convolution: *k.Convolution, first: k.Values[args[0]].Operand, input: k.Values[args[1]].Operand,
		epilogue: tile.Compile(k, tile.Spec{Layout: l, Inputs: []int{value}, Stores: true}), height: l.Height, width: l.Width,
	}
	switch {
	case isDepthwise(c.Convolution):
		return newDepthwise(c)
	case c.Grad:
		return newWinogradGrad(c)
	}
	return newWinograd(c)
}

// convolutionScratch returns the bytes of shared memory that c needs.
func convolutionScratch(c ir.Convolution) int {
	switch {
	case isDepthwise(c):
		return 0
	case c.Grad:
		return 4 * newWinogradGrad(convolution{Convolution: c}).scratch()
	}
	return 4 * newWinograd(convolution{Convolution: c}).scratch()
}

// The indices of a worker's buffers in a convolution.
const (
	forPatch = iota
	forNarrowPatch
	forHalfway // between the two passes of a transform
	forTaps
	forKernels
	forProducts
	forBlock
	forPlanes
)

// images is the planes of a tensor [batch, channels, height, width].
type images struct {
	data          []float32
	height, width int
}

func (c *convolution) inputs(t *Team) images {
	n := c.Batch * c.Groups * c.In * c.Rows.Length * c.Cols.Length
	return images{tile.Slice[float32](t.operands[c.input], n), c.Rows.Length, c.Cols.Length}
}

// gradients returns the first operand if c.Grad is set, and weights returns it if not.
func (c *convolution) gradients(t *Team) images {
	n := c.Batch * c.Groups * c.Out * c.Rows.Windows * c.Cols.Windows
	return images{tile.Slice[float32](t.operands[c.first], n), c.Rows.Windows, c.Cols.Windows}
}

func (c *convolution) weights(t *Team) []float32 {
	return tile.Slice[float32](t.operands[c.first], c.Groups*c.Out*c.In*c.taps())
}

func (c *convolution) taps() int { return c.Rows.Taps * c.Cols.Taps }

// patch returns the part of the input that a block of outputs reads. It may reach outside the image.
func (c *convolution) patch(at tile.Tile) tile.Tile {
	return tile.Tile{
		Row: at.Row*c.Rows.Stride - c.Rows.Padding, Height: c.Rows.Span(at.Height),
		Col: at.Col*c.Cols.Stride - c.Cols.Padding, Width: c.Cols.Span(at.Width),
	}
}

// channelsLast returns a part of some neighbouring planes as [rows][columns][depth], in one
// of the worker's buffers. It has zeros outside the image, and after the last plane.
func (m images) channelsLast(w *worker, slot, plane, planes, depth int, at tile.Tile) []float32 {
	dst, pitch, size := buffer[float32](w, slot, at.Height*at.Width*depth), at.Width*depth, m.height*m.width
	top, left := max(at.Row, 0), max(at.Col, 0)
	rows, cols := min(at.Row+at.Height, m.height)-top, min(at.Col+at.Width, m.width)-left
	if rows <= 0 || cols <= 0 {
		clear(dst)
		return dst
	}
	start := (top-at.Row)*pitch + (left-at.Col)*depth
	if planes < depth {
		clear(dst)
	} else {
		clear(dst[:start])
		for i := 1; i < rows && cols < at.Width; i++ {
			clear(dst[start+(i-1)*pitch+cols*depth : start+i*pitch])
		}
		clear(dst[start+(rows-1)*pitch+cols*depth:])
	}
	from := m.data[plane*size+top*m.width+left:]
	if m.width < 2*simd.Lanes() { // such rows are too short to transpose one by one
		span := (rows-1)*m.width + cols
		dense := buffer[float32](w, forNarrowPatch, span*depth)
		simd.Transpose(dense, depth, from, size, planes, span)
		if planes == depth {
			simd.CopyRows(dst[start:], pitch, dense, m.width*depth, rows, cols*depth)
		} else {
			simd.CopyPlanes(simd.Planes{Data: dst[start:], Plane: pitch, Row: depth}, simd.Planes{Data: dense, Plane: m.width * depth, Row: depth}, 1, rows, cols, planes)
		}
		return dst
	}
	for i := range rows {
		simd.Transpose(dst[start+i*pitch:], depth, from[i*m.width:], size, planes, cols)
	}
	return dst
}

// channelsFirst returns the first planes of a block [points][depth], as [planes][points].
func channelsFirst(w *worker, block []float32, points, depth int) []float32 {
	planes := buffer[float32](w, forPlanes, depth*points)
	simd.Transpose(planes, points, block, depth, points, depth)
	return planes
}

// finishBlock runs the epilogue on the same block of some neighbouring planes of the output, which is given densely.
func (c *convolution) finishBlock(t *Team, w *worker, block []float32, plane, planes int, at tile.Tile) {
	rows, run := at.Height, at.Width
	if run == c.Cols.Windows {
		rows, run = 1, rows*run
	}
	for i := range rows {
		c.finish(t, w, block[i*run:], at.Height*at.Width, tile.Tile{Row: plane, Height: planes, Col: (at.Row+i)*c.Cols.Windows + at.Col, Width: run})
	}
}

// finish runs the epilogue on a region of the result, whose rows are stride apart in data.
func (c *convolution) finish(t *Team, w *worker, data []float32, stride int, at tile.Tile) {
	m := &w.machines[0]
	m.Begin(c.epilogue, t.operands, 0)
	runTiles(m, &m.In[0], tile.BlockOf(data, stride), 4, at, c.height, c.width)
}

// blocks divides the output's planes into blocks of one size, of which those at the edges are cut.
type blocks struct {
	rows, cols    int // of a plane
	height, width int
}

func (b blocks) perPlane() int { return ceil(b.rows, b.height) * ceil(b.cols, b.width) }

// at returns block n of the batch, and its image.
func (b blocks) at(n int) (image int, at tile.Tile) {
	down, across := ceil(b.rows, b.height), ceil(b.cols, b.width)
	row, col := n/across%down*b.height, n%across*b.width
	return n / across / down, tile.Tile{Row: row, Height: min(b.height, b.rows-row), Col: col, Width: min(b.width, b.cols-col)}
}
