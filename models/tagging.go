package models

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/reprise/reprise/models/tokenizer"
)

// Entity is a run of words that a model gave one label.
type Entity struct {
	Label      string // such as PER, for B-PER and I-PER
	Text       string
	Start, End int     // in bytes, so Text is text[Start:End]
	Score      float32 // the mean of its words' probabilities
}

// Tag returns the entities of each text, in order. The model's task must be [TokenLabels].
//
// A word has its first token's label, and punctuation is no part of it. Words that are labelled O are in no
// entity. Neighbours of one kind are joined, unless their labels' prefixes part them: B- begins an entity,
// E- or L- ends one, and S- or U- is a whole one.
//
// No text is cut. One over the model's limit is read in windows that overlap by a quarter
// of that, and each token is labelled in the window where it is further from an edge.
func (p *Predictor) Tag(ctx context.Context, texts []string) ([][]Entity, error) {
	m := p.model
	if m.Task != TokenLabels && len(m.Labels) == 1 {
		return nil, errors.New("the model scores whole texts, not tokens; rerank or classify with it instead")
	} else if m.Task != TokenLabels {
		return nil, errors.New("the model labels whole texts, not tokens; classify with it instead")
	}
	limit, coarse := m.Encoder.MaxLength(), splitsOnlyAtSpaces(m.Encoder.Tokenizer)
	words, windows, inputs := make([][]taggedWord, len(texts)), []tagWindow(nil), []encodedText(nil)
	for i, text := range texts {
		if err := checkText(ctx, "texts", i, text); err != nil {
			return nil, err
		}
		encoded, err := m.Encoder.Tokenizer.TokenizeWindows(text, limit/4, tokenizer.EncodeOptions{MaxTokens: limit, ExactOffsets: true})
		if err != nil {
			return nil, fmt.Errorf("the model's limit of %d tokens is too low: %w", limit, err)
		}
		var its []tagWindow
		words[i], its = findWords(text, encoded, limit/4, coarse)
		windows = append(windows, its...)
		for _, e := range encoded {
			inputs = append(inputs, encodedText{e.IDs, e.TypeIDs})
		}
	}
	err := p.run(ctx, inputs, perToken, func(i int, logits []float32) {
		for j := range windows[i] {
			word := &windows[i][j]
			row := logits[word.token*len(m.Labels):][:len(m.Labels)]
			word.Prediction = m.best(row, TokenLabels.scores(row))
		}
	})
	if err != nil {
		return nil, err
	}
	entities, scheme := make([][]Entity, len(texts)), readTagScheme(m.Labels)
	for i, text := range texts {
		entities[i] = joinWords(text, words[i], scheme)
	}
	return entities, nil
}

type taggedWord struct {
	start, end int // in the text
	token      int // its first, in the window that labels it
	Prediction
}

// A tagWindow is the words that one window labels. It is a part of its text's list.
type tagWindow []taggedWord

// findWords returns a text's words, and shares them out. Two windows part in the middle of their overlap.
// If the tokenizer's own words are coarse, they are divided further.
func findWords(text string, encoded []tokenizer.Encoding, overlap int, coarse bool) (words []taggedWord, windows []tagWindow) {
	var ends []int
	current := -1
	for i, e := range encoded {
		isText := func(s tokenizer.Span) bool { return !s.Special }
		first := max(slices.IndexFunc(e.Spans, isText), 0)
		end := first
		for end < len(e.Spans) && isText(e.Spans[end]) {
			end++
		}
		if i > 0 {
			first += overlap / 2
		}
		if i < len(encoded)-1 {
			end -= overlap - overlap/2
		}
		for token := first; token < end; token++ {
			span := e.Spans[token]
			if span.Word != current || coarse && words[len(words)-1].endsBefore(text, span) {
				words, current = append(words, taggedWord{start: span.Start, token: token}), span.Word
			}
			word := &words[len(words)-1]
			word.end = max(word.start, word.end, span.End)
		}
		ends = append(ends, len(words))
	}
	start := 0
	for _, end := range ends {
		windows, start = append(windows, words[start:end]), end
	}
	return words, windows
}

// splitsOnlyAtSpaces reports whether a tokenizer takes "(Paris)," or a whole Chinese sentence for one word, as XLM-R's does.
func splitsOnlyAtSpaces(t *tokenizer.Tokenizer) bool {
	spans := t.Tokenize("a,a", tokenizer.EncodeOptions{OmitSpecial: true}).Spans
	return len(spans) > 0 && spans[0].Word == spans[len(spans)-1].Word
}

// endsBefore reports whether the next token is another word, though no space comes between them.
func (w taggedWord) endsBefore(text string, next tokenizer.Span) bool {
	if w.start == w.end || next.Start < w.end || next.Start == next.End { // a space that was put in, or a part of a character
		return false
	}
	last, _ := utf8.DecodeLastRuneInString(text[:w.end])
	first, _ := utf8.DecodeRuneInString(text[next.Start:])
	return !unicode.IsSpace(last) && !unicode.IsMark(first) && (standsAlone(last) || standsAlone(first))
}

// standsAlone reports whether a character is punctuation or a symbol, or of a script that has no spaces between words.
func standsAlone(r rune) bool {
	return unicode.In(r, unicode.Punct, unicode.Symbol, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar)
}

// joinWords groups a text's words into entities.
func joinWords(text string, words []taggedWord, scheme tagScheme) (entities []Entity) {
	joined := 0 // the words in the last entity, or 0 if that has ended
	for _, w := range words {
		// Some tokenizers count the space before a word as a part of it, or as a word.
		spelling := strings.TrimLeftFunc(text[w.start:w.end], unicode.IsSpace)
		start := w.end - len(spelling)
		end := start + len(strings.TrimRightFunc(spelling, unicode.IsSpace))
		if start == end {
			continue
		}
		tag, inside := scheme[w.Label]
		if !inside {
			joined = 0
			continue
		}
		if joined == 0 || tag.begins || entities[len(entities)-1].Label != tag.kind {
			entities, joined = append(entities, Entity{Label: tag.kind, Start: start}), 0
		}
		joined++
		e := &entities[len(entities)-1]
		e.End, e.Text, e.Score = end, text[e.Start:end], e.Score+(w.Score-e.Score)/float32(joined)
		if tag.ends {
			joined = 0
		}
	}
	return entities
}
