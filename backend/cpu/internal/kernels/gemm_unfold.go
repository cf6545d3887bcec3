package kernels

import (
	"unsafe"

	"github.com/reprise/reprise/backend/cpu/internal/simd"
	"github.com/reprise/reprise/backend/cpu/internal/tile"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
)

// windows is the unfolded input of a convolution, whose K is channels of a few taps each.
// One tap of all the channels, over some runs of outputs, is a stack of strided matrices, and is copied as one.
type windows struct {
	origin
	outputs, depth      tile.Walk
	taps, channelStride int
}

// newWindows returns nil unless v is a plain load of that form.
func newWindows(k *kernel.Kernel, v *kernel.Value, lines, kDims []int) *windows {
	const mostTaps, shortestRun = 64, 4
	if v.Op != ir.Load || v.DType != ir.Float32 || v.Bounds != nil || v.Dynamic.Limit > 0 {
		return nil
	}
	w := &windows{origin: newOrigin(k, &v.Access), outputs: tile.NewWalk(k, lines, v.Index), depth: tile.NewWalk(k, kDims, v.Index)}
	w.taps, w.channelStride = w.depth.Period()
	if run, step := w.outputs.Run(); run < shortestRun || step < 1 || w.taps > mostTaps || w.channelStride < 0 {
		return nil
	}
	return w
}

// halves reports whether w, which may be nil, takes every other element, which vectors can do.
func (w *windows) halves() bool {
	if w == nil {
		return false
	}
	_, step := w.outputs.Run()
	return step == 2
}

// unfold copies a tile, with K down its rows, to dst.
func (w *windows) unfold(dst []float32, stride int, base unsafe.Pointer, at tile.Tile) {
	run, step := w.outputs.Run()
	stack, runStride := w.outputs.Stack()
	if runStride < 0 {
		stack, runStride = 1, 0
	}
	for col := 0; col < at.Width; {
		first := at.Col + col
		runs, n := 1, min(at.Width-col, run-first%run)
		if n == run {
			runs = min((at.Width-col)/run, stack-first/run%stack)
		}
		corner := w.outputs.At(first)
		for tap := range min(w.taps, at.Height) {
			channels := ceil(at.Height-tap, w.taps)
			from := tile.Slice[float32](unsafe.Add(base, 4*(corner+w.depth.At(at.Row+tap))),
				(channels-1)*w.channelStride+(runs-1)*runStride+(n-1)*step+1)
			simd.CopyPlanes(simd.Planes{Data: dst[tap*stride+col:], Plane: w.taps * stride, Row: run},
				simd.Planes{Data: from, Plane: w.channelStride, Row: runStride}, step, channels, runs, n)
		}
		col += runs * n
	}
}
