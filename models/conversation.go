package models

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"runtime"
	"slices"

	"github.com/reprise/reprise/models/internal/prefix"
	"github.com/reprise/reprise/models/internal/sampling"
	"github.com/reprise/reprise/models/tokenizer"
)

// ErrTooLong is from a prompt that does not fit in a conversation, or in a [Seq2Seq].
var ErrTooLong = errors.New("the prompt is too long")

// Conversation is a text that grows, and its pages of the KV cache, so that each token goes
// through the model only once. It is for one goroutine at a time.
type Conversation struct {
	generator *Generator
	ids       []int32
	sequence  *sequence
	usage     Usage
}

// NewConversation returns an empty conversation.
func (g *Generator) NewConversation() *Conversation {
	c := &Conversation{generator: g, sequence: new(sequence)}
	runtime.AddCleanup(c, g.scheduler.collect, c.sequence)
	return c
}

// IDs returns the tokens so far: those of the prompts, and those generated.
func (c *Conversation) IDs() []int32 { return slices.Clone(c.ids) }

// Usage counts the tokens of a request.
type Usage struct {
	Prompt    int // all that the conversation had when generation began
	Reused    int // those of them that were already in the KV cache
	Generated int
}

// Usage returns the counts of the last call of Generate or Reply that has yielded a
// token. It may be called between that call's tokens.
func (c *Conversation) Usage() Usage { return c.usage }

// Truncate forgets all but the first n tokens.
func (c *Conversation) Truncate(n int) {
	c.ids = c.ids[:min(max(n, 0), len(c.ids))]
	c.generator.scheduler.truncate(c.sequence, len(c.ids))
}

// Release gives back the conversation's part of the KV cache now, rather than when it is
// collected. If it goes on, those of its tokens whose room has been reused are prefilled again.
func (c *Conversation) Release() { c.generator.scheduler.release(c.sequence) }

// Generate adds a prompt to the conversation, and yields the tokens that follow.
// The last has an End, and may be the stop token. After an error, which is the
// context's if that is cancelled, nothing more is yielded.
//
// However it ends, the conversation has the tokens that were yielded, and can go
// on; if none was, it is as it was before. An empty prompt continues from there.
// An empty conversation starts from the model's first token, if it names one.
func (c *Conversation) Generate(ctx context.Context, prompt []int32, o GenerateOptions) iter.Seq2[Token, error] {
	return func(yield func(Token, error) bool) {
		if err := c.generate(ctx, prompt, o, tokenizer.DecodeOptions{Continuation: true}, yield); err != nil {
			yield(Token{}, err)
		}
	}
}

// Reply yields the assistant's next turn in a chat, as [Conversation.Generate]
// does. The messages are the whole chat so far, and replace the conversation's
// tokens; the KV cache is kept for the prefix that the two share.
//
// Each message is one turn: a special token that is spelled in it stays text,
// unless the message is Trusted. Messages must be UTF-8.
func (c *Conversation) Reply(ctx context.Context, messages []tokenizer.Message, o GenerateOptions) iter.Seq2[Token, error] {
	return func(yield func(Token, error) bool) {
		if err := c.reply(ctx, messages, o, yield); err != nil {
			yield(Token{}, err)
		}
	}
}

func (c *Conversation) reply(ctx context.Context, messages []tokenizer.Message, o GenerateOptions, yield func(Token, error) bool) error {
	for i, m := range messages {
		if err := cmp.Or(checkUTF8(m.Role), checkUTF8(m.Content)); err != nil {
			return fmt.Errorf("messages[%d] %w", i, err)
		}
	}
	o.Chat.GenerationPrompt = true
	ids, err := c.generator.model.Tokenizer.EncodeChat(messages, o.Chat)
	if err != nil {
		return err
	}
	same := prefix.Shared(ids, c.ids)
	replaced := slices.Clone(c.ids[same:])
	c.Truncate(same)
	err = c.generate(ctx, ids[same:], o, tokenizer.DecodeOptions{}, yield)
	if err != nil && len(c.ids) == same { // no token was yielded
		c.ids = append(c.ids, replaced...)
	}
	return err
}

