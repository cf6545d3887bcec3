package models

import (
	"context"
	"fmt"
	"iter"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/tensor"
)

const (
	defaultCapacity = 4096

	// maxChunk is the most tokens of a prompt that one step reads. It bounds the
	// memory for temporaries, and the time until a cancellation is seen.
	maxChunk = 256
)

// Generator writes text with a language model. It is safe for many goroutines,
// and all its conversations share one copy of the weights and the same plans.
//
// It follows its model. After an adapter is added or removed, a layer is replaced
// or a weight is written, each conversation is read again before it goes on.
type Generator struct {
	model    *LM
	capacity int
	step     *modelFunc[stepInput]
}

// GeneratorOption is a setting of a [Generator].
type GeneratorOption func(*Generator)

// Capacity sets the most tokens in a conversation, which its memory is
// proportional to; its speed does not depend on it. The default, which is also
// what 0 gives, is 4096. No more than the model's [LM.MaxLength] is used.
func Capacity(tokens int) GeneratorOption {
	return func(g *Generator) {
		if tokens > 0 {
			g.capacity = tokens
		}
	}
}

// NewGenerator returns a generator that runs on an engine.
func NewGenerator(e *engine.Engine, m *LM, opts ...GeneratorOption) *Generator {
	g := &Generator{model: m, capacity: defaultCapacity, step: newModelFunc(e, m, m.step, engine.Name("models.Generator"))}
	for _, opt := range opts {
		opt(g)
	}
	g.capacity = min(g.capacity, m.MaxLength())
	return g
}

// stepInput has the position as a tensor and the cache as variables, so its
// signature is the same for every position and every conversation.
type stepInput struct {
	IDs    *tensor.Tensor // [1, length], perhaps padded
	Offset *tensor.Tensor // the position of the first
	Last   *tensor.Tensor // where in IDs the last real one is
	Cache  []layerCache
}

// step adds tokens to a cache, and returns the logits that follow the last of them.
// What padding leaves in the cache is overwritten before any real token sees it.
func (m *LM) step(s *tensor.Scope, in stepInput) *tensor.Tensor {
	positions := tensor.Arange(in.IDs.Dim(1)).Add(in.Offset)
	return m.Head(s, m.Decoder.forward(s, in.IDs, pass{positions: positions, cache: in.Cache, offset: in.Offset, last: in.Last}))
}

// newCache returns an empty cache. It takes no memory until it is used.
func (g *Generator) newCache() []layerCache {
	sizes := g.model.sizes
	empty := tensor.Zeros(1, sizes.keyHeads, g.capacity, sizes.headWidth)
	cache := make([]layerCache, sizes.layers)
	for i := range cache {
		cache[i] = layerCache{Keys: tensor.NewVariable(empty), Values: tensor.NewVariable(empty)}
	}
	return cache
}

// Stats returns the counters of the compiled step, since the model's layers last changed.
func (g *Generator) Stats() engine.Stats { return g.step.current().Stats() }

// Plans describes the plans of the compiled step: one for a token, and one for
// each length of chunk that prompts have needed.
func (g *Generator) Plans() []engine.PlanInfo { return g.step.current().Plans() }

// Generate continues a prompt, in a conversation of its own.
// It is otherwise as [Conversation.Generate].
//
// The prompt must be UTF-8. It is the model's whole input, as the caller lays it
// out, so it may spell special tokens. A chat goes to [Conversation.Reply].
func (g *Generator) Generate(ctx context.Context, prompt string, o GenerateOptions) iter.Seq2[Token, error] {
	return func(yield func(Token, error) bool) {
		if err := checkUTF8(prompt); err != nil {
			yield(Token{}, fmt.Errorf("the prompt %w", err))
			return
		}
		c := g.NewConversation()
		defer c.Release()
		c.Generate(ctx, g.model.Tokenizer.Encode(prompt), o)(yield)
	}
}
