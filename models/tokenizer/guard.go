package tokenizer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sort"
	"strings"
	"unicode"

	"github.com/reprise/reprise/models/tokenizer/internal/jinja"
)

// This file encodes a chat's text. It is encoded as a whole, like any other, so a
// harmless chat has transformers' ids. The one difference is that an added token
// is not cut out if any byte of it comes from a source that may not spell it.

// A guard is what encoding a chat has come across.
type guard struct {
	blocked map[int32]bool // the tokens that were left as text
	first   string         // says who spelled the first of them
	err     error
}

// isPlainRole reports whether a role is only a word. Templates build special tokens
// around those, as in "<|" + role + "|>".
func (t *Tokenizer) isPlainRole(role string) bool {
	raw, _, _ := t.raw.find(role, 0, nil)
	normalized, _, _ := t.normalized.find(t.normalize(role), 0, nil)
	return (raw == nil || !raw.Special) && (normalized == nil || !normalized.Special) &&
		!strings.ContainsFunc(role, func(c rune) bool { return !unicode.IsLetter(c) && !unicode.IsDigit(c) && c != '_' })
}

func (c *chat) maySpell(source int, token *addedToken) bool {
	if source <= jinja.Own {
		return source == jinja.Own || source == inTools && c.trustTools
	}
	// A call's arguments often repeat what a user or a tool wrote, and must not close the call.
	m := c.messages[messageOf(source)]
	writesTags := source < besideContent && (m.Role == "assistant" || m.Role == "system")
	return m.Trusted || writesTags && !token.Special && c.template.markup[token] == withinTurn
}

// allows reports whether a token may be cut out from start to end of a text with these spans.
func (c *chat) allows(token *addedToken, spans []jinja.Span, start, end int) bool {
	for _, span := range overlapping(spans, start, end) {
		if span.Start == span.End || c.maySpell(span.Source, token) {
			continue
		}
		if c.blocked == nil {
			c.blocked, c.first = map[int32]bool{}, "a role or a variable spells the token "+token.Content
			if span.Source > 0 {
				c.first = fmt.Sprintf("message %d spells the token %s", messageOf(span.Source), token.Content)
			}
		}
		c.blocked[token.ID] = true
		return false
	}
	return true
}

func overlapping(spans []jinja.Span, start, end int) []jinja.Span {
	spans = spans[sort.Search(len(spans), func(i int) bool { return spans[i].End > start }):]
	return spans[:sort.Search(len(spans), func(i int) bool { return spans[i].Start >= end })]
}

// cutAdded passes on the added tokens from start to end of the text, and the
// normalised pieces between them. It calls restart where what follows is encoded
// without regard to what came before.
func (c *chat) cutAdded(start, end int, token func(int32, piece), between func(piece), restart func(at int)) {
	t := c.tokenizer
	guarded := func(token *addedToken) bool {
		return token.Special && !t.plainText || !token.Special && c.template.markup[token] != ordinary
	}
	inRaw := func(token *addedToken, from, to int) bool {
		return !guarded(token) || c.allows(token, c.text.Spans(), start+from, start+to)
	}
	t.raw.cut(piece{text: c.text.String()[start:end], at: start}, t.plainText, inRaw, token, func(raw piece) {
		restart(raw.at)
		var (
			p      = t.normalizer(raw)
			spans  []jinja.Span
			mapped bool
		)
		inNormalized := func(token *addedToken, from, to int) bool {
			if !guarded(token) {
				return true
			} else if !mapped {
				spans, mapped = c.normalizeSpans(raw, len(p.text)), true
			}
			// Llama 2's normaliser puts a space before each token, and that may be a message's.
			return c.allows(token, spans, to-len(cmp.Or(strings.TrimLeft(p.text[from:to], " ▁"), p.text[from:to])), to)
		}
		// The normaliser may spell a token that is only looked for before it. The model
		// could still make that token of the word, unless it is noted as blocked.
		if p.text != raw.text {
			t.raw.cut(p, t.plainText, inNormalized, func(int32, piece) {}, func(piece) {})
		}
		t.normalized.cut(p, t.plainText, inNormalized, token, between)
	})
}

// normalizeSpans returns where the spans of a piece lie once it is normalised to some length.
func (c *chat) normalizeSpans(p piece, length int) []jinja.Span {
	// Each stretch of text is measured after the one before it, which it may combine with.
	normalize := c.tokenizer.normalize
	var previous, done, total int
	advance := func(to int) int {
		if to = min(to-p.at, len(p.text)); to > done {
			total += len(normalize(p.text[previous:to])) - len(normalize(p.text[previous:done]))
			previous, done = done, to
		}
		return total
	}
	spans := slices.Clone(overlapping(c.text.Spans(), p.at, p.at+len(p.text)))
	for i, span := range spans {
		spans[i].Start, spans[i].End = advance(span.Start), advance(span.End)
	}
	if advance(p.at+len(p.text)) != length {
		c.err = errors.New("the normaliser merges the messages with the template's text, so their special tokens cannot be told apart")
	}
	return spans
}

// A boundary is a place in a chat's text, and the number of ids before it.
type boundary struct{ at, ids int }

// encode returns the ids from start to end of the text, and the places at which
// encoding could start afresh.
func (c *chat) encode(start, end int) (ids []int32, restarts []boundary) {
	var s scratch
	word := func(p piece) {
		before := len(ids)
		if ids = c.tokenizer.model.encode(ids, p.text, &s); c.blocked != nil {
			ids = append(ids[:before], c.respell(ids[before:], p.text, &s)...)
		}
	}
	c.cutAdded(start, end,
		func(id int32, _ piece) { ids = append(ids, id) },
		func(p piece) { c.tokenizer.split(p, word) },
		func(at int) { restarts = append(restarts, boundary{at, len(ids)}) })
	return ids, restarts
}

// respell returns a word's ids, with characters in place of any blocked token that
// the model has put together again by its own merges.
func (c *chat) respell(ids []int32, word string, s *scratch) (safe []int32) {
	for _, id := range ids {
		if spelling := c.tokenizer.tokens[id]; c.blocked[id] && strings.Contains(word, spelling) {
			for _, character := range spelling {
				safe = c.tokenizer.model.encode(safe, string(character), s)
			}
		} else {
			safe = append(safe, id)
		}
	}
	return safe
}

// checkSpellings fails if the text would give other ids without its origins.
func (c *chat) checkSpellings() error {
	c.cutAdded(0, len(c.text.String()), func(int32, piece) {}, func(piece) {}, func(int) {})
	if c.blocked != nil {
		return fmt.Errorf("%s, which in a text could forge a turn: use EncodeChat, which keeps it as text, "+
			"or set the message's Trusted or the option TrustVariables", c.first)
	}
	return c.err
}