// generate yields tokens alone, and returns the error, if there is one.
func (c *Conversation) generate(ctx context.Context, prompt []int32, o GenerateOptions, decode tokenizer.DecodeOptions, yield func(Token, error) bool) error {
	g := c.generator
	loop, err := newTokenLoop(o, max(len(c.ids)+len(prompt), 1), g.model.StopTokens, g.vocabulary, g.model.Tokenizer, decode)
	if err != nil {
		return err
	}
	g.scheduler.begin(c.sequence, true)
	defer g.scheduler.end(c.sequence, true)
	count := 0
	return loop.run(&c.ids, g.capacity, func(o sampling.Options, use func(sampling.Prediction) error) error {
		reused, err := c.predict(ctx, prompt, o, use)
		if err != nil {
			return err
		}
		if count++; count == 1 {
			c.usage, prompt = Usage{Prompt: len(c.ids), Reused: reused}, nil
		}
		c.usage.Generated = count
		return nil
	}, yield)
}

// Feed adds tokens to the conversation, and returns the logits of the token after
// its last. It is for those who choose tokens in a way of their own. If it fails,
// the conversation is as it was before.
func (c *Conversation) Feed(ctx context.Context, ids []int32) (logits []float32, err error) {
	c.generator.scheduler.begin(c.sequence, false)
	defer c.generator.scheduler.end(c.sequence, false)
	_, err = c.predict(ctx, ids, sampling.Options{}, func(p sampling.Prediction) (err error) {
		logits, err = p.Logits()
		return err
	})
	return logits, err
}

// predict adds tokens, and calls use with the prediction of the next. If either fails or
// panics, it takes them away again. It returns how many of all the tokens were in the KV cache.
func (c *Conversation) predict(ctx context.Context, ids []int32, o sampling.Options, use func(sampling.Prediction) error) (reused int, err error) {
	if ids, err = c.admit(ids); err != nil {
		return 0, err
	}
	before, ok := len(c.ids), false
	c.ids = append(c.ids, ids...)
	defer func() {
		if !ok {
			c.Truncate(before)
		}
	}()
	p, reused, err := c.generator.scheduler.predict(ctx, c.sequence, c.ids, o)
	if err != nil {
		return 0, err
	}
	defer p.Release()
	err = use(p)
	ok = err == nil
	return reused, err
}

// admit checks tokens that are to be added. For an empty text it returns the model's first token.
func (c *Conversation) admit(ids []int32) ([]int32, error) {
	g, m := c.generator, c.generator.model
	switch length := len(c.ids) + len(ids); {
	case length == 0 && m.generation.Begin == nil:
		return nil, errors.New("the prompt is empty, and the model has no token to begin a text with; give it a prompt")
	case length == 0:
		ids = []int32{*m.generation.Begin}
	case length > m.MaxLength() && length <= m.longContext:
		return nil, fmt.Errorf("%w: it makes %d tokens, and the capacity is %d; that can be raised to %d, with --context or models.ContextLength",
			ErrTooLong, length, g.capacity, m.longContext)
	case length > m.MaxLength():
		return nil, fmt.Errorf("%w: it makes %d tokens, and the model takes at most %d", ErrTooLong, length, m.MaxLength())
	case length > g.capacity:
		return nil, fmt.Errorf("%w: it makes %d tokens, and the capacity is %d; that can be raised to %d", ErrTooLong, length, g.capacity, m.MaxLength())
	}
	return ids, checkTokens(ids, m.Output)
}

// checkTokens refuses a prompt with a token that is not in an output layer's vocabulary.
func checkTokens(ids []int32, output *Projection) error {
	_, vocabulary := output.Features()
	for _, id := range ids {
		if id < 0 || int(id) >= vocabulary {
			return fmt.Errorf("the prompt has the token %d, and the model's are from 0 to %d", id, vocabulary-1)
		}
	}
	return nil
}
