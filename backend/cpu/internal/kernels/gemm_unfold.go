package kernels

import (
	"unsafe"

	"github.com/reprise/reprise/backend/cpu/internal/simd"
	"github.com/reprise/reprise/backend/cpu/internal/tile"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
)

// windows is the unfolded input of a convolution, whose K is channels of a few taps each.
// One tap of all the channels, over one run of outputs, is a strided matrix, and is copied as one.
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

// unfold copies a tile, with K down its rows, to dst.
func (w *windows) unfold(dst []float32, stride int, base unsafe.Pointer, at tile.Tile) {
	run, step := w.outputs.Run()
	for tap := range min(w.taps, at.Height) {
		channels, corner := ceil(at.Height-tap, w.taps), w.depth.At(at.Row+tap)
		for col, n := 0, min(at.Width, run-at.Col%run); col < at.Width; col, n = col+n, min(at.Width-col-n, run) {
			to := dst[tap*stride+col:]
			from := tile.Slice[float32](unsafe.Add(base, 4*(corner+w.outputs.At(at.Col+col))), (channels-1)*w.channelStride+(n-1)*step+1)
			if step == 1 {
				simd.CopyRows(to, w.taps*stride, from, w.channelStride, channels, n)
				continue
			}
			for c := range channels {
				copyEvery(to[c*w.taps*stride:][:n], unsafe.Pointer(&from[c*w.channelStride]), 4*step)
			}
		}
	}
}

// copyEvery fills dst with floats that are some bytes apart.
func copyEvery(dst []float32, src unsafe.Pointer, bytes int) {
	at := 0
	for ; len(dst) >= 4; dst, at = dst[4:], at+4*bytes {
		p := unsafe.Add(src, at)
		dst[0], dst[1] = *(*float32)(p), *(*float32)(unsafe.Add(p, bytes))
		dst[2], dst[3] = *(*float32)(unsafe.Add(p, 2*bytes)), *(*float32)(unsafe.Add(p, 3*bytes))
	}
	for i := range dst {
		dst[i] = *(*float32)(unsafe.Add(src, at+i*bytes))
	}
}
