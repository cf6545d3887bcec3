package vkshaders

import (
	"math"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/graph/quant"
	"github.com/reprise/reprise/vkshaders/internal/arith"
	"github.com/reprise/reprise/vkshaders/internal/spirv"
)

// A matmul reads quantised weights a run at a time, with wide loads, and unpacks their
// fields four at a time, as the bytes of a word. All of that follows from the format's
// [quant.Layout]. A format without one, and weights that are not in whole blocks, go
// through the plain decoder one by one.

// hasRuns reports whether a value is weights that can be read in runs along a role.
func hasRuns(k *kernel.Kernel, v *kernel.Value, role kernel.Role) bool {
	return k.BlocksAlong(v, role) && v.Weights.Format.Layout != nil
}

// splitIndex is the sum of two numbers: one that a loop leaves alone, and one that is
// the same in every invocation. An address whose parts are divided apart takes a single
// vector instruction in the loop. The second is a multiple of 128, and of the format's block.
type splitIndex struct{ base, ahead value }

// address returns the place of an item that lies some way within the record for the
// index, where each n weights have a record of some size.
func (i splitIndex) address(n, size int, within spirv.Operand) value {
	return i.base.Shr(log2(n)).MulAdd(size, within).Add(i.ahead.Shr(log2(n)).Mul(size))
}

// wordReader returns element i of a plane, viewed as vectors of some words.
type wordReader func(plane, width int, i value) value

// packedRun is n neighbouring weights, where n is a power of two up to quant.MinBlock
// that divides the index of the first.
type packedRun struct {
	*quant.Layout
	n       int
	parts   []fieldPart // the low one first
	factors []factors   // of each group that the run has weights of
}

// fieldPart has some bits of each field. Its words are shifted as if the run began its block.
type fieldPart struct {
	bits  int
	words []value
}

// factors turn a group's integers into weights. There is no offset unless the layout has Offsets.
type factors struct{ scale, offset value }

// loadRun loads the run of n weights at an index.
func (e *emitter) loadRun(w *weights, index splitIndex, n int) packedRun {
	return readRun(w.format, index, n, func(plane, width int, i value) value { return e.read(w.planes[plane], wordsType(width), i) })
}

// indexAt returns the index of the weight at a point.
func (e *emitter) indexAt(q *blocks, pt point) value { return e.frame(pt).address(&q.at, pt) }

// runFrom loads the run of n weights that starts at a point.
func (e *emitter) runFrom(q *blocks, pt point, n int) packedRun {
	return e.loadRun(q.weights, splitIndex{e.indexAt(q, pt), e.Uint(0)}, n)
}

func readRun(f *quant.Format, index splitIndex, n int, read wordReader) packedRun {
	r := packedRun{Layout: f.Layout, n: n, factors: readFactors(f, index, n, read)}
	for first := 0; first < r.Bits; {
		bits := floorPow2(r.Bits - first)
		r.parts = append(r.parts, r.readPart(index, first, bits, read))
		first += bits
	}
	return r
}

// readPart reads the part of the fields that has some bits, after some others.
func (r packedRun) readPart(index splitIndex, first, bits int, read wordReader) fieldPart {
	p, place := fieldPart{bits: bits}, index.base.And(quant.MinBlock-r.n)
	count := ceilDiv(r.n*bits, 32)
	width := min(count, 4, r.Bits&-r.Bits) // a vector must be aligned
	var at value
	if bits == r.Bits {
		at = index.address(32*width/bits, 1, 0)
	} else {
		at = index.address(quant.MinBlock, r.Bits/width, place.Shr(log2(32*width/bits)))
	}
	for i := range count / width {
		loaded := read(0, width, at.Add(first/width+i))
		for j := range width {
			p.words = append(p.words, loaded.At(j))
		}
	}
	switch {
	case r.n*bits >= 32:
	case bits >= 4:
		p.words[0] = p.words[0].Shr(place.Mul(bits).And(31))
	default:
		vector := place.Shr(2).And(6).Or(place.And(1))
		p.words[0] = p.words[0].Shr(place.And(6).MulAdd(4, vector.Mul(bits).And(7)))
	}
	return p
}

func readFactors(f *quant.Format, index splitIndex, n int, read wordReader) []factors {
	l, perBlock := f.Layout, f.Planes[1].PerBlock
	widen := func(half value) value { return arith.Cast(half, ir.DTypeOf(l.Scale), ir.Float32) }
	if l.Multiples == 0 && !l.Offsets {
		return []factors{{scale: widen(field(read(1, 1, index.address(2*f.Block, 1, 0)), 2, index.base.Shr(log2(f.Block))))}}
	}
	if l.Multiples == 0 {
		perBlock = 1
	}
	floats := read(1, 1, index.address(f.Block, perBlock, 0))
	block := factors{widen(floats), widen(floats.Shr(16))}
	if l.Multiples == 0 {
		return []factors{block}
	}

	groups := f.Block / l.Group
	group := index.base.Shr(log2(l.Group)).And(groups - 1)
	multiples := func(first int) value {
		return read(1, 1, index.address(f.Block, perBlock, group.Shr(2)).Add(1+first/4)).Shr(fieldShift(1, group))
	}
	scales, all := multiples(0), make([]factors, ceilDiv(n, l.Group))
	if l.Multiples == 4 {
		for g := range all {
			all[g] = factors{block.scale.Mul(scales.Shr(8 * g).And(15).ToFloat()), block.offset.Mul(scales.Shr(8*g + 4).And(15).ToFloat())}
		}
		return all
	}
	for g := range all {
		all[g].scale = block.scale.Mul(signedByte(scales, g))
		if l.Offsets {
			all[g].offset = block.offset.Mul(signedByte(multiples(groups), g))
		}
	}
	return all
}

