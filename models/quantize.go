package models

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/nn/weights"
	"github.com/reprise/reprise/tensor"
)

// Quantize rounds the weights of the linear layers to 8 or 4 bits as they are
// loaded; see [nn.Quantized]. That saves memory and speeds generation up, and
// changes the results. 0 leaves the weights as they are. The token embedding, the
// output layer and each v_proj get 8 bits either way; GPT-2's embedding gets 16.
//
// A layer whose inputs are not a multiple of 32 keeps its Weight. If that is so
// of every layer, loading fails.
func Quantize(bits int) LoadOption { return func(o *loadOptions) { o.bits = bits } }

// RoundActivations makes [Quantize] also round what goes into the quantised
// layers to 8 bits, so that a device may multiply integers; see [nn.Quantized].
// That is for reading 16 tokens or more at once, and changes the results a little
// more. Generating a token stays as it is, and so does the output layer.
func RoundActivations() LoadOption { return func(o *loadOptions) { o.roundActivations = true } }

// blockSize is the weights that share a scale in an nn.Quantized.
const blockSize = 32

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
	tokens *nn.Embedding
	output *Projection // or nil
	layers []*Projection
}

func (m *LM) matrices() matrices { return matrices{m.Decoder.tokens(), m.Output, m.Projections()} }

func (m *llama) tokens() *nn.Embedding { return m.Tokens }
func (m *gpt2) tokens() *nn.Embedding  { return m.Tokens }

func (m *Encoder) matrices() matrices {
	var layers []*Projection
	for _, b := range m.Blocks {
		layers = append(layers, b.Q, b.K, b.V, b.Out, b.Up, b.Down)
	}
	return matrices{tokens: m.Tokens, layers: layers}
}

// quantize replaces a model's weights, several at a time.
func (src *source) quantize(ctx context.Context, m quantizable) error {
	if src.bits == 0 {
		return errors.New("rounding activations needs quantised weights; quantise them to 8 or 4 bits too")
	}
	all := m.matrices()
	tokens, output := all.tokens, all.output
	table := &Projection{Name: "the token embedding", Weight: tokens.Weight}
	tied := output != nil && output.Weight == tokens.Weight

	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	started := 0
	start := func(p *Projection, bits int) {
		if in, _ := p.Features(); in%blockSize != 0 {
			return
		}
		started++
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return p.quantize(bits)
		})
	}
	vocabulary := []*Projection{table}
	if output != nil && !tied {
		vocabulary = append(vocabulary, output)
	}
	for _, p := range vocabulary { // the largest go first
		if src.config.Type != "gpt2" {
			start(p, sensitiveBits)
		} else if err := src.halveGPT2(ctx, p, p == table); err != nil {
			return err
		}
	}
	for _, p := range all.layers {
		if strings.HasSuffix(p.Name, ".v_proj") {
			start(p, sensitiveBits)
		} else {
			start(p, src.bits)
		}
	}
	if started == 0 {
		return fmt.Errorf("no layer's inputs are a multiple of %d, so none can be quantised; load the model as it is", blockSize)
	}
	err := group.Wait()
	for _, p := range all.layers {
		if p.Quantized != nil {
			p.Quantized.RoundActivations = src.roundActivations
		}
	}
	tokens.Weight, tokens.Quantized = table.Weight, table.Quantized
	if tied {
		output.Weight, output.Quantized = table.Weight, table.Quantized
	}
	return err
}

// halveGPT2 reads GPT-2's embedding or output layer again, as float16. A few of
// the output layer's inputs are so large that 8 bits add over 1% to the perplexity.
func (src *source) halveGPT2(ctx context.Context, p *Projection, embedding bool) error {
	if p.Weight.DType() == tensor.BFloat16 {
		return nil
	}
	path, err := src.fetchWeights(ctx)
	if err != nil {
		return err
	}
	file, err := weights.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	wanted := "lm_head.weight"
	for _, name := range file.Names() {
		if embedding && strings.HasSuffix(name, "wte.weight") {
			wanted = name
		}
	}
	defer p.Weight.Release()
	p.Weight = tensor.NewVariable(tensor.Full(tensor.Float16, 0, p.Weight.Shape()...))
	return file.Load(map[string]*tensor.Variable{wanted: p.Weight}, weights.Convert(), weights.Ignore(func(name string) bool { return name != wanted }))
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
			err = op.Err // the line that it names is ours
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
