package models

import (
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// normed is the result of an RMSNorm, on its way into projections.
//
// The norm multiplies a token by a gain for each element and one factor for all.
// For a single token in generation, the factor is applied after the projections
// instead. They then need not wait for it, and a GPU finds it beside them.
type normed struct {
	whole          *tensor.Tensor
	gained, factor *tensor.Tensor // nil unless the factor is put off
}

func (p pass) normalize(s *tensor.Scope, norm *nn.RMSNorm, x *tensor.Tensor) normed {
	n := normed{whole: norm.Forward(s, x)}
	if p.cache != nil && x.Dim(1) == 1 && x.DType() == tensor.Float32 {
		n.gained = x.Mul(norm.Weight.Get(s).Cast(tensor.Float32))
		// As a reduction, this would be fused with one of its users, and hold up the others.
		squares := x.MatMul(x.Transpose(1, 2))
		n.factor = squares.Scale(1 / float64(x.Dim(2))).AddScalar(norm.Epsilon).Rsqrt()
	}
	return n
}

func (n normed) project(s *tensor.Scope, p *Projection) *tensor.Tensor {
	if n.factor == nil || p.Adapter != nil { // which need not be linear
		return p.Forward(s, n.whole)
	}
	y := n.gained.MatMul(p.factor(s, tensor.Float32)).Mul(n.factor)
	if p.Bias != nil {
		y = y.Add(p.Bias.Get(s).Cast(tensor.Float32))
	}
	return y
}
