package vkshaders

import (
	"slices"

	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/vkshaders/shader"
)

// smallKernel is the number of points below which they are taken one at a time.
// Four make four times the code, and a small kernel never repays compiling it.
const smallKernel = 1 << 12

// elementwise lowers a Map kernel: each invocation takes one point, or four
// neighbours.
func (l *lowering) elementwise(k *kernel.Kernel) {
	p := l.newSpec("map", shader.Map)
	points := k.Extent(kernel.Row)

	width := 1
	if !l.Plain && points >= smallKernel && anyVec4(k, kernel.Row) {
		width = 4
	}
	var filled []*kernel.Store
	for i := range k.Stores {
		if s := &k.Stores[i]; p.flag(l.fillsWords(k, s)) {
			filled, width = append(filled, s), 4
		}
	}
	p.fixed(width)
	if width == 4 {
		p.describe(k, []kernel.Role{kernel.Row})
	} else {
		p.describe(k, nil)
	}
	end := p.param(points)

	size := l.groupSize(false)
	p.dispatch(size, ceilDiv(points, width*size), p.work(), func(e *emitter) {
		start := e.Global().Mul(width)
		frames := e.frame(point{}).along(kernel.Row, e.run(kernel.Row, start, width, e.num(end)))
		bits := make([][]value, len(filled))
		for i, s := range filled {
			bits[i] = bitsOf(frames, s.Value)
		}
		e.store(frames, kernel.Row, e.Bool(true), func(s *kernel.Store) bool { return !slices.Contains(filled, s) })
		for i, s := range filled {
			size := k.Values[s.Value].DType.Size()
			for w, word := range pack(size, bits[i]) {
				e.If(frames[w*4/size].pt[kernel.Row].valid, func() {
					e.write(e.buffer(s.Operand), e.Global().MulAdd(size, w), word)
				})
			}
		}
	})
}

// fillsWords reports whether s writes a whole operand of a small type in order.
// Four points then own their words whatever the sizes are, and those beyond the
// end fall in the operand's padding.
func (l *lowering) fillsWords(k *kernel.Kernel, s *kernel.Store) bool {
	size := k.Values[s.Value].DType.Size()
	return size < 4 && s.Dynamic.Limit == 0 && s.Index.Offset == 0 &&
		l.regions[s.Operand].bytes == size*k.Extent(kernel.Row) &&
		slices.Equal(s.Index.Strides, packed(k, 0, 1).Strides)
}
