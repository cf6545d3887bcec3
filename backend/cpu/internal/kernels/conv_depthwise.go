package kernels

import (
	"github.com/reprise/reprise/backend/cpu/internal/simd"
	"github.com/reprise/reprise/backend/cpu/internal/tile"
	"github.com/reprise/reprise/graph/ir"
)

// patchPoints is about the size of a patch of the input, a vector at each point, that stays in L1.
const patchPoints = 768

// isDepthwise reports whether each of c's channels has a kernel of its own, and there are enough to fill the lanes.
func isDepthwise(c ir.Convolution) bool {
	const leastChannels, mostTaps, mostSpan = 8, 1024, 4096
	rows, cols := c.Rows.Span(1), c.Cols.Span(1)
	return c.In == 1 && c.Out == 1 && c.Groups >= leastChannels && c.Rows.Taps*c.Cols.Taps <= mostTaps && rows <= mostSpan/cols
}

// depthwise computes a block of outputs for a vector of channels at a time. Each output adds its taps in order.
type depthwise struct {
	convolution
	blocks blocks
}

func newDepthwise(c convolution) Kernel {
	// A block is at least as large as a window, so that its patch is not mostly margin.
	windows := func(a ir.ConvolutionAxis, room int) int {
		return evenly(a.Windows, max((max(room, 2*a.Span(1))-a.Span(1))/a.Stride, 1), 1)
	}
	width := windows(c.Cols, max(patchPoints/c.Rows.Span(min(c.Rows.Windows, 2)), 256))
	d := &depthwise{c, blocks{c.Rows.Windows, c.Cols.Windows, windows(c.Rows, patchPoints/c.Cols.Span(width)), width}}
	if c.Grad {
		return (*depthwiseGrad)(d)
	}
	return d
}

// blockCost returns the additions that a block takes.
func (d *depthwise) blockCost() float64 {
	return float64(simd.Lanes() * d.blocks.height * d.blocks.width * (d.taps() + 8))
}

func (d *depthwise) run(t *Team) {
	t.share(d, ceil(d.Groups, simd.Lanes())*d.Batch*d.blocks.perPlane(), d.blockCost())
}

func (d *depthwise) do(t *Team, w *worker, first, end int) {
	lanes, count := simd.Lanes(), d.Batch*d.blocks.perPlane()
	var taps []float32
	for unit := first; unit < end; unit++ {
		channel := unit / count * lanes
		channels := min(lanes, d.Groups-channel)
		if unit == first || unit%count == 0 {
			taps = images{d.weights(t), 1, d.taps()}.channelsLast(w, forTaps, channel, channels, lanes, tile.Tile{Height: 1, Width: d.taps()})
		}
		image, at := d.blocks.at(unit % count)
		plane, reads := image*d.Groups+channel, d.patch(at)
		patch, pitch := d.inputs(t).channelsLast(w, forPatch, plane, channels, lanes, reads), reads.Width*lanes
		block := buffer[float32](w, forBlock, at.Height*at.Width*lanes)
		for i := range at.Height {
			simd.WeighTaps(block[i*at.Width*lanes:][:at.Width*lanes], patch[i*d.Rows.Stride*pitch:],
				d.Cols.Stride*lanes, d.Rows.Dilation*pitch, d.Cols.Dilation*lanes, taps, d.Rows.Taps, d.Cols.Taps)
		}
		d.finishBlock(t, w, channelsFirst(w, block, at.Height*at.Width, lanes), plane, channels, at)
	}
}

// depthwiseGrad is the gradient of the weights, which is the same sum with the parts of the taps and the
// outputs exchanged. It sums each block from zero, adds an image's blocks in order, and then the images.
type depthwiseGrad depthwise

func (d *depthwiseGrad) run(t *Team) {
	t.share(d, ceil(d.Groups, simd.Lanes()), float64(d.Batch*d.blocks.perPlane())*(*depthwise)(d).blockCost())
}

func (d *depthwiseGrad) do(t *Team, w *worker, first, end int) {
	lanes := simd.Lanes()
	size, row := d.taps()*lanes, d.Cols.Taps*lanes
	sums := buffer[float32](w, forProducts, 3*size)
	ofBlock, ofImage, total := sums[:size], sums[size:2*size], sums[2*size:]
	for channel := first * lanes; channel < end*lanes; channel += lanes {
		channels := min(lanes, d.Groups-channel)
		clear(sums)
		for n := 0; n < d.Batch*d.blocks.perPlane() && !t.stopped(); n++ {
			image, at := d.blocks.at(n)
			plane, reads := image*d.Groups+channel, d.patch(at)
			patch, pitch := d.inputs(t).channelsLast(w, forPatch, plane, channels, lanes, reads), reads.Width*lanes
			gradient := d.gradients(t).channelsLast(w, forBlock, plane, channels, lanes, at)
			for i := range d.Rows.Taps {
				simd.WeighTaps(ofBlock[i*row:][:row], patch[i*d.Rows.Dilation*pitch:],
					d.Cols.Dilation*lanes, d.Rows.Stride*pitch, d.Cols.Stride*lanes, gradient, at.Height, at.Width)
			}
			if simd.Add(ofImage, ofImage, ofBlock); (n+1)%d.blocks.perPlane() == 0 {
				simd.Add(total, total, ofImage)
				clear(ofImage)
			}
		}
		d.finish(t, w, channelsFirst(w, total, d.taps(), lanes), d.taps(), tile.Tile{Row: channel, Height: channels, Width: d.taps()})
	}
}
