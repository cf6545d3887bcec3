package models

import (
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// Projection is one of a model's linear layers.
type Projection struct {
	// Name is the layer's name in transformers and PEFT, such as
	// "model.layers.0.self_attn.q_proj".
	Name string

	Weight     *tensor.Variable // [out, in]
	Bias       *tensor.Variable // [out], or nil
	Transposed bool             // Weight is [in, out], as GPT-2 has it

	// Quantized, unless it is nil, is used in place of Weight. It is always [out, in].
	Quantized *nn.Quantized

	// Experts, unless it is 0, says that this is one layer of so many experts, as
	// [nn.Routing.Linear] takes it: the weight is [experts·out, in].
	Experts int

	// SoftCap, unless it is 0, bounds each of an output layer's logits y, as SoftCap·tanh(y/SoftCap).
	SoftCap float64

	// Adapter, unless it is nil, is added to the layer. It may be set or cleared
	// between calls: a [Generator] and an [Embedder] follow that. A function of your
	// own that has been compiled with the model needs a Reset.
	Adapter Adapter

	float16 bool // it was loaded with [Float16MatMul]
}

// Adapter is a correction to a [Projection], such as a low-rank one.
type Adapter interface {
	// Forward maps the projection's input to what is added to its output.
	Forward(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor
}

// Features returns the widths of the layer's input and output.
func (p *Projection) Features() (in, out int) {
	if p.Quantized != nil {
		shape := p.Quantized.Shape()
		return shape[1], shape[0] / max(p.Experts, 1)
	}
	shape := p.Weight.Shape()
	if p.Transposed {
		return shape[0], shape[1]
	}
	return shape[1], shape[0] / max(p.Experts, 1)
}

// Forward maps x [..., in] to [..., out].
func (p *Projection) Forward(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
	if p.Experts != 0 {
		failf("Forward", "%s is a layer of %d experts, which needs an nn.Routing", p.Name, p.Experts)
	}
	return p.finish(s, x, p.multiply(s, x))
}

// finish returns the layer's result, given y, the product of x and the weight.
func (p *Projection) finish(s *tensor.Scope, x, y *tensor.Tensor) *tensor.Tensor {
	if y = p.addBias(s, y); p.Adapter != nil {
		y = y.Add(p.Adapter.Forward(s, x))
	}
	if p.SoftCap != 0 {
		y = y.Scale(1 / p.SoftCap).Tanh().Scale(p.SoftCap)
	}
	return y
}

func (p *Projection) addBias(s *tensor.Scope, y *tensor.Tensor) *tensor.Tensor {
	if p.Bias == nil {
		return y
	}
	return y.Add(p.Bias.Get(s).Cast(y.DType()))
}

// multiply is the layer without its bias and its adapter.
func (p *Projection) multiply(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
	if p.Quantized != nil {
		return (&nn.Linear{Quantized: p.Quantized}).Forward(s, x)
	}
	matrix := p.Weight.Get(s).Cast(x.DType())
	if !p.Transposed {
		matrix = matrix.Transpose(0, 1)
	}
	if p.float16 {
		return nn.Float16MatMul(x, matrix)
	}
	return x.MatMul(matrix)
}

// splitHeads maps [batch, length, heads·width] to [batch, heads, length, width].
func splitHeads(x *tensor.Tensor, heads int) *tensor.Tensor {
	return x.Reshape(x.Dim(0), x.Dim(1), heads, x.Dim(2)/heads).Transpose(1, 2)
}

// joinHeads undoes splitHeads.
func joinHeads(x *tensor.Tensor) *tensor.Tensor { return x.Transpose(1, 2).Flatten(2) }
