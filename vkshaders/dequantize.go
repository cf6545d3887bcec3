package vkshaders

import (
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/graph/quant"
	"github.com/reprise/reprise/vkshaders/internal/arith"
)

// decoders has the formats that a GEMM reads a run at a time, with wide loads. Each
// entry returns the n weights from an index on, where n is a power of two up to
// maxStep that divides the index. Any other format, and weights that are not in
// whole blocks, go through the plain decoder one by one.
var decoders = map[*quant.Format]func(e *emitter, w *weights, index value, n int) []value{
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

// loadIntegers returns the words of a run of n weights whose format has IntegerBits,
// the first weight at the low end, and their scale. It loads each once.
func (e *emitter) loadIntegers(w *weights, index value, n int) (words []value, scale value) {
	bits := w.format.IntegerBits
	perWord := 32 / bits
	scale = arith.Cast(e.element(w.planes[1], 2, index.Shr(log2(w.format.Block))), ir.BFloat16, ir.Float32)

	count := ceilDiv(n, perWord)
	width := min(count, 4)
	for i := range count / width {
		loaded := e.read(w.planes[0], wordsType(width), index.Shr(log2(perWord)).And(-count).Shr(log2(width)).Add(i))
		for j := range width {
			words = append(words, loaded.At(j))
		}
	}
	if n < perWord {
		words[0] = words[0].Shr(index.And(perWord - 1).Mul(bits))
	}
	return words, scale
}

// scaledIntegers returns such a run as floats.
func (e *emitter) scaledIntegers(w *weights, index value, n int) []value {
	words, scale := e.loadIntegers(w, index, n)
	run, bits := make([]value, n), w.format.IntegerBits
	perWord := 32 / bits
	for i := range run {
		signed := words[i/perWord].Shl(32 - bits*(i%perWord+1)).SignedShr(32 - bits)
		run[i] = signed.SignedToFloat().Mul(scale)
	}
	return run
}
