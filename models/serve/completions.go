package serve

import (
	"cmp"
	"context"
	"iter"
	"unicode/utf8"

	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/tokenizer"
)

// defaultCompletionTokens is OpenAI's default for a plain text, which few models end by themselves.
const defaultCompletionTokens = 16

// complete is POST /v1/completions.
func (h *handler) complete(o *object) answer {
	g := h.takeGeneration(o)
	if g == nil {
		return nil
	}
	g.idPrefix, g.object, g.chunkObject = "cmpl-", "text_completion", "text_completion"
	g.options.MaxTokens = cmp.Or(g.options.MaxTokens, defaultCompletionTokens)
	g.options.LogProbs = takeWithin(o, "logprobs", &g.options.TopLogProbs, 0, maxTopLogProbs)
	var echo bool
	if o.take("echo", &echo); echo && g.options.LogProbs {
		o.unsupported("echo", "is not supported with logprobs, since a prompt's tokens are not scored")
	}
	if bestOf := 0; o.take("best_of", &bestOf) && bestOf != 1 && bestOf != g.n {
		o.unsupported("best_of", "is supported only if it equals n")
	}
	only(o, "suffix", "")
	texts := takeTexts(o, "prompt", maxChoices, g.model.vocabulary)
	if len(texts)*g.n > maxChoices {
		o.invalid("n", "is %d for each of %d prompts, and the limit is %d choices in all", g.n, len(texts), maxChoices)
	}
	if !o.end() {
		return nil
	}

	for _, t := range texts {
		ids := g.model.encodePrompt(o, t)
		if o.failed() {
			return nil
		}
		if t.ids != nil {
			t.value = g.model.tokenizer.Decode(ids)
		}
		g.prompts = append(g.prompts, func(ctx context.Context, c *models.Conversation, o models.GenerateOptions) iter.Seq2[models.Token, error] {
			return c.Generate(ctx, ids, o)
		})
		for range g.n {
			c := &textChoice{generation: g, index: len(g.choices), offset: utf8.RuneCountInString(t.value)}
			if echo {
				c.text = []byte(t.value)
			}
			g.choices = append(g.choices, c)
		}
	}
	g.limitLogProbs(o)
	return g.answer
}

// encodePrompt returns a prompt's tokens. It is the model's whole input, so it may spell special ones.
func (l *languageModel) encodePrompt(o *object, t text) []int32 {
	ids, fits := t.ids, l.mayFit(len(t.value))
	if ids == nil && fits {
		ids = l.tokenizer.Encode(t.value)
	}
	switch first, ok := l.tokenizer.Special(tokenizer.BOS); {
	case !fits || len(ids) > l.generator.Capacity():
		tooLong(o, t.param, l.generator.Capacity())
	case len(ids) == 0 && ok:
		ids = []int32{first}
	case len(ids) == 0:
		o.invalid(t.param, "is empty, and the model has no token to begin a text with")
	}
	return ids
}

// A textChoice is one continuation of a prompt.
type textChoice struct {
	generation    *generation
	index, offset int

	text   []byte
	scored scored
	finish string
}

type textChoiceJSON struct {
	Index    int               `json:"index"`
	Text     string            `json:"text"`
	LogProbs *textLogProbsJSON `json:"logprobs"`
	Finish   *string           `json:"finish_reason"`
}

func (c *textChoice) add(token models.Token) bool {
	c.text, c.finish = append(c.text, token.Text...), finishReason(token.End)
	c.scored.add(token)
	return c.finish != ""
}

func (c *textChoice) whole() any {
	result := textChoiceJSON{Index: c.index, Text: string(c.text), Finish: orNull(c.finish)}
	if c.generation.options.LogProbs {
		result.LogProbs = c.scored.forText(c.generation.model.tokenizer, &c.offset)
	}
	return result
}

func (c *textChoice) deltas() []any {
	if len(c.text) == 0 && c.finish == "" {
		return nil
	}
	delta := c.whole()
	c.text, c.scored = c.text[:0], c.scored[:0]
	return []any{delta}
}
