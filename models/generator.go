package models

import (
	"context"
	"fmt"
	"iter"
	"sync/atomic"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/tensor"
)

const (
	defaultCapacity = 4096

	// prefillChunk is the most tokens of a prompt that one step takes. It bounds the
	// memory for temporaries, and the time until a cancellation is seen.
	prefillChunk = 256
)

// Generator writes text with a language model. It is safe for many goroutines,
// and all its conversations share one copy of the weights and the same plans.
//
// It follows its model. After an adapter is added or removed, a layer is replaced
// or a weight is written, each conversation's KV cache is filled again before it goes on.
type Generator struct {
	model    *LM
	capacity int
	step     *modelFunc[stepInput, shortlistTensors]

	// overflowed says that a float16 KV cache has given NaN, so that new ones are float32.
	overflowed atomic.Bool
}

// GeneratorOption is a setting of a [Generator].
type GeneratorOption func(*Generator)

// Capacity sets the most tokens in a conversation, which is the size of its KV
// cache; its speed does not depend on it. The default, which is also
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

// stepInput has the position and the options as tensors, and the rest as variables, so
// its signature is the same for every position and every conversation.
type stepInput struct {
	IDs   *tensor.Tensor // [1, length]: one token in decode, or in prefill a chunk, perhaps padded
	Last  *tensor.Tensor // the index in IDs of the last that is not padding
	Cache contiguousCache
	Row   logitRow
}

// step adds tokens to a KV cache, and returns the likeliest to follow the last of them.
// What padding leaves in the cache is overwritten before any real token sees it.
func (m *LM) step(s *tensor.Scope, in stepInput) shortlistTensors {
	p := &Pass{cache: in.Cache, last: in.Last}
	logits, last := m.Head(s, p.run(s, m.Decoder, in.IDs)), in.IDs
	if last.Dim(1) > 1 {
		last = last.SliceAt(1, in.Last, 1)
	}
	return in.Row.update(s, logits, last.Reshape(1))
}

// cacheType returns the type of a new KV cache.
func (g *Generator) cacheType() tensor.DType {
	if g.overflowed.Load() {
		return tensor.Float32
	}
	return g.model.cacheType()
}

// Stats returns the counters of the compiled step, since the model's layers last changed.
func (g *Generator) Stats() engine.Stats { return g.step.current().Stats() }

// Capacity returns the most tokens that a conversation can have.
func (g *Generator) Capacity() int { return g.capacity }

// Plans describes the plans of the compiled step: one for decode, and one for
// each length of chunk that prefill has needed.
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
