package vkshaders

import (
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/vkshaders/internal/spirv"
	"github.com/reprise/reprise/vkshaders/shader"
)

// buffer is the part of a region that a shader uses. If that is too large for
// one binding it has several, each a window of the same power of two bytes.
type buffer struct {
	region      int
	lo, hi      int // bytes of the region
	read, write bool

	binding, windows, windowBytes int
}

// buffer returns the buffer that the shader has for a region, or nil.
func (p *shaderSpec) buffer(region int) *buffer {
	for _, b := range p.buffers {
		if b.region == region {
			return b
		}
	}
	return nil
}

// use notes that the shader reads or writes some bytes of a region.
func (p *shaderSpec) use(region, lo, hi int, write bool) *buffer {
	b := p.buffer(region)
	if b == nil {
		b = &buffer{region: region, lo: lo, hi: hi}
		p.buffers = append(p.buffers, b)
	}
	b.lo, b.hi = min(b.lo, lo), max(b.hi, hi)
	b.read, b.write = b.read || !write, b.write || write
	return b
}

// useAll notes that the shader reads or writes anywhere in a region.
func (p *shaderSpec) useAll(region int, write bool) *buffer {
	return p.use(region, 0, roundUp(p.l.regions[region].bytes, 4), write)
}

// bindAccesses binds what the kernel's live loads and its stores use, and
// whatever the template has said that it uses itself.
func (p *shaderSpec) bindAccesses() {
	note := func(a *kernel.Access, dt ir.DType, write bool) {
		if p.l.regions[a.Operand].bytes <= p.l.MaxStorageRange {
			p.useAll(a.Operand, write)
			return
		}
		lo, hi := p.l.reach(p.k, a, dt)
		p.use(a.Operand, lo, hi, write)
	}
	for i := range p.k.Values {
		switch v := &p.k.Values[i]; {
		case !p.nodes[i].live:
		case v.Op == ir.Load:
			note(&v.Access, v.DType, false)
		case v.Op == ir.Dequantize:
			for _, plane := range v.Planes() {
				p.useAll(plane, false)
			}
		}
	}
	for i := range p.k.Stores {
		s := &p.k.Stores[i]
		dt := p.k.Values[s.Value].DType
		note(&s.Access, dt, true)
		// An element that shares its word is stored by atomics, which read the word.
		if p.k.Kind == kernel.Scatter || dt.Size() < 4 {
			note(&s.Access, dt, false)
		}
	}
	p.bind()
}

// bind gives each buffer its bindings.
func (p *shaderSpec) bind() {
	p.bindings = make([]shader.Binding, 0, len(p.buffers))
	p.fixed(len(p.buffers))
	for _, b := range p.buffers {
		r, step := p.l.regions[b.region], b.hi-b.lo
		if step > p.l.MaxStorageRange {
			step = floorPow2(p.l.MaxStorageRange)
			b.windowBytes = step
		}
		b.binding, b.windows = len(p.bindings), ceilDiv(b.hi-b.lo, step)
		for at := b.lo; at < b.hi; at += step {
			p.bindings = append(p.bindings, shader.Binding{
				Operand: r.operand, Offset: r.offset + at, Bytes: min(step, b.hi-at), Read: b.read, Write: b.write,
			})
		}
		p.fixed(b.windows, b.windowBytes)
		p.flag(b.read)
		p.flag(b.write)
	}
}

// locate views a buffer as an array of elem, and calls f with the binding that
// holds element i and its index there. It returns f's results, which have the
// types of those in none.
func (e *emitter) locate(b *buffer, elem spirv.Type, i value, none []value, f func(spirv.Array, value) []value) []value {
	if b.windows == 1 {
		return f(e.Storage(b.binding, elem, b.read, b.write), i)
	}
	perWindow := b.windowBytes / (4 * elem.Words())
	window, within := i.Shr(log2(perWindow)), i.And(perWindow-1)
	for w := range b.windows {
		none = e.Update(window.Equal(w), none, func() []value {
			return f(e.Storage(b.binding+w, elem, b.read, b.write), within)
		})
	}
	return none
}

// read returns element i of a buffer, viewed as an array of elem.
func (e *emitter) read(b *buffer, elem spirv.Type, i value) value {
	return e.prefetched(func() value { return e.readNow(b, elem, i) })
}

func (e *emitter) readNow(b *buffer, elem spirv.Type, i value) value {
	if b.windows == 1 && !b.write {
		return e.Storage(b.binding, e.moved(elem), true, false).LoadOnce(i).As(elem)
	}
	return e.locate(b, e.moved(elem), i, []value{e.Zero(elem)}, func(a spirv.Array, i value) []value {
		return []value{a.Load(i).As(elem)}
	})[0]
}

// moved returns the type in which elem is best read. A software driver gathers
// each component of a vector on its own, so there wide ones are cheaper.
func (e *emitter) moved(elem spirv.Type) spirv.Type {
	switch {
	case !e.l.Software || !e.l.Int64 || elem.Words() == 1:
		return elem
	case elem == spirv.Uint2:
		return spirv.Wide
	}
	return spirv.Wide2
}

// write sets element i of a buffer, viewed as an array of v's type.
func (e *emitter) write(b *buffer, i, v value) {
	e.locate(b, v.Type(), i, nil, func(a spirv.Array, i value) []value {
		a.Store(i, v)
		return nil
	})
}
