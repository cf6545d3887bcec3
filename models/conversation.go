package models

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"sync"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/models/internal/prefix"
	"github.com/reprise/reprise/models/tokenizer"
	"github.com/reprise/reprise/tensor"
)

// ErrTooLong is from a prompt that does not fit in a conversation.
var ErrTooLong = errors.New("the prompt is too long")

// Conversation is a text that grows, and its KV cache, so that each token goes through
// the model only once. It is for one goroutine at a time.
type Conversation struct {
	generator *Generator
	ids       []int32
	cache     []layerCache // the KV cache; nil until it is needed
	cached    int          // how many of the ids it covers
	filledBy  modelState   // the model as it was when it filled the cache

	usage Usage

	row  rowState // it is made and released with the cache
	seen int      // if not 0, the row has marked so many of the ids, and no token that they all lack
}

// NewConversation returns an empty conversation.
func (g *Generator) NewConversation() *Conversation { return &Conversation{generator: g} }

// IDs returns the tokens so far: those of the prompts, and those generated.
func (c *Conversation) IDs() []int32 { return slices.Clone(c.ids) }

// Usage counts the tokens of a request.
type Usage struct {
	Prompt    int // all that the conversation had when generation began
	Reused    int // those of them that were already in the KV cache
	Generated int
}

// Usage returns the counts of the request that is running, or else of the last.
// They are there from its first token on.
func (c *Conversation) Usage() Usage { return c.usage }

// Truncate forgets all but the first n tokens.
func (c *Conversation) Truncate(n int) {
	n = min(max(n, 0), len(c.ids))
	if n < len(c.ids) {
		c.seen = 0
	}
	c.ids, c.cached = c.ids[:n], min(c.cached, n)
}

// Release frees the KV cache now, rather than when it is collected. If the
// conversation goes on, its tokens are prefilled again.
func (c *Conversation) Release() {
	if c.cache != nil {
		c.row.release()
	}
	for _, layer := range c.cache {
		layer.Keys.Release()
		layer.Values.Release()
	}
	c.cache, c.cached, c.seen = nil, 0, 0
}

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
	if err := o.check(); err != nil {
		return err
	}
	if length := max(len(c.ids)+len(prompt), 1); o.MaxTokens == 0 && o.MaxLength > 0 {
		if o.MaxTokens = o.MaxLength - length; o.MaxTokens < 1 {
			return fmt.Errorf("%w: it makes %d tokens, and max_length is %d; a limit on new tokens overrides that", ErrTooLong, length, o.MaxLength)
		}
	}
	m := c.generator.model
	if o.Stop == nil {
		o.Stop = m.StopTokens()
	}
	decode.SkipSpecial = true
	choose, options, text := chooser{sampler: sampler{GenerateOptions: o}}, newRowOptions(o), m.Tokenizer.NewStream(decode)

	before, stops := len(c.ids), stopFilter{stops: o.StopStrings}
	c.usage = Usage{Reused: c.cached}
	list, err := c.add(ctx, prompt, options)
	c.usage.Prompt = len(c.ids)
	for count := 1; err == nil; count++ {
		var token Token
		if token, err = choose.choose(prediction{list, sync.OnceValues(c.row.fetch)}, c.ids); err != nil {
			if count == 1 {
				c.Truncate(before)
			}
			break
		}
		c.ids = append(c.ids, token.ID)
		switch {
		case slices.Contains(o.Stop, token.ID):
			token.End = EndStop
		case count == o.MaxTokens:
			token.End = EndMaxTokens
		case len(c.ids) > c.generator.capacity:
			token.End = EndFull
		}
		if token.End != EndStop {
			token.Text = text.Add(token.ID)
		}
		if token.End != "" {
			token.Text += text.Flush()
		}
		var stopped bool
		if token.Text, stopped = stops.add(token.Text, token.End != ""); stopped {
			token.End = EndStopString
		}
		c.usage.Generated = count
		if !yield(token, nil) || token.End != "" {
			break
		}
		list, err = c.add(ctx, nil, options)
	}
	return err
}

// Feed adds tokens to the conversation, and returns the logits of the token after
// its last. It is for those who choose tokens in a way of their own. If it fails,
// the conversation is as it was before.
func (c *Conversation) Feed(ctx context.Context, ids []int32) ([]float32, error) {
	before := len(c.ids)
	if _, err := c.add(ctx, ids, newRowOptions(GenerateOptions{})); err != nil {
		return nil, err
	}
	logits, err := c.row.fetch()
	if err != nil {
		c.Truncate(before)
	}
	return logits, err
}

