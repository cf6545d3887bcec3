package models

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math/bits"
	"slices"
	"strings"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/models/tokenizer"
	"github.com/reprise/reprise/tensor"
)

// batchTokens is the most tokens in a batch, padding included, unless one text has more.
const batchTokens = 4096

// Embedder turns texts into vectors. It is safe for many goroutines, and follows
// any change to its model.
type Embedder struct {
	// Logger is where the warning about texts that are cut goes. If it is nil, that is slog's default.
	Logger *slog.Logger

	model *Encoder
	embed *modelFunc[textBatch, *tensor.Tensor]
}

// textBatch is padded texts, [batch, length], and their true lengths.
type textBatch struct{ IDs, Lengths *tensor.Tensor }

// NewEmbedder returns an embedder that runs on an engine.
func NewEmbedder(e *engine.Engine, m *Encoder) *Embedder {
	embed := func(s *tensor.Scope, b textBatch) *tensor.Tensor {
		return m.Pool(m.Forward(s, b.IDs, b.Lengths), b.Lengths)
	}
	// There is room for a plan for every shape that a batch can have.
	return &Embedder{model: m, embed: newModelFunc(e, m, embed, engine.Name("models.Embedder"), engine.MaxPlans(128))}
}

// Stats returns the counters of the compiled function, since the model's layers last changed.
func (e *Embedder) Stats() engine.Stats { return e.embed.current().Stats() }

// Plans describes its plans: one for each shape of batch that it has run.
func (e *Embedder) Plans() []engine.PlanInfo { return e.embed.current().Plans() }

// Embedding is the vector of a text.
type Embedding struct {
	Vector []float32
	// Truncated says that the text has more tokens than the model's
	// [Encoder.MaxLength], and that the rest were left out.
	Truncated bool
}

// Embed returns an embedding for each text, in order. Texts of like length are
// run together, so many in one call are faster than each in its own.
// Texts must be UTF-8.
func (e *Embedder) Embed(ctx context.Context, texts []string) ([]Embedding, error) {
	embeddings := make([]Embedding, len(texts))
	encoded, truncated := make([][]int32, len(texts)), 0
	for i, text := range texts {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if err := checkUTF8(text); err != nil {
			return nil, fmt.Errorf("texts[%d] %w", i, err)
		}
		if encoded[i], embeddings[i].Truncated = e.Encode(text); embeddings[i].Truncated {
			truncated++
		}
	}
	if truncated > 0 {
		cmp.Or(e.Logger, slog.Default()).WarnContext(ctx, "texts over the model's limit were cut", "texts", truncated, "limit", e.model.MaxLength())
	}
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
	vectors, queue := make([][]float32, len(texts)), make([]queuedText, len(texts))
	for i, ids := range texts {
		queue[i] = queuedText{ids, &vectors[i]}
	}
	slices.SortStableFunc(queue, func(a, b queuedText) int { return len(b.ids) - len(a.ids) })
	for len(queue) > 0 {
		rows, length := e.batchShape(queue)
		n := min(rows, len(queue))
		if err := e.run(ctx, queue[:n], rows, length); err != nil {
			return nil, err
		}
		queue = queue[n:]
	}
	return vectors, nil
}

type queuedText struct {
	ids    []int32
	vector *[]float32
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

// batchShape returns the shape of the next batch from a queue that has the longest
// text first. So that there are few shapes, the length is a bucket and the rows
// are a power of two: enough for the texts of that bucket, if they fit.
func (e *Embedder) batchShape(queue []queuedText) (rows, length int) {
	bucket := func(t queuedText) int { return min(engine.Bucket(len(t.ids)), e.model.MaxLength()) }
	length = max(bucket(queue[0]), 1)
	most := 1 << (bits.Len(uint(max(batchTokens/length, 1))) - 1)
	rows = 1
	for rows < min(most, len(queue)) && bucket(queue[rows]) == length {
		rows *= 2
	}
	return rows, length
}

// run embeds texts in one batch, which may have more rows.
func (e *Embedder) run(ctx context.Context, texts []queuedText, rows, length int) error {
	ids, lengths := make([]int32, rows*length), make([]int, rows)
	for i, t := range texts {
		lengths[i] = copy(ids[i*length:][:length], t.ids)
	}
	result, err := e.embed.current().Call(ctx, textBatch{tensor.From(ids, rows, length), tensor.From(lengths)})
	if err != nil {
		return err
	}
	defer result.Release()
	values, err := tensor.Values[float32](result)
	if err != nil {
		return err
	}
	width := result.Dim(1)
	for i, t := range texts {
		*t.vector = slices.Clip(values[i*width:][:width])
	}
	return nil
}
