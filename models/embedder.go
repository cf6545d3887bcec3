package models

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/models/tokenizer"
	"github.com/reprise/reprise/tensor"
)

// Embedder turns texts into vectors. It is safe for many goroutines, and follows
// any change to its model.
type Embedder struct {
	// Logger is where the warning about texts that are cut goes. If it is nil, that is slog's default.
	Logger *slog.Logger

	model *Encoder
	embed packedFunc
}

// NewEmbedder returns an embedder that runs on an engine.
func NewEmbedder(e *engine.Engine, m *Encoder) *Embedder {
	return &Embedder{model: m, embed: newPackedFunc(e, m, "models.Embedder", func(s *tensor.Scope, b packedBatch) *tensor.Tensor {
		return m.sentences.poolPacked(m.packedHidden(s, b), b, m.longest(b))
	})}
}

// Stats returns the counters of the compiled function, since the model's layers last changed.
func (e *Embedder) Stats() engine.Stats { return e.embed.Current().Stats() }

// Plans describes its plans: one for each shape of batch that it has run.
func (e *Embedder) Plans() []engine.PlanInfo { return e.embed.Current().Plans() }

// Embedding is the vector of a text.
type Embedding struct {
	Vector []float32
	// Truncated says that the text has more tokens than the model's
	// [Encoder.MaxLength], and that the rest were left out.
	Truncated bool
}

// Embed returns an embedding for each text, in order. Texts are packed
// into batches, so many in one call are faster than each in its own.
// Texts must be UTF-8.
func (e *Embedder) Embed(ctx context.Context, texts []string) ([]Embedding, error) {
	embeddings := make([]Embedding, len(texts))
	encoded, truncated := make([][]int32, len(texts)), 0
	for i, text := range texts {
		if err := checkText(ctx, "texts", i, text); err != nil {
			return nil, err
		}
		if encoded[i], embeddings[i].Truncated = e.Encode(text); embeddings[i].Truncated {
			truncated++
		}
	}
	e.model.warnOfCuts(ctx, e.Logger, truncated)
	vectors, err := e.embedAll(ctx, encoded)
	if err != nil {
		return nil, err
	}
	for i, vector := range vectors {
		embeddings[i].Vector = vector
	}
	return embeddings, nil
}

// EmbedIDs returns a vector for each list of tokens, which is the model's whole input,
// as [Embedder.Encode] gives it. One over the model's limit is an [ErrTooLong].
func (e *Embedder) EmbedIDs(ctx context.Context, texts [][]int32) ([][]float32, error) {
	for i, ids := range texts {
		if len(ids) > e.model.MaxLength() {
			return nil, fmt.Errorf("%w: texts[%d] has %d tokens, and the model takes at most %d", ErrTooLong, i, len(ids), e.model.MaxLength())
		}
	}
	return e.embedAll(ctx, texts)
}

func (e *Embedder) embedAll(ctx context.Context, texts [][]int32) ([][]float32, error) {
	vectors, encoded := make([][]float32, len(texts)), make([]encodedText, len(texts))
	for i, ids := range texts {
		encoded[i].ids = ids
	}
	if err := e.embed.run(ctx, e.model, encoded, perText, func(i int, vector []float32) { vectors[i] = slices.Clone(vector) }); err != nil {
		return nil, err
	}
	return vectors, nil
}

// Encode returns the tokens that [Embedder.Embed] makes of a text, as sentence-transformers
// does, and whether some were cut.
func (e *Embedder) Encode(text string) (ids []int32, truncated bool) {
	c := &e.model.sentences
	if text = strings.TrimSpace(c.prompt + text); c.LowerCase {
		text = cases.Lower(language.Und).String(text) // as Python has it, for İ and a final Σ
	}
	ids, truncated = e.model.Tokenizer.EncodeWith(text, tokenizer.EncodeOptions{MaxTokens: c.MaxLength})
	return slices.Clone(ids), truncated // without holding on to what was cut
}

// checkText is what comes before tokenizing each text of a list.
func checkText(ctx context.Context, list string, i int, text string) error {
	if err := checkUTF8(text); err != nil {
		return fmt.Errorf("%s[%d] %w", list, i, err)
	}
	return ctx.Err()
}

func (m *Encoder) warnOfCuts(ctx context.Context, log *slog.Logger, texts int) {
	if texts > 0 {
		cmp.Or(log, slog.Default()).WarnContext(ctx, "texts over the model's limit were cut", "texts", texts, "limit", m.MaxLength())
	}
}
