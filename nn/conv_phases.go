package nn

import (
	"cmp"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/tensor"
)

// A convolution's input gradient, which is also a transposed convolution, adds each
// element of g times the kernel to a window of the result. With a stride of s, the
// positions that are equal modulo s, a phase, are reached by every s-th tap of the kernel
// and by no other. So each phase is a convolution of g by those taps, with a stride of 1,
// and the result is the phases interleaved. No zero is put between g's elements.

// phasedAxis is how one spatial axis divides into phases. Its positions count from the
// start of the padding, in steps of apart, and position q·stride + r is cell q of phase r.
type phasedAxis struct {
	apart            int // the common factor of the stride and the dilation; no tap falls between
	stride, dilation int // without that factor
	first, cells     int // the cells that the result has any part of
	runs             []phaseRun
}

// phaseRun is neighbouring phases that read the same windows of g, and so share a GEMM.
type phaseRun struct {
	phase, phases int
	tap, taps     int // the first tap of the first phase, and the number that each has
	shift         int // the cell to which that tap takes g's first element
	first, cells  int // the cells that are both reached and needed
}

// phases divides an axis of some length, which has so many windows.
func (w window) phases(length, windows int) phasedAxis {
	if windows == 1 { // the stride of a lone window may be anything
		w.stride = w.size * w.dilation
	}
	apart := gcd(w.stride, w.dilation)
	a := phasedAxis{apart: apart, stride: w.stride / apart, dilation: w.dilation / apart}
	lo, hi := ceilDiv(w.padding, apart), (w.padding+length-1)/apart
	a.first, a.cells = lo/a.stride, hi/a.stride-lo/a.stride+1

	for tap := 0; tap < min(w.size, a.stride); {
		at := tap * a.dilation
		r := phaseRun{phase: at % a.stride, phases: 1, tap: tap, taps: ceilDiv(w.size-tap, a.stride), shift: at / a.stride}
		if a.dilation == 1 { // the phases up to the kernel's last tap have one tap more than the rest
			r.phases = min(w.size-(r.taps-1)*a.stride, a.stride) - tap
		}
		r.first = max(r.shift, ceilDiv(lo-(r.phase+r.phases-1), a.stride))
		r.cells = min(r.shift+windows+(r.taps-1)*a.dilation, ceilDiv(hi+1-r.phase, a.stride)) - r.first
		if r.cells > 0 {
			a.runs = append(a.runs, r)
		}
		tap += r.phases
	}
	slices.SortFunc(a.runs, func(p, q phaseRun) int { return cmp.Compare(p.phase, q.phase) })
	return a
}

// inputGrad returns the gradient of x, given that of its convolution by w.
func (c convolution) inputGrad(g, x, w *tensor.Tensor) *tensor.Tensor {
	if x.Len() == 0 {
		return tensor.FullLike(x, 0)
	}
	var axes []phasedAxis
	for i, win := range c.windows {
		if axes = append(axes, win.phases(x.Dim(2+i), g.Dim(2+i))); axes[i].runs == nil {
			return tensor.FullLike(x, 0)
		}
	}
	order, shape := []int{0, 1}, x.Shape()[:2]
	for i, a := range axes {
		order, shape = append(order, 2+len(axes)+i, 2+i), append(shape, a.cells*a.stride)
	}
	o := begin("Grad", c.allPhases(g, w, axes, nil).Permute(order...).Reshape(shape...))
	y := o.In[0]
	for i, a := range axes {
		y = y.Spread(2+i, a.apart).Placed(2+i, a.first*a.stride*a.apart-c.windows[i].padding, x.Dim(2+i))
	}
	return o.end(y)
}

// allPhases returns [batch, channels, phases..., cells...]. Along the first axes it has
// only the runs that are chosen, and along the rest, every phase and cell.
func (c convolution) allPhases(g, w *tensor.Tensor, axes []phasedAxis, chosen []phaseRun) *tensor.Tensor {
	i := len(chosen)
	if i == len(axes) {
		return c.somePhases(g, w, axes, chosen)
	}
	var parts []*tensor.Tensor
	a, end := axes[i], 0
	for _, r := range a.runs {
		before := r.first - a.first
		part := c.allPhases(g, w, axes, append(slices.Clip(chosen), r)).Pad(2+len(axes)+i, before, a.cells-before-r.cells)
		parts, end = append(parts, part.Pad(2+i, r.phase-end, 0)), r.phase+r.phases
	}
	return tensor.Concat(2+i, parts...).Pad(2+i, 0, a.stride-end)
}

// somePhases is allPhases for one run along each axis. It convolves g by their taps,
// flipped, with an output channel for each of x's channels in each phase.
func (c convolution) somePhases(g, w *tensor.Tensor, axes []phasedAxis, runs []phaseRun) *tensor.Tensor {
	o, back := begin("Grad", g, w), convolution{groups: c.groups}
	padded, kernel := o.In[0], o.In[1]
	var phases, cells, taps []int
	for i, r := range runs {
		a := axes[i]
		reach := (r.taps - 1) * a.dilation
		padded = padded.Placed(2+i, r.shift+reach-r.first, r.cells+reach)
		kernel = kernel.Slice(2+i, r.tap, 1, (r.taps-1)*a.stride+r.phases).Window(2+i, r.taps, 1, a.stride)
		back.windows = append(back.windows, window{size: r.taps, stride: 1, dilation: a.dilation})
		phases, cells, taps = append(phases, r.phases), append(cells, r.cells), append(taps, r.taps)
	}
	in, out := w.Dim(0)/c.groups, w.Dim(1)*ir.Shape(phases).Len()
	w = o.end(kernel).Flip(c.inner()...).Reshape(append([]int{c.groups, in, out}, taps...)...).Transpose(1, 2)
	y := back.apply(o.end(padded), stored(w.Reshape(append([]int{c.groups * out, in}, taps...)...)))
	return y.Reshape(slices.Concat([]int{g.Dim(0), c.groups * o.In[1].Shape[1]}, phases, cells)...)
}

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}
