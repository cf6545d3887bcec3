package models

import (
	"context"
	"fmt"
	"iter"
	"sync"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/models/grammar"
	"github.com/reprise/reprise/models/internal/paging"
)

const (
	defaultCapacity    = 4096
	defaultCacheTokens = 32768
)

// Generator writes text with a language model. It is safe for many goroutines, whose
// requests it runs together, in batches. All its conversations share one copy of the
// weights, the same plans, and one paged KV cache, in which a common prefix is kept once.
//
// It follows its model. After an adapter is added or removed, a layer is replaced
// or a weight is written, each conversation's KV cache is filled again before it goes on.
type Generator struct {
	model                 *LM
	capacity, cacheTokens int
	scheduler             *scheduler
	vocabulary            func() *grammar.Vocabulary // it is made for the first request with a grammar
}

// GeneratorOption is a setting of a [Generator].
type GeneratorOption func(*Generator)

// Capacity sets the most tokens in a conversation; its speed does not depend on it. The
// default, which is also what 0 gives, is 4096. No more than the model's [LM.MaxLength] is used.
func Capacity(tokens int) GeneratorOption {
	return func(g *Generator) {
		if tokens > 0 {
			g.capacity = tokens
		}
	}
}

// CacheTokens sets the most tokens that the KV cache may grow to, over all conversations. Past
// that, idle ones lose their part, and then the latest requests wait; both are prefilled again.
// The default, which is also what 0 gives, is 32768. No less than the [Capacity] is used.
func CacheTokens(tokens int) GeneratorOption {
	return func(g *Generator) {
		if tokens > 0 {
			g.cacheTokens = tokens
		}
	}
}

// NewGenerator returns a generator that runs on an engine.
func NewGenerator(e *engine.Engine, m *LM, opts ...GeneratorOption) *Generator {
	g := &Generator{model: m, capacity: defaultCapacity, cacheTokens: defaultCacheTokens}
	for _, opt := range opts {
		opt(g)
	}
	g.capacity = min(g.capacity, m.MaxLength())
	g.vocabulary = sync.OnceValue(func() *grammar.Vocabulary { return grammar.NewVocabulary(m.Tokenizer) })
	g.scheduler = &scheduler{
		step:     newModelFunc(e, m, m.step, engine.Name("models.Generator")),
		cache:    kvPool{engine: e, model: m, capacity: g.capacity, limit: max(g.cacheTokens/paging.Size, paging.For(g.capacity))},
		patience: minPatience,
	}
	return g
}

// Capacity returns the most tokens that a conversation can have.
func (g *Generator) Capacity() int { return g.capacity }

// Occupancy is what a [Generator] has in hand. A page of the KV cache has room for 32 tokens.
type Occupancy struct {
	Requests       int // that are running or waiting
	Pages          int // that conversations hold
	CachedPages    int // that none holds, and that are kept for a later one with the same prefix
	AllocatedPages int // those, and the free ones
	MaxPages       int // the most that may be allocated
}

// Occupancy returns the present counts.
func (g *Generator) Occupancy() Occupancy {
	s := g.scheduler
	s.mu.Lock()
	defer s.mu.Unlock()
	pages := &s.cache.pages
	return Occupancy{s.requests, pages.Held(), pages.Cached(), pages.Len(), s.cache.limit}
}

// Release frees the memory of the KV cache now, or when the current step ends, rather than
// when the generator is collected. Conversations that go on are prefilled again.
func (g *Generator) Release() {
	s := g.scheduler
	s.update(func() {
		if s.cache.stale = true; !s.busy {
			s.cache.free()
		}
	})
}

// Stats returns the counters of the compiled step, since the model's layers last changed.
func (g *Generator) Stats() engine.Stats { return g.scheduler.step.Current().Stats() }

// Plans describes the plans of the compiled step: one for each size of batch that
// decode has needed, and one for each length of chunk that prefill has. That is 17 at most.
func (g *Generator) Plans() []engine.PlanInfo { return g.scheduler.step.Current().Plans() }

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
