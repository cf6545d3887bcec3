package models

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/reprise/reprise/graph/quant"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// Quantize rounds the weights of the linear layers to 8 or 4 bits as they are
// loaded; see [nn.Quantized]. That saves memory and speeds generation up, and
// changes the results. Unless [Float32Activations] is given, the layers' inputs may be
// rounded to 8 bits too, and the KV cache is float16. 0 leaves the weights as they are.
// The token embedding, the output layer and each v_proj get 8 bits either way;
// GPT-2's embedding gets 16.
//
// A layer whose inputs are not a multiple of 32 keeps its Weight. If that is so
// of every layer, loading fails. So it does for a GGUF file that is already quantised.
func Quantize(bits int) LoadOption { return func(o *loadOptions) { o.bits = bits } }

// sensitiveBits is what some layers get whatever the others do: the token
// embedding and the output layer, whose errors go straight into the logits, and
// attention's values, which are few and cause a third of what 4 bits would lose.
const sensitiveBits = 8

// quantizable is a model that knows which of its weights to quantise.
type quantizable interface {
	matrices() matrices
}

// matrices is the layers of a model that have large weights.
type matrices struct {
	tokens []*nn.Embedding // get sensitiveBits
	output []*Projection   // likewise; none, or one
	layers []*Projection
}

func (m *LM) matrices() matrices {
	all := matrices{layers: m.Projections()}
	if a, _ := architectureOf(m.modelType); a.Float16Vocabulary && m.Output.Quantized == nil {
		return all // Loader.Vocabulary has seen to those
	}
	_, vocabulary := m.Output.Features()
	for _, e := range layersIn[nn.Embedding](m.Decoder) {
		if e.Weight != nil && e.Weight.Shape()[0] == vocabulary {
			all.tokens = append(all.tokens, e)
		}
	}
	all.output = []*Projection{m.Output}
	return all
}

func (m *Encoder) matrices() matrices {
	return matrices{tokens: []*nn.Embedding{m.Tokens}, layers: m.Projections()}
}

// The head is small, and may be trained, so it stays as it is.
func (m *Classifier) matrices() matrices { return m.Encoder.matrices() }

// target is a copy of the first layer that has a weight, and the bits that the weight is to get.
type target struct {
	Projection
	bits int
}

// targets returns the weights that [Quantize] rounds, the largest first.
func (all matrices) targets(bits int) (found []*target) {
	add := func(p Projection, bits int) {
		if p.Weight == nil || slices.ContainsFunc(found, func(t *target) bool { return t.Weight == p.Weight }) {
			return
		}
		if in, _ := p.Features(); in%quant.ByID(bits).Block == 0 {
			found = append(found, &target{p, bits})
		}
	}
	for _, e := range all.tokens {
		add(Projection{Name: "the token embedding", Weight: e.Weight}, sensitiveBits)
	}
	for _, p := range all.output {
		add(*p, sensitiveBits)
	}
	for _, p := range all.layers {
		if strings.HasSuffix(p.Name, ".v_proj") {
			add(*p, sensitiveBits)
		} else {
			add(*p, bits)
		}
	}
	return found
}

// quantize replaces a model's weights, several at a time. Layers that share a weight
// go on sharing it.
func (o loadOptions) quantize(ctx context.Context, all matrices) error {
	targets := all.targets(o.bits)
	if len(targets) == 0 {
		return fmt.Errorf("no layer's inputs are a multiple of %d, so none can be quantised; load the model as it is", quant.ByID(o.bits).Block)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	results := make(map[*tensor.Variable]*target)
	for _, t := range targets {
		results[t.Weight] = t
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return t.quantize(t.bits)
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for _, e := range all.tokens {
		if result := results[e.Weight]; result != nil {
			e.Weight, e.Quantized = nil, result.Quantized
		}
	}
	for _, p := range slices.Concat(all.output, all.layers) {
		if result := results[p.Weight]; result != nil {
			p.Weight, p.Quantized = nil, result.Quantized
		}
	}
	return nil
}

func (p *Projection) quantize(bits int) (err error) {
	weight := p.Weight
	defer weight.Release()
	if p.Transposed {
		if weight, err = transposed(weight); err == nil {
			defer weight.Release()
		}
	}
	if err == nil {
		p.Quantized, err = nn.Quantize(weight, bits)
	}
	if p.Weight = nil; err != nil {
		if op, ok := errors.AsType[*tensor.Error](err); ok {
			err = op.Err // without its position, which is not in the user's code
		}
		return fmt.Errorf("%s: %w", p.Name, err)
	}
	return nil
}

func transposed(v *tensor.Variable) (*tensor.Variable, error) {
	value, err := v.Load()
	if err != nil {
		return nil, err
	}
	return tensor.Try(func() *tensor.Variable { return tensor.NewVariable(value.Transpose(0, 1)) })
}
