package vkshaders

import (
	"fmt"
	"slices"

	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/vkshaders/shader"
)

// An elementwise kernel gives each invocation one point, or four neighbours that it
// loads and stores as a vec4. Points are independent, and each is computed by the
// same scalar instructions, so neither that nor the workgroup's size changes a bit.

const (
	// smallKernel is the number of points below which they are taken one at a time.
	// Four make four times the code, and a small kernel never repays compiling it.
	smallKernel = 1 << 12

	// minTunedPoints is the number below which a kernel has only its default config.
	minTunedPoints = 1 << 18
)

// mapConfig is the config of an elementwise kernel.
type mapConfig struct {
	width int // the points of an invocation
	size  int // the invocations of a workgroup
}

func (c mapConfig) name() shader.KernelConfig {
	return shader.KernelConfig(fmt.Sprintf("elementwise %dx%d", c.size, c.width))
}

// mapConfigs returns those that fit the device, the default first.
func (l *lowering) mapConfigs(k *kernel.Kernel) []mapConfig {
	points, usual := k.Extent(kernel.Row), mapConfig{1, l.groupSize(false)}
	fills := slices.ContainsFunc(k.Stores, func(s kernel.Store) bool { return l.fillsWords(k, &s) })
	if fills || !l.Plain && points >= smallKernel && (anyVec4(k, kernel.Row) || anyFlatVec4(k)) {
		usual.width = 4
	}
	all := []mapConfig{usual}
	if l.Plain || points < minTunedPoints || storesAtComputedIndex(k) {
		return all
	}
	for _, c := range []mapConfig{{usual.width, 256}, {usual.width, 64}, {1, 256}} {
		if c.size = l.fit(c.size); !slices.Contains(all, c) && (c.width == 4 || !fills) {
			all = append(all, c)
		}
	}
	return forcedFirst(l, all)
}

// storesAtComputedIndex reports whether test data could make k's stores collide, so that
// no config could be checked.
func storesAtComputedIndex(k *kernel.Kernel) bool {
	return slices.ContainsFunc(k.Stores, func(s kernel.Store) bool { return s.Dynamic.Limit > 0 })
}

func (l *lowering) elementwiseConfigs(k *kernel.Kernel) []shader.KernelConfig {
	return namesOf(l.mapConfigs(k))
}

// elementwiseProblem describes only the loads and stores, since memory sets the pace.
func elementwiseProblem(k *kernel.Kernel) string {
	var moved []string
	for a, dt := range accesses(k) {
		moved = append(moved, fmt.Sprint(dt, " ", layoutOf(k, a)))
	}
	return fmt.Sprintf("%q, of which %d are stores", moved, len(k.Stores))
}

func (l *lowering) elementwise(k *kernel.Kernel, _ extents) {
	l.mapPass(k, pick(l, l.mapConfigs(k)))
}

// helperMap lowers a Map kernel that is a step of another kernel, whose config it
// leaves alone.
func (l *lowering) helperMap(k *kernel.Kernel) { l.mapPass(k, l.mapConfigs(k)[0]) }

func (l *lowering) mapPass(k *kernel.Kernel, c mapConfig) {
	p := l.newSpec("map", shader.Map)
	points, width, size := k.Extent(kernel.Row), c.width, c.size
	var filled []*kernel.Store
	for i := range k.Stores {
		if s := &k.Stores[i]; p.flag(l.fillsWords(k, s)) {
			filled = append(filled, s)
		}
	}
	p.fixed(width)
	if width == 4 {
		p.describe(k, []kernel.Role{kernel.Row})
	} else {
		p.describe(k, nil)
	}
	end, flat := p.param(points), p.describeFlat(width)

	p.dispatch(size, ceilDiv(points, width*size), p.work(), func(e *emitter) {
		start := e.Global().Mul(width)
		frames := e.frame(point{}).along(kernel.Row, e.run(kernel.Row, start, width, e.num(end)))
		flat.load(frames)
		bits := make([][]value, len(filled))
		for i, s := range filled {
			bits[i] = bitsOf(frames, s.Value)
		}
		flat.store(frames, func(s *kernel.Store) bool { return !slices.Contains(filled, s) })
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
