package models

import (
	"errors"
	"slices"

	"github.com/reprise/reprise/tensor"
)

// arithmetic is the load options that say how the linear layers multiply.
type arithmetic struct{ roundActivations, float32Activations, float16MatMul bool }

// Float32Activations keeps the inputs of quantised layers, and the KV cache, in
// float32. That is slower, and a little more exact.
func Float32Activations() LoadOption { return func(o *loadOptions) { o.float32Activations = true } }

// RoundActivations rounds the inputs of quantised layers to 8 bits on every device,
// and not only on those that gain from it, so that all give alike results.
func RoundActivations() LoadOption { return func(o *loadOptions) { o.roundActivations = true } }

// Float16MatMul lets layers whose weights are floats use a GPU's matrix units, which
// speeds up prefill, embedding and fine-tuning; see [nn.Float16MatMul]. The KV cache is
// then float16.
func Float16MatMul() LoadOption { return func(o *loadOptions) { o.float16MatMul = true } }

func (a arithmetic) apply(all matrices) error {
	if a.float32Activations && (a.roundActivations || a.float16MatMul) {
		return errors.New("float32 activations cannot also be rounded, or multiplied in float16; give only one of those options")
	}
	quantized := false
	for _, p := range slices.Concat(all.output, all.layers) {
		p.float16 = a.float16MatMul
		if q := p.Quantized; q != nil {
			q.RoundActivations, q.Float32Activations, quantized = a.roundActivations, a.float32Activations, true
		}
	}
	for _, p := range all.output {
		// Its errors go straight into the logits. In SmolLM2 they would be a quarter of all that rounding loses.
		if q := p.Quantized; q != nil {
			q.FineActivations = true
		}
	}
	if a.roundActivations && !quantized {
		return errors.New("rounding activations needs quantised weights; quantise them to 8 or 4 bits too")
	}
	return nil
}

// cacheType returns the type of the KV cache. It is float16 if the layers round more than that does.
func (m *LM) cacheType() tensor.DType {
	if slices.ContainsFunc(m.Projections(), func(p *Projection) bool {
		return p.float16 || p.Quantized != nil && !p.Quantized.Float32Activations
	}) {
		return tensor.Float16
	}
	return tensor.Float32
}
