package vkshaders

import (
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/vkshaders/internal/arith"
	"github.com/reprise/reprise/vkshaders/internal/spirv"
)

// access is a kernel.Access in a shader's numbers. Its index counts from the
// start of its buffer.
type access struct {
	buffer *buffer
	dtype  ir.DType
	index  affine
	bounds []bound

	dynamic       int // the value that is the dynamic index, or −1
	stride, limit num

	// vec4 says, for each role, that a vec4 is four neighbouring elements,
	// the first at a multiple of 4.
	vec4 [kernel.K + 1]bool

	// vec8 says the same of eight elements, which fit in one load.
	vec8 [kernel.K + 1]bool
}

type affine struct {
	offset  num
	strides []num
}

type bound struct {
	index affine
	limit num
}

func (p *shaderSpec) describeAffine(a kernel.Affine, varies bool) affine {
	// Kernels that each pick their own element of a vector, as an optimizer's
	// updates pick their step sizes, share their code whatever their sizes.
	picks := a.Offset != 0 && !slices.ContainsFunc(a.Strides, func(stride int) bool { return stride != 0 })
	d := affine{p.numOrParam(a.Offset, varies || picks), make([]num, len(p.k.Dims))}
	for i, stride := range a.Strides {
		// What varies along what shapes the code, even if that is generic.
		if p.flag(stride != 0) {
			d.strides[i] = p.num(stride)
		}
	}
	return d
}

func (p *shaderSpec) describeBounds(bounds []kernel.Bound, varies bool) []bound {
	p.fixed(len(bounds))
	d := make([]bound, len(bounds))
	for i, b := range bounds {
		d[i] = bound{p.describeAffine(b.Index, varies), p.numOrParam(b.Limit, varies)}
	}
	return d
}

func (p *shaderSpec) describeAccess(a *kernel.Access, dt ir.DType) access {
	b := p.buffer(a.Operand)
	p.fixed(b.binding)
	d := access{
		buffer: b, dtype: dt,
		index:  p.describeAffine(kernel.Affine{Offset: a.Index.Offset - b.lo/dt.Size(), Strides: a.Index.Strides}, a.Varies),
		bounds: p.describeBounds(a.Bounds, a.Varies),
	}
	p.describeDynamic(&d, a.Dynamic)
	for role := range p.axes {
		if p.axes[role].vec4s {
			d.vec4[role] = p.flag(b.hi-b.lo >= 4*dt.Size() && isVec4(p.k, a, dt, kernel.Role(role)))
		}
		if p.axes[role].vec8s {
			d.vec8[role] = p.flag(b.hi-b.lo >= 8*dt.Size() && isVec8(p.k, a, dt, kernel.Role(role)))
		}
	}
	return d
}

func (p *shaderSpec) describeDynamic(a *access, d kernel.Dynamic) {
	a.dynamic = -1
	if p.flag(d.Limit > 0) {
		p.fixed(p.nodes[d.Value].id)
		a.dynamic, a.stride, a.limit = d.Value, p.num(d.Stride), p.param(d.Limit)
	}
}

// isVec4 reports whether a can move each vec4 along a role at once.
func isVec4(k *kernel.Kernel, a *kernel.Access, dt ir.DType, role kernel.Role) bool {
	return dt.Size() < 8 && isVector(k, a, role, 4)
}

// isVec8 reports whether a can load eight 16-bit elements along a role at once.
func isVec8(k *kernel.Kernel, a *kernel.Access, dt ir.DType, role kernel.Role) bool {
	return dt.Size() == 2 && isVector(k, a, role, 8)
}

// isVector reports whether each n points along a role are n neighbouring elements,
// the first at a multiple of n.
func isVector(k *kernel.Kernel, a *kernel.Access, role kernel.Role, n int) bool {
	if !hasVectors(k, role, n) {
		return false
	}
	_, end := dimsOf(k, role)
	last := end - 1
	aligned := func(a kernel.Affine) bool {
		for i, stride := range a.Strides {
			if i != last && stride%n != 0 {
				return false
			}
		}
		return a.Strides[last] == 1 && a.Offset%n == 0
	}
	// No bound may fall inside a vector.
	cuts := func(b kernel.Bound) bool {
		return b.Index.Strides[last] != 0 && (!aligned(b.Index) || b.Limit%n != 0)
	}
	if !aligned(a.Index) || slices.ContainsFunc(a.Bounds, cuts) {
		return false
	}
	return a.Dynamic.Limit == 0 || a.Dynamic.Stride%n == 0 && !k.Varying(role)[a.Dynamic.Value]
}

// anyVec4 reports whether vec4s along a role would help any access.
func anyVec4(k *kernel.Kernel, role kernel.Role) bool {
	for a, dt := range accesses(k) {
		if isVec4(k, a, dt, role) {
			return true
		}
	}
	return false
}