// signedByte returns byte i of a word, as a float.
func signedByte(word value, i int) value { return word.Shl(24 - 8*i).SignedShr(24).SignedToFloat() }

// eachByte returns the word whose bytes are all b.
func eachByte(b int) uint32 { return uint32(uint8(b)) * 0x01010101 }

// vector returns the layout's vector v, with each field from some bit of its byte on.
// Flipping a field's top bit turns two's complement into an excess of half its range, and back.
func (r packedRun) vector(v, lowest int, flip bool) value {
	b := r.parts[0].words[0].Builder()
	vector := b.Uint(0)
	for i, p := range r.parts {
		word, from, ones := p.words[v*p.bits/8], v*p.bits%8, 1<<p.bits-1
		if flip && i == len(r.parts)-1 {
			word = word.Xor(eachByte(0xff / ones << (p.bits - 1)))
		}
		// A compiler that knew the mask would merge it with later ones, and extract fields one by one.
		mask := b.Word(eachByte(ones << lowest)).Opaque()
		vector = vector.Or(word.Shr(max(from-lowest, 0)).Shl(max(lowest-from, 0)).And(mask))
		lowest += p.bits
	}
	return vector
}

// levels looks up the four fields of vector v at once. Each of their bits halves the candidates.
func (r packedRun) levels(v int) value {
	fields := r.vector(v, 0, false)
	left := make([]value, len(r.Levels))
	for i, level := range r.Levels {
		left[i] = fields.Builder().Word(eachByte(int(level)))
	}
	for bit := 0; len(left) > 1; bit++ {
		set := fields.Shr(bit).And(eachByte(1))
		mask := set.Shl(8).Sub(set)
		for i := range len(left) / 2 {
			left[i] = blend(left[2*i], left[2*i+1], mask)
		}
		left = left[:len(left)/2]
	}
	return left[0]
}

// blend returns x, but for the bits of a mask, which come from y.
func blend(x, y value, mask spirv.Operand) value { return x.Xor(y).And(mask).Xor(x) }

// floats returns the weights.
func (r packedRun) floats() []value {
	run := make([]value, r.n)
	for i := range run {
		run[i] = r.float(i)
	}
	return run
}

// float returns weight i. The builder emits only once what neighbouring weights share.
func (r packedRun) float(i int) value {
	f, v, b := r.factors[i/r.Group], i/8*2+i%2, i%8/2
	switch {
	case r.Bits == 8:
		return signedByte(r.parts[0].words[i/4], i%4).Mul(f.scale)
	case r.Levels != nil:
		return signedByte(r.levels(v), b).Mul(f.scale)
	case !r.Offsets:
		f.offset = f.scale.Mul(-(1 << (r.Bits - 1)))
	}
	// GPUs convert an unsigned byte of a word in one instruction. The product is exact, so this
	// has the plain decoder's value whether or not it is fused. It could overflow only
	// with a scale of 2¹²⁴, which no Float16 is, and no weight that nn.Quantize accepts has.
	return r.vector(v, 0, r.Signed).Shr(8*b).And(0xff).ToFloat().MulAdd(f.scale, f.offset)
}

// byteRun is a run as signed bytes, four to a word, with the factors that turn those into weights.
type byteRun struct {
	words   []value
	factors []factors
}

// bytes returns the run in order, or else in the order of the layout's vectors. Only
// fields of 8 bits are stored in order, so whichever was not stored takes more work.
func (r packedRun) bytes(inOrder bool) byteRun {
	run := byteRun{make([]value, ceilDiv(r.n, 4)), slices.Clone(r.factors)}
	if r.Bits == 8 {
		copy(run.words, r.parts[0].words)
		for v := 0; !inOrder && v < len(run.words); v += 2 {
			low, high := swapLanes(16, run.words[v], run.words[v+1])
			run.words[v], run.words[v+1] = swapLanes(8, low, high)
		}
		return run
	}
	vector := func(v int) value { return r.vector(v, 0, false) }
	switch {
	case r.Levels != nil:
		vector = r.levels
	case !r.Offsets: // at the top of its byte, a field needs no extension of its sign
		vector = func(v int) value { return r.vector(v, 8-r.Bits, !r.Signed) }
		for g, f := range run.factors {
			run.factors[g].scale = f.scale.Mul(math.Ldexp(1, r.Bits-8))
		}
	}
	for v := 0; v < len(run.words); v += 2 {
		even, odd := vector(v), vector(v+1)
		if inOrder {
			even, odd = swapLanes(8, even, odd)
			even, odd = swapLanes(16, even, odd)
		}
		copy(run.words[v:], []value{even, odd})
	}
	return run
}

// swapLanes takes two words as lanes of 8 or 16 bits, and exchanges x's odd lanes with y's even ones.
func swapLanes(bits int, x, y value) (evens, odds value) {
	odd := x.Builder().Word(math.MaxUint32 / (1<<bits + 1) << bits).Opaque()
	return blend(x, y.Shl(bits), odd), blend(x.Shr(bits), y, odd)
}
