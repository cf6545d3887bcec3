package models

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/models/tokenizer"
	"github.com/reprise/reprise/tensor"
)

// Predictor classifies, reranks or tags texts, as its model's head allows. Texts must be UTF-8.
// They are packed into batches, so many in one call are faster than each in its own.
// It is safe for many goroutines, and follows any change to its model.
type Predictor struct {
	// Logger is where the warning about texts that are cut goes. If it is nil, that is slog's default.
	Logger *slog.Logger

	model  *Classifier
	logits packedFunc
}

// NewPredictor returns a predictor that runs on an engine.
func NewPredictor(e *engine.Engine, m *Classifier) *Predictor {
	return &Predictor{model: m, logits: newPackedFunc(e, m, "models.Predictor", func(s *tensor.Scope, b packedBatch) *tensor.Tensor {
		if m.untyped {
			b.Types = nil
		}
		x := m.Encoder.packedHidden(s, b)
		if m.Task != TokenLabels {
			x = x.Take(0, b.tokensFrom(b.Starts, 1).Squeeze(1))
		}
		return m.head(s, x)
	})}
}

// Classification is what a model makes of a text, or of a pair.
type Classification struct {
	Prediction           // of the label with the highest score
	Scores     []float32 // of each of the model's Labels; see [Task]
	Logits     []float32

	// Truncated says that there are more tokens than the model's [Encoder.MaxLength], and that the rest were left out.
	Truncated bool
}

// Classify returns the classification of each text, in order.
func (p *Predictor) Classify(ctx context.Context, texts []string) ([]Classification, error) {
	return p.classify(ctx, len(texts), func(i int, o tokenizer.EncodeOptions) (tokenizer.Encoding, error) {
		if err := checkText(ctx, "texts", i, texts[i]); err != nil {
			return tokenizer.Encoding{}, err
		}
		ids, cut := p.model.Encoder.Tokenizer.EncodeWith(texts[i], o) // offsets would take ten times the memory
		return tokenizer.Encoding{IDs: ids, Truncated: cut}, nil
	})
}

// ClassifyPairs is [Predictor.Classify] for pairs of texts, such as a premise and a hypothesis.
// Of a pair that is over the limit, the longer text is cut first.
func (p *Predictor) ClassifyPairs(ctx context.Context, pairs [][2]string) ([]Classification, error) {
	return p.classify(ctx, len(pairs), func(i int, o tokenizer.EncodeOptions) (tokenizer.Encoding, error) {
		if err := cmp.Or(checkText(ctx, "the first text of pairs", i, pairs[i][0]), checkText(ctx, "the second text of pairs", i, pairs[i][1])); err != nil {
			return tokenizer.Encoding{}, err
		}
		return p.model.Encoder.Tokenizer.EncodePair(pairs[i][0], pairs[i][1], o)
	})
}

// Ranked is a text's place among those that were reranked.
type Ranked struct {
	Index     int     // of the text
	Score     float32 // the model's logit: the higher, the better the text answers the query
	Truncated bool    // as in a [Classification]
}

// Rerank scores each text against a query, and returns them with the best first; equals keep
// their order. The model must be a cross-encoder, which has one label.
func (p *Predictor) Rerank(ctx context.Context, query string, texts []string) ([]Ranked, error) {
	if m := p.model; m.Task != TokenLabels && len(m.Labels) != 1 {
		return nil, fmt.Errorf("the model has %d labels, and one that reranks gives one score; use a cross-encoder, or classify with this model", len(m.Labels))
	}
	if err := checkUTF8(query); err != nil {
		return nil, fmt.Errorf("the query %w", err)
	}
	results, err := p.classify(ctx, len(texts), func(i int, o tokenizer.EncodeOptions) (tokenizer.Encoding, error) {
		if err := checkText(ctx, "texts", i, texts[i]); err != nil {
			return tokenizer.Encoding{}, err
		}
		return p.model.Encoder.Tokenizer.EncodePair(query, texts[i], o)
	})
	if err != nil {
		return nil, err
	}
	ranking := make([]Ranked, len(results))
	for i, r := range results {
		ranking[i] = Ranked{i, r.Logits[0], r.Truncated}
	}
	slices.SortStableFunc(ranking, func(a, b Ranked) int { return cmp.Compare(b.Score, a.Score) })
	return ranking, nil
}

func (p *Predictor) classify(ctx context.Context, n int, encode func(int, tokenizer.EncodeOptions) (tokenizer.Encoding, error)) ([]Classification, error) {
	m := p.model
	if m.Task == TokenLabels {
		return nil, errors.New("the model labels tokens, not whole texts; tag with it instead")
	}
	results, texts, truncated := make([]Classification, n), make([]encodedText, n), 0
	for i := range texts {
		e, err := encode(i, tokenizer.EncodeOptions{MaxTokens: m.Encoder.MaxLength()})
		if err != nil {
			return nil, err
		}
		if texts[i], results[i].Truncated = (encodedText{e.IDs, e.TypeIDs}), e.Truncated; e.Truncated {
			truncated++
		}
	}
	m.Encoder.warnOfCuts(ctx, p.Logger, truncated)
	err := p.run(ctx, texts, perText, func(i int, logits []float32) {
		r := &results[i]
		r.Logits, r.Scores = slices.Clone(logits), m.Task.scores(logits)
		r.Prediction = m.best(logits, r.Scores)
	})
	if err != nil {
		return nil, err
	}
	return results, nil
}

// run is that of the packedFunc, for logits that are all finite. Any other has no best label.
func (p *Predictor) run(ctx context.Context, texts []encodedText, rows resultRows, use func(int, []float32)) (wrong error) {
	if _, outputs := p.model.Output.Features(); outputs != len(p.model.Labels) {
		return fmt.Errorf("the model has %d labels for its %d outputs", len(p.model.Labels), outputs)
	}
	err := p.logits.run(ctx, p.model.Encoder, texts, rows, func(i int, logits []float32) {
		if slices.ContainsFunc(logits, func(x float32) bool { return !(math.Abs(float64(x)) <= math.MaxFloat32) }) {
			wrong = errors.New("the model gave a logit that is NaN or infinite; its weights are damaged, or its training diverged")
		} else {
			use(i, logits)
		}
	})
	return cmp.Or(err, wrong)
}

// best goes by the logits, since the scores of two may both round to 1.
func (m *Classifier) best(logits, scores []float32) Prediction {
	i := slices.Index(logits, slices.Max(logits))
	return Prediction{m.Labels[i], scores[i]}
}

func (t Task) scores(logits []float32) []float32 {
	scores := slices.Clone(logits)
	switch t {
	case MultiLabel:
		for i, x := range logits {
			scores[i] = float32(1 / (1 + math.Exp(-float64(x))))
		}
	case SingleLabel, TokenLabels:
		most, total := slices.Max(logits), 0.0
		for _, x := range logits {
			total += math.Exp(float64(x - most))
		}
		for i, x := range logits {
			scores[i] = float32(math.Exp(float64(x-most)) / total)
		}
	}
	return scores
}