// anyVec8 reports whether vec8s along a role would help any load.
func anyVec8(k *kernel.Kernel, role kernel.Role) bool {
	return slices.ContainsFunc(k.Values, func(v kernel.Value) bool { return v.Op == ir.Load && isVec8(k, &v.Access, v.DType, role) })
}

// affine evaluates a at a point. It sums each role's terms apart, so that points which
// share a place share that sum, and adds K's last, so that the rest can be moved out
// of a loop.
func (e *emitter) affine(a affine, pt point) value {
	sum := e.num(a.offset)
	for role, at := range pt {
		terms := e.Uint(0)
		for i, c := range at.coords {
			terms = c.MulAdd(e.num(a.strides[e.axes[role].first+i]), terms)
		}
		sum = sum.Add(terms)
	}
	for role, at := range pt {
		if at.lane > 0 {
			sum = e.num(a.strides[e.axes[role].end-1]).MulAdd(at.lane, sum)
		}
	}
	return sum
}

func (e *emitter) inside(bounds []bound, pt point) value {
	in := e.Bool(true)
	if len(bounds) == 0 {
		return in
	}
	return e.prefetched(func() value {
		for _, b := range bounds {
			in = in.And(e.affine(b.index, pt).Less(e.num(b.limit)))
		}
		return in
	})
}

// dynamicIndex returns a's dynamic index, clamped.
func (f *frame) dynamicIndex(a *access) value {
	return f.value(a.dynamic).SignedMax(0).SignedMin(f.num(a.limit).Sub(1))
}

// address returns the element that a picks at pt, which is f's point or one
// with the same dynamic index.
func (f *frame) address(a *access, pt point) value {
	i := f.affine(a.index, pt)
	if a.dynamic >= 0 {
		i = f.dynamicIndex(a).MulAdd(f.num(a.stride), i)
	}
	return i
}

// load reads a's element. Out of bounds it reads element 0 instead, and drops
// it: that is cheaper than a branch.
func (f *frame) load(a *access) value {
	pt, size := f.pt, a.dtype.Size()
	var q *vector
	lane, width := 0, 4
	for role, at := range pt {
		if at.vector != nil && a.vec4[role] {
			if at.vector.width == 8 && a.vec8[role] {
				width = 8
			}
			q, lane, pt[role].lane = at.vector, at.lane%width, at.lane&-width
			break
		}
	}
	i := f.address(a, pt)
	if q == nil {
		in := f.inside(a.bounds, pt)
		bits := f.element(a.buffer, size, in.Select(i, 0))
		return arith.FromBits(a.dtype, in.Select(bits, f.Zero(bits.Type())))
	}
	key := vectorLoad{a, i}
	if _, ok := q.loaded[key]; !ok {
		in, t := f.inside(a.bounds, pt), wordsType(width*size/4)
		q.loaded[key] = in.Select(f.read(a.buffer, t, in.Select(i, 0).Shr(log2(width))), f.Zero(t))
	}
	return arith.FromBits(a.dtype, field(q.loaded[key].At(lane*size/4), size, f.Uint(lane)))
}

// wordsType returns the type that has one, two or four words.
func wordsType(n int) spirv.Type {
	return [...]spirv.Type{1: spirv.Uint, 2: spirv.Uint2, 4: spirv.Uint4}[n]
}

// element returns the bits of element i of a buffer, given its size in bytes.
func (e *emitter) element(b *buffer, size int, i value) value {
	if size >= 4 {
		return e.read(b, wordsType(size/4), i)
	}
	return field(e.read(b, spirv.Uint, i.Shr(log2(4/size))), size, i)
}

// field returns element i, from the word that holds it.
func field(word value, size int, i value) value {
	if size == 4 {
		return word
	}
	return word.Shr(fieldShift(size, i)).And(1<<(8*size) - 1)
}

// fieldShift returns the position of element i in its word. Drivers drop the mask,
// since their shifts ignore the higher bits.
func fieldShift(size int, i value) value { return i.Mul(8 * size).And(31) }

// setElement writes the bits of element i. One that shares its word is written
// with integer atomics, whose order does not matter.
func (e *emitter) setElement(b *buffer, size int, i, bits value) {
	if size >= 4 {
		e.write(b, i, bits)
		return
	}
	shift := fieldShift(size, i)
	e.locate(b, spirv.Uint, i.Shr(log2(4/size)), nil, func(a spirv.Array, word value) []value {
		a.StoreBits(word, e.Uint(1<<(8*size)-1).Shl(shift), bits.Shl(shift))
		return nil
	})
}

// pack joins the bits of neighbouring elements into words.
func pack(size int, elements []value) []value {
	words := make([]value, len(elements)*size/4)
	for w := range words {
		words[w] = elements[w*4/size]
		for i := 1; i < 4/size; i++ {
			words[w] = words[w].Or(elements[w*4/size+i].Shl(8 * size * i))
		}
	}
	return words
}
