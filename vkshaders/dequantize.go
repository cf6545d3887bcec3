package vkshaders

import (
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/graph/quant"
	"github.com/reprise/reprise/vkshaders/internal/arith"
)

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
