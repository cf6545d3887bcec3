package models

import (
	"context"

	"github.com/reprise/reprise/checkpoint"
	"github.com/reprise/reprise/models/tokenizer"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// LM is a causal language model: it predicts each token from those before it.
// Its weights belong to the first engine that uses them.
type LM struct {
	Tokenizer *tokenizer.Tokenizer
	Decoder   Decoder
	Output    *Projection // to the logits; its weight may be the decoder's embedding

	modelType  string
	sizes      decoderSizes
	generation generationConfig
}

// Decoder is the layers of a language model, from the embedding to the last
// norm. It is there for nn.Variables and its like to walk; [LM.Hidden] runs it.
type Decoder interface {
	// forward maps ids [batch, length] to [batch, length, width].
	forward(s *tensor.Scope, ids *tensor.Tensor, p pass) *tensor.Tensor
	blocks() []block
	tokens() *nn.Embedding
}

// decoderSizes is what generation must know of a decoder.
type decoderSizes struct{ positions, layers, keyHeads, headWidth int }

// decoders has a loader for each model_type.
var decoders = map[string]func(context.Context, *source) (*LM, error){
	"gpt2":  loadGPT2,
	"llama": loadLlama,
	"qwen2": loadLlama,
	"qwen3": loadLlama,
}

// LoadLM loads a language model whose model_type is gpt2, llama, qwen2 or qwen3.
//
// The model is a folder, or a name on the Hugging Face hub such as
// "openai-community/gpt2", perhaps with "@" and a revision. Downloads go to the
// cache that Python's libraries use, and follow the same HF_* variables. A model
// that is in that cache needs no network.
func LoadLM(ctx context.Context, model string, opts ...LoadOption) (*LM, error) {
	return load(ctx, model, opts, func(src *source) (*LM, error) {
		loadDecoder, ok := decoders[src.config.Type]
		if !ok {
			return nil, refuse(configFile, "model_type", src.config.Type, "a language model must be "+choices(decoders))
		}
		if err := checkFixed(configFile, src.config.text, []fixedSetting{{"is_causal", true}}); err != nil {
			return nil, err
		}
		generation, err := readGenerationConfig(ctx, src)
		if err != nil {
			return nil, err
		}
		m, err := loadDecoder(ctx, src)
		if err != nil {
			return nil, err
		}
		m.modelType, m.generation = src.config.Type, generation
		m.Tokenizer, err = src.tokenizer(ctx)
		return m, err
	})
}

// Type returns the model_type of the model's configuration, such as "llama".
func (m *LM) Type() string { return m.modelType }

// MaxLength returns the most tokens that the model can see at once.
func (m *LM) MaxLength() int { return m.sizes.positions }

// Projections returns the linear layers of the decoder, in order.
func (m *LM) Projections() []*Projection {
	var all []*Projection
	for _, b := range m.Decoder.blocks() {
		all = append(all, b.projections()...)
	}
	return all
}

// ForwardOption is a setting of one pass through a model.
type ForwardOption func(*pass)

// Checkpointed makes each block a checkpoint region: a gradient then needs only
// each block's input to be kept, and computes the rest again.
func Checkpointed(opts ...checkpoint.Option) ForwardOption {
	return func(p *pass) { p.checkpointed, p.checkpointOptions = true, opts }
}

// Forward returns the logits [batch, length, vocabulary] of the token after each
// of ids [batch, length]. A row that is padded at its end needs no mask, since no
// token sees those after it.
func (m *LM) Forward(s *tensor.Scope, ids *tensor.Tensor, opts ...ForwardOption) *tensor.Tensor {
	return m.Head(s, m.Hidden(s, ids, opts...))
}

// Hidden is the first half of [LM.Forward]. It returns [batch, length, width].
func (m *LM) Hidden(s *tensor.Scope, ids *tensor.Tensor, opts ...ForwardOption) *tensor.Tensor {
	checkIDs(ids, m.sizes.positions)
	p := pass{positions: tensor.Arange(ids.Dim(1))}
	for _, opt := range opts {
		opt(&p)
	}
	return m.Decoder.forward(s, ids, p)
}

// Head is the second half of [LM.Forward]. It maps [..., width] to [..., vocabulary].
func (m *LM) Head(s *tensor.Scope, hidden *tensor.Tensor) *tensor.Tensor {
	return m.Output.Forward(s, hidden)
}