// add is as Feed, but leaves the logits on the device, and returns their shortlist.
func (c *Conversation) add(ctx context.Context, ids []int32, o *rowOptions) (shortlist, error) {
	ids, err := c.admit(ids)
	if err != nil {
		return shortlist{}, err
	}
	before := len(c.ids)
	c.ids = append(c.ids, ids...)
	list, err := c.advance(ctx, o)
	if err != nil {
		c.Truncate(before)
	}
	return list, err
}

// admit checks tokens that are to be added. For an empty text it returns the model's first token.
func (c *Conversation) admit(ids []int32) ([]int32, error) {
	g, m := c.generator, c.generator.model
	switch length := len(c.ids) + len(ids); {
	case length == 0 && m.generation.Begin == nil:
		return nil, errors.New("the prompt is empty, and the model has no token to begin a text with; give it a prompt")
	case length == 0:
		ids = []int32{*m.generation.Begin}
	case length > m.MaxLength():
		return nil, fmt.Errorf("%w: it makes %d tokens, and the model takes at most %d", ErrTooLong, length, m.MaxLength())
	case length > g.capacity:
		return nil, fmt.Errorf("%w: it makes %d tokens, and the capacity is %d; that can be raised to %d", ErrTooLong, length, g.capacity, m.MaxLength())
	}
	_, vocabulary := m.Output.Features()
	for _, id := range ids {
		if id < 0 || int(id) >= vocabulary {
			return nil, fmt.Errorf("the prompt has the token %d, and the model's are from 0 to %d", id, vocabulary-1)
		}
	}
	return ids, nil
}

// advance runs the tokens that the KV cache lacks, and returns the likeliest to follow
// them. If a float16 cache may have overflowed, it starts again with a float32 one.
func (c *Conversation) advance(ctx context.Context, o *rowOptions) (shortlist, error) {
	list, err := c.fillCache(ctx, o)
	if err == nil && math.IsNaN(float64(list.logits[0])) && c.cache[0].Keys.DType() == tensor.Float16 {
		c.generator.overflowed.Store(true)
		c.Release()
		return c.fillCache(ctx, o)
	}
	return list, err
}

// fillCache is decode for one token, and chunked prefill for more.
func (c *Conversation) fillCache(ctx context.Context, o *rowOptions) (shortlist, error) {
	step, state := c.generator.step.currentState()
	if state != c.filledBy {
		c.Release()
		c.filledBy = state
	}
	if err := c.allocate(); err != nil {
		return shortlist{}, err
	}
	if err := c.markSeen(o); err != nil {
		return shortlist{}, err
	}
	c.cached = min(c.cached, len(c.ids)-1) // the options may have changed, so the last token is always run
	for {
		in, end := c.nextChunk()
		in.Row = logitRow{c.row, o.numbers}
		out, err := step.Call(ctx, in)
		if err != nil {
			return shortlist{}, err
		}
		if c.cached = end; c.seen > 0 && c.seen == end-1 {
			c.seen = end
		}
		if end == len(c.ids) {
			return out.read(c.row.Logits.Shape()[0])
		}
	}
}

// allocate makes the KV cache and the row, unless the conversation has them.
func (c *Conversation) allocate() (err error) {
	if g := c.generator; c.cache == nil {
		_, vocabulary := g.model.Output.Features()
		c.cache, err = tensor.Try(func() []layerCache {
			c.row = newRowState(vocabulary)
			return newLayerCaches(g.model.Decoder.Sizes(), g.capacity, g.cacheType())
		})
	}
	return err
}

// markSeen tells the row which tokens the text has, if there is a penalty for those.
// A step marks its own last token, so decoding needs no help.
func (c *Conversation) markSeen(o *rowOptions) error {
	if !o.penalises || c.seen > 0 && c.seen >= len(c.ids)-1 {
		return nil
	}
	err := c.row.mark(c.ids)
	if err == nil {
		c.seen = len(c.ids)
	}
	return err
}

// nextChunk returns the input of a step for the first tokens that the KV cache lacks,
// and where they end. Chunks are padded to a few lengths, so that there are few plans.
func (c *Conversation) nextChunk() (in stepInput, end int) {
	end = min(c.cached+prefillChunk, len(c.ids))
	length := end - c.cached
	if length > 1 {
		length = min(engine.Bucket(length), c.generator.capacity)
	}
	// Where padding would run past the cache, the chunk starts earlier, and repeats some tokens.
	start := min(c.cached, c.generator.capacity-length)
	ids := make([]int32, length)
	copy(ids, c.ids[start:end])
	return stepInput{IDs: tensor.From(ids, 1, length), Last: tensor.Scalar(end - 1 - start), Cache: contiguousCache{c.cache, tensor.Scalar(start)}}, end
}
