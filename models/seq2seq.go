package models

import (
	"cmp"
	"context"
	"fmt"

	"github.com/reprise/reprise/models/internal/setting"
	"github.com/reprise/reprise/models/tokenizer"
)

// ErrSeq2Seq is from [LoadLM], for a model that needs [LoadSeq2Seq]. It matches [errors.ErrUnsupported] too.
var ErrSeq2Seq error = setting.Refusal("it is a sequence-to-sequence model, not a causal language model; " +
	"only reprise generate and models.LoadSeq2Seq take it")

// Seq2Seq is a sequence-to-sequence model: its encoder reads one text, the source, and its decoder writes
// another. A [Seq2SeqGenerator] runs it. Its weights belong to the first engine that uses them.
type Seq2Seq struct {
	Tokenizer *tokenizer.Tokenizer

	layers     *t5
	generation generationConfig
	start      int32 // the decoder's first token
}

// LoadSeq2Seq loads a model whose model_type is t5, such as "google/flan-t5-small", from a
// folder or by its Hugging Face name, as [LoadLM] does.
func LoadSeq2Seq(ctx context.Context, model string, opts ...LoadOption) (*Seq2Seq, error) {
	m := new(Seq2Seq)
	_, err := load(ctx, model, opts, func(files *modelFiles) (*t5, error) {
		c, err := readT5Config(files.config)
		if err != nil {
			return nil, err
		}
		if m.generation, err = readGenerationConfig(ctx, files); err != nil {
			return nil, err
		}
		start := cmp.Or(m.generation.DecoderStart, m.generation.Begin)
		if start == nil || *start < 0 || int(*start) >= c.Vocabulary {
			return nil, fmt.Errorf("%s or %s must have a decoder_start_token_id from 0 to %d; T5's is 0", generationFile, setting.ConfigFile, c.Vocabulary-1)
		}
		m.start = *start
		l := files.newLoader(ctx, "")
		if err := l.run(func() error { m.layers = newT5(l, c); return nil }); err != nil {
			return nil, err
		}
		m.Tokenizer, err = files.tokenizer(ctx)
		return m.layers, err
	})
	if err != nil {
		return nil, err
	}
	return m, nil
}

// Defaults is as [LM.Defaults].
func (m *Seq2Seq) Defaults() (GenerateOptions, error) { return m.generation.options() }

// StopTokens returns the tokens that end a text, according to the model's configuration and its tokenizer's.
func (m *Seq2Seq) StopTokens() []int32 { return m.generation.stopTokens(m.Tokenizer) }
