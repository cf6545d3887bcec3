package models

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/reprise/reprise/checkpoint"
	"github.com/reprise/reprise/models/internal/setting"
	"github.com/reprise/reprise/models/tokenizer"
	"github.com/reprise/reprise/tensor"
)

// LM is a causal language model: it predicts each token from those before it.
// Its weights belong to the first engine that uses them.
type LM struct {
	Tokenizer *tokenizer.Tokenizer
	Decoder   Decoder
	Output    *Projection // to the logits; its weight may be the decoder's embedding

	modelType   string
	generation  generationConfig
	longContext int // what [ContextLength] can raise MaxLength to, or 0
}

// LoadLM loads a language model whose model_type is gemma2, gemma3, gemma3_text, gpt2,
// llama, mistral, phi3, qwen2, qwen3 or qwen3_moe, or has been given to [Register].
//
// The model is a folder, a GGUF file, or a name on the Hugging Face hub such as
// "openai-community/gpt2", perhaps with "@" and a revision, and for a GGUF file
// with ":" and the end of its name, such as Q4_K_M. Downloads go to the
// cache that Python's libraries use, and follow the same HF_* variables. A model
// that is in that cache needs no network.
func LoadLM(ctx context.Context, model string, opts ...LoadOption) (*LM, error) {
	return load(ctx, model, opts, func(files *modelFiles) (m *LM, _ error) {
		c := files.config
		a, err := architectureOf(c.Type)
		if err = cmp.Or(err, c.checkClasses(a.Classes...), c.checkFixed(setting.Fixed{"is_causal": true, "is_encoder_decoder": false})); err != nil {
			return nil, err
		}
		generation, err := readGenerationConfig(ctx, files)
		if err != nil {
			return nil, err
		}
		l := files.newLoader(ctx, a.Prefix)
		l.float16Vocabulary = a.Float16Vocabulary && files.bits != 0
		if err := l.run(func() (err error) { m, err = a.load(l); return err }); err != nil {
			return nil, err
		}
		m.modelType, m.generation, m.longContext = c.Type, generation, l.longContext
		m.Tokenizer, err = files.tokenizer(ctx)
		return m, err
	})
}

// Type returns the model_type of the model's configuration, such as "llama".
func (m *LM) Type() string { return m.modelType }

// MaxLength returns the most tokens that the model can see at once.
func (m *LM) MaxLength() int { return m.Decoder.Sizes().MaxLength }

// Projections returns the linear layers of the decoder, in order.
func (m *LM) Projections() []*Projection {
	return slices.DeleteFunc(layersIn[Projection](m.Decoder), func(p *Projection) bool { return p == m.Output })
}

// ForwardOption is a setting of one pass through a model.
type ForwardOption func(*forwardOptions)

type forwardOptions struct {
	checkpoints       int // how many more blocks are checkpoint regions
	checkpointOptions []checkpoint.Option
}

// Checkpointed makes each block a checkpoint region: a gradient then needs only
// each block's input to be kept, and computes the rest again.
func Checkpointed(opts ...checkpoint.Option) ForwardOption {
	return CheckpointedFirst(math.MaxInt, opts...)
}

// CheckpointedFirst is [Checkpointed] for only the first so many blocks. The others keep their
// activations, which are freed by the time that the gradient comes to those.
func CheckpointedFirst(blocks int, opts ...checkpoint.Option) ForwardOption {
	return func(o *forwardOptions) { o.checkpoints, o.checkpointOptions = blocks, opts }
}

// Forward returns the logits [batch, length, vocabulary] of the token after each
// of ids [batch, length]. A row that is padded at its end needs no mask, since no
// token sees those after it.
func (m *LM) Forward(s *tensor.Scope, ids *tensor.Tensor, opts ...ForwardOption) *tensor.Tensor {
	return m.Head(s, m.Hidden(s, ids, opts...))
}

// Hidden is the first half of [LM.Forward]. It returns [batch, length, width].
func (m *LM) Hidden(s *tensor.Scope, ids *tensor.Tensor, opts ...ForwardOption) *tensor.Tensor {
	checkIDs(ids, m.MaxLength())
	p := &Pass{cache: noCache{ids.Dim(1)}}
	for _, opt := range opts {
		opt(&p.forwardOptions)
	}
	return p.run(s, m.Decoder, ids)
}

// Head is the second half of [LM.Forward]. It maps [..., width] to [..., vocabulary].
func (m *LM) Head(s *tensor.Scope, hidden *tensor.Tensor) *tensor.Tensor {
	return m.Output.Forward(s, hidden)
}
