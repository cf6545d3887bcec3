package models

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/models/grammar"
	"github.com/reprise/reprise/models/internal/sampling"
	"github.com/reprise/reprise/models/internal/seq2seq"
	"github.com/reprise/reprise/models/internal/watch"
	"github.com/reprise/reprise/models/tokenizer"
	"github.com/reprise/reprise/tensor"
)

// maxSeq2SeqTokens limits a source, and a text. T5's positions have no end, but it
// was trained on 512, and its encoder's time grows with the square of the length.
const maxSeq2SeqTokens = 16384

// Seq2SeqGenerator writes text with a [Seq2Seq]. It is safe for many goroutines.
// Their requests are not batched, and each has a KV cache of its own.
type Seq2SeqGenerator struct {
	model      *Seq2Seq
	encode     *watch.Func[encodeInput, struct{}]
	decode     *watch.Func[decodeInput, sampling.Output]
	caches     seq2seq.Pool
	vocabulary func() *grammar.Vocabulary
}

// NewSeq2SeqGenerator returns a generator that runs on an engine.
func NewSeq2SeqGenerator(e *engine.Engine, m *Seq2Seq) *Seq2SeqGenerator {
	return &Seq2SeqGenerator{
		model:      m,
		encode:     newModelFunc(e, m.layers, m.layers.encode, engine.Name("models.Seq2SeqGenerator.encode")),
		decode:     newModelFunc(e, m.layers, m.layers.decode, engine.Name("models.Seq2SeqGenerator.decode")),
		vocabulary: sync.OnceValue(func() *grammar.Vocabulary { return grammar.NewVocabulary(m.Tokenizer) }),
	}
}

// Release frees the KV cache that is kept for the next request now, rather than when the generator is collected.
func (g *Seq2SeqGenerator) Release() { g.caches.Put(nil) }

// Generate yields the tokens of the text that the model writes for a source. The last has an End.
// After an error, which is the context's if that is cancelled, nothing more is yielded.
//
// The source must be UTF-8, and may spell special tokens. One of over 16,384 tokens fails with
// [ErrTooLong], and a text ends at that many. The repetition penalty and MaxLength count
// the text and the token that starts it, but not the source.
func (g *Seq2SeqGenerator) Generate(ctx context.Context, source string, o GenerateOptions) iter.Seq2[Token, error] {
	return func(yield func(Token, error) bool) {
		if err := g.generate(ctx, source, o, yield); err != nil {
			yield(Token{}, err)
		}
	}
}

func (g *Seq2SeqGenerator) generate(ctx context.Context, source string, o GenerateOptions, yield func(Token, error) bool) error {
	m, text := g.model, []int32{g.model.start}
	loop, err := newTokenLoop(o, len(text), m.StopTokens, g.vocabulary, m.Tokenizer, tokenizer.DecodeOptions{})
	if err != nil {
		return err
	}
	ids, err := m.tokenize(source)
	if err != nil {
		return err
	}
	padded := make([]int32, engine.Bucket(len(ids)))
	copy(padded, ids)
	cache := g.caches.Get(m.layers.Decoder.Stack, len(ids), len(padded))
	defer func() {
		if err != nil { // it may be spoiled
			cache.Release()
		} else {
			g.caches.Put(cache)
		}
	}()
	if _, err = g.encode.Current().Call(ctx, encodeInput{tensor.From(padded, 1, len(padded)), tensor.Scalar(int32(len(ids))), cache.Source()}); err != nil {
		return err
	}
	var inputs sampling.Inputs
	_, vocabulary := m.layers.Output.Features()
	err = loop.run(&text, maxSeq2SeqTokens, func(o sampling.Options, use func(sampling.Prediction) error) error {
		p, err := g.predict(ctx, cache, text, inputs.Make([]sampling.Row{{IDs: text, Options: o}}, 1, vocabulary))
		if err != nil {
			return err
		}
		defer p.Release()
		return use(p)
	}, yield)
	return err
}

// predict adds a text's last token to a cache that has the others.
func (g *Seq2SeqGenerator) predict(ctx context.Context, cache *seq2seq.Cache, text []int32, in sampling.Input) (p sampling.Prediction, _ error) {
	step, err := cache.Step(len(text)-1, text[len(text)-1])
	if err != nil {
		return p, err
	}
	out, err := g.decode.Current().Call(ctx, decodeInput{step, in})
	if err != nil {
		return p, err
	}
	predictions, err := out.Read(1)
	if err != nil {
		return p, err
	}
	return predictions[0], nil
}

func (m *Seq2Seq) tokenize(source string) ([]int32, error) {
	if err := checkUTF8(source); err != nil {
		return nil, fmt.Errorf("the prompt %w", err)
	}
	ids := m.Tokenizer.Encode(source)
	switch {
	case len(ids) == 0:
		return nil, errors.New("the prompt is empty; give the model one")
	case len(ids) > maxSeq2SeqTokens:
		return nil, fmt.Errorf("%w: it makes %d tokens, and the limit is %d", ErrTooLong, len(ids), maxSeq2SeqTokens)
	}
	return ids, checkTokens(ids, m.layers.Output)
}
