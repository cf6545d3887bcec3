package vkshaders

import (
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/graph/quant"
	"github.com/reprise/reprise/vkshaders/internal/arith"
	"github.com/reprise/reprise/vkshaders/internal/spirv"
)

// decoders has the formats that a GEMM reads a run at a time, with wide loads. Each
// entry loads the n weights from an index on, where n is a power of two up to
// maxStep that divides the index. Any other format, and weights that are not in
// whole blocks, go through the plain decoder one by one.
var decoders = map[*quant.Format]func(e *emitter, w *weights, index splitIndex, n int) packedRun{
	quant.Int8: (*emitter).scaledIntegers,
	quant.Int4: (*emitter).scaledIntegers,
}

// weights is a Dequantize value in a shader's numbers.
type weights struct {
	format  *quant.Format
	planes  []*buffer
	at      access // counts weights, and has no buffer
	last    num    // the greatest index
	decoder []kernel.Value
}

func (p *shaderSpec) describeWeights(v *kernel.Value) *weights {
	w := &weights{format: v.Weights.Format, last: p.param(v.Weights.Len - 1), decoder: p.k.PlainDecoder(v)}
	p.fixed(w.format.ID)
	for _, plane := range v.Planes() {
		w.planes = append(w.planes, p.buffer(plane))
		p.fixed(p.buffer(plane).binding)
	}
	w.at.index = p.describeAffine(v.Index, v.Varies)
	p.describeDynamic(&w.at, v.Dynamic)
	for i := range w.decoder {
		p.cost += w.decoder[i].Op.Cost()
	}
	return w
}

// dequantize emits the plain decoder, for the weight at f's point.
func (f *frame) dequantize(w *weights) value {
	values := []value{f.address(&w.at, f.pt).Min(f.num(w.last))}
	for _, v := range w.decoder[1:] {
		var args []value
		for _, in := range v.Inputs() {
			args = append(args, values[in])
		}
		switch v.Op {
		case ir.Const:
			values = append(values, f.Uint(int(v.Const)))
		case ir.Load:
			values = append(values, arith.FromBits(v.DType, f.element(f.buffer(v.Operand), v.DType.Size(), args[0])))
		case ir.Cast:
			values = append(values, arith.Cast(args[0], w.decoder[v.Args[0]].DType, v.DType))
		default:
			values = append(values, f.apply(v.Op, args...))
		}
	}
	return values[len(values)-1]
}

// splitIndex is the sum of two numbers: one that a loop leaves alone, and one that is
// the same in every invocation. An address whose parts are divided apart takes a single
// vector instruction in the loop. The second is a multiple of 128.
type splitIndex struct{ base, ahead value }

// over returns the index divided by a power of two up to 128.
func (i splitIndex) over(n int) value { return i.base.Shr(log2(n)).Add(i.ahead.Shr(log2(n))) }

// packedRun is n neighbouring weights that are small integers times one scale. The
// integers are signed fields of 4 or 8 bits, which fill each word from its low end.
type packedRun struct {
	words   []value
	bits, n int
	scale   value
}

// loadRun loads a run of n weights within the block at a point.
func (e *emitter) loadRun(q *blocks, pt point, n int) packedRun {
	return decoders[q.format](e, q.weights, splitIndex{e.affine(q.at.index, pt), e.Uint(0)}, n)
}

// scaledIntegers is the decoder of Int8 and Int4.
func (e *emitter) scaledIntegers(w *weights, index splitIndex, n int) packedRun {
	r := packedRun{bits: w.format.Layout.Bits, n: n}
	scales := e.read(w.planes[1], spirv.Uint, index.over(2*w.format.Block))
	r.scale = arith.Cast(field(scales, 2, index.base.Shr(log2(w.format.Block))), ir.BFloat16, ir.Float32)

	perWord := 32 / r.bits
	count := ceilDiv(n, perWord)
	width := min(count, 4)
	for i := range count / width {
		loaded := e.read(w.planes[0], wordsType(width), index.over(perWord*width).Add(i))
		for j := range width {
			r.words = append(r.words, loaded.At(j))
		}
	}
	if n < perWord {
		r.words[0] = r.words[0].Shr(index.base.And(perWord - 1).Mul(r.bits))
	}
	return r
}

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
	if r.bits == 8 {
		return r.words[i/4].Shl(24 - i%4*8).SignedShr(24).SignedToFloat().Mul(r.scale)
	}
	// GPUs convert an unsigned byte of a word in one instruction. So nibbles are spread
	// to bytes with 8 added, and an exact multiply-add takes that off. A compiler that
	// knew the mask would merge it into each byte's, and extract nibbles one by one.
	mask := r.scale.Builder().Word(0x0f0f0f0f).Opaque()
	spread := r.words[i/8].Xor(uint32(0x88888888)).Shr(i % 2 * 4).And(mask)
	return spread.Shr(i%8/2*8).And(0xff).ToFloat().MulAdd(r.scale, r.scale.Mul(-8))
}

// bytes returns the weights as signed bytes in order, four to a word, and their scale.
// A nibble becomes the top half of its byte, which needs no extension of its sign.
func (r packedRun) bytes() (words []value, scale value) {
	if r.bits == 8 {
		return r.words, r.scale
	}
	words = make([]value, r.n/4)
	for i := range words {
		pairs := r.words[i/2].Shr(i % 2 * 16)
		pairs = pairs.And(0xff).Or(pairs.And(0xff00).Shl(8))
		words[i] = pairs.Shl(4).Or(pairs.Shl(8)).And(uint32(0xf0f0f0f0))
	}
	return words, r.scale.Mul(1.0 / 16)
}
