package tokenizer

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// An Encoding is a model's input, and where in the text each of its tokens comes
// from. Its slices have one element for each token.
type Encoding struct {
	IDs       []int32
	TypeIDs   []int32 // the token_type_ids of transformers
	Spans     []Span
	Truncated bool // MaxTokens cut something off
}

// A Span is a token's place in the text.
type Span struct {
	// Start and End are byte offsets into the text as it was given. They hold whole
	// characters, so tokens that share a character overlap.
	Start, End int
	// Word counts the words before the token's, as the pre-tokenizer splits them.
	Word int
	// Second says that the text is the second of a pair.
	Second bool
	// Special says that the token is in no text: the model puts it around every one,
	// as it does [CLS]. Start and End are then 0, and Word is −1.
	Special bool
}

// Tokenize returns the ids of [Tokenizer.EncodeWith], with their type ids and offsets.
func (t *Tokenizer) Tokenize(text string, o EncodeOptions) Encoding {
	tokens := t.locate(text, o)
	kept := keep(tokens, t.template.single.room(o), t.truncateLeft)
	e := t.assemble(t.template.single, o, [2]string{text}, kept)
	e.Truncated = len(kept) < len(tokens)
	return e
}

// TokenizePair encodes two texts as one input, such as a query and a passage.
// MaxTokens cuts the longer first, and both once they are equally long.
// It fails only if the model's files have no valid template for a pair.
func (t *Tokenizer) TokenizePair(first, second string, o EncodeOptions) (Encoding, error) {
	if !t.template.pair.holds(2) {
		return Encoding{}, errNoPairTemplate
	}
	a, b := t.locate(first, o), t.locate(second, o)
	roomA, roomB := share(t.template.pair.room(o), len(a), len(b))
	e := t.assemble(t.template.pair, o, [2]string{first, second}, keep(a, roomA, t.truncateLeft), keep(b, roomB, t.truncateLeft))
	e.Truncated = roomA < len(a) || roomB < len(b)
	return e, nil
}

// EncodePair is [Tokenizer.TokenizePair] without the Spans, which take many times a long text's size to find.
func (t *Tokenizer) EncodePair(first, second string, o EncodeOptions) (Encoding, error) {
	if !t.template.pair.holds(2) {
		return Encoding{}, errNoPairTemplate
	}
	a, b := t.bareIDs(first, o), t.bareIDs(second, o)
	roomA, roomB := share(t.template.pair.room(o), len(a), len(b))
	kept := [2][]int32{keep(a, roomA, t.truncateLeft), keep(b, roomB, t.truncateLeft)}
	e := Encoding{Truncated: roomA < len(a) || roomB < len(b)}
	for _, slot := range t.template.pair {
		if slot.text != noText {
			e.IDs = append(e.IDs, kept[slot.text]...)
		} else if !o.OmitSpecial {
			e.IDs = append(e.IDs, slot.id)
		}
		e.TypeIDs = appendCopies(e.TypeIDs, slot.typeID, len(e.IDs)-len(e.TypeIDs))
	}
	return e, nil
}

var errNoPairTemplate = unsupported("a post_processor whose template for a pair does not hold each text exactly once")

// share divides room between two texts of these lengths. An odd token goes to the longer, or else the second.
func share(room, a, b int) (roomA, roomB int) {
	if a > b {
		roomB, roomA = share(room, b, a)
		return roomA, roomB
	}
	roomA = min(a, room/2)
	return roomA, room - roomA
}

// TokenizeWindows cuts a text into inputs of at most MaxTokens ids, each with its
// special tokens, and drops nothing. Each window begins with the last overlap tokens
// of the text in the one before. Offsets and words count from the start of the whole text.
// There is always at least one window.
func (t *Tokenizer) TokenizeWindows(text string, overlap int, o EncodeOptions) ([]Encoding, error) {
	room := t.template.single.room(o)
	if overlap < 0 || overlap >= room {
		return nil, fmt.Errorf("windows cannot overlap by %d tokens: give from 0 to less than the %d that MaxTokens leaves for the text", overlap, room)
	}
	var windows []Encoding
	for tokens := t.locate(text, o); ; tokens = tokens[room-overlap:] {
		windows = append(windows, t.assemble(t.template.single, o, [2]string{text}, keep(tokens, room, false)))
		if len(tokens) <= room {
			return windows, nil
		}
	}
}

// keep returns at most n tokens, from the start, or else from the end.
func keep[T any](tokens []T, n int, end bool) []T {
	if n = min(n, len(tokens)); end {
		return tokens[len(tokens)-n:]
	}
	return tokens[:n]
}

// A located token is one of a text, before the post-processor.
type located struct {
	origin
	word     int
	id       int32
	spelling string // in the vocabulary, or for an added token, with the white space that it swallows
}

func (t *Tokenizer) locate(text string, o EncodeOptions) (tokens []located) {
	var (
		ids   []int32
		words int
		s     = t.newScratch(o)
	)
	s.measure = true
	added := func(id int32, p piece) {
		tokens = append(tokens, located{p.originOf(0, len(p.text)), words, id, p.text})
		words++
	}
	t.eachWord(traced(text), o, added, func(p piece) {
		s.parts = s.parts[:0]
		ids = t.model.encode(ids[:0], p.text, s)
		for i, id := range ids {
			tokens = append(tokens, located{p.originOf(s.parts[i].start, s.parts[i].end), words, id, t.tokens[id]})
		}
		words++
	})
	if o.ExactOffsets {
		includeMarks(text, tokens)
	}
	return tokens
}

// assemble lays out the tokens of one or two texts.
func (t *Tokenizer) assemble(l layout, o EncodeOptions, texts [2]string, tokens ...[]located) Encoding {
	n := len(l)
	for _, each := range tokens {
		n += len(each)
	}
	e := Encoding{IDs: make([]int32, 0, n), TypeIDs: make([]int32, 0, n), Spans: make([]Span, 0, n)}
	put := func(id, typeID int32, span Span) {
		e.IDs, e.TypeIDs, e.Spans = append(e.IDs, id), append(e.TypeIDs, typeID), append(e.Spans, span)
	}
	for _, slot := range l {
		if slot.text == noText {
			if !o.OmitSpecial {
				put(slot.id, slot.typeID, Span{Word: -1, Special: true})
			}
			continue
		}
		for i, token := range tokens[slot.text] {
			if t.template.trim {
				token.trim(texts[slot.text], t.template.keepPrefix && (i == 0 || token.start == 0))
			}
			put(token.id, slot.typeID, Span{Start: token.start, End: token.end, Word: token.word, Second: slot.text == 1})
		}
	}
	return e
}

// trim takes a character off the token's origin for each space at either end of its spelling.
// If prefixed is set, a single leading space is the pre-tokenizer's, and is not in the text.
func (l *located) trim(text string, prefixed bool) {
	isSpace := func(r rune) bool { return r == byteToRune[' '] || unicode.IsSpace(r) }
	all := utf8.RuneCountInString(l.spelling)
	leading := all - utf8.RuneCountInString(strings.TrimLeftFunc(l.spelling, isSpace))
	trailing := all - utf8.RuneCountInString(strings.TrimRightFunc(l.spelling, isSpace))
	if prefixed && leading == 1 {
		leading = 0
	}
	for range leading {
		_, size := utf8.DecodeRuneInString(text[l.start:l.end])
		l.start += size
	}
	for range trailing {
		_, size := utf8.DecodeLastRuneInString(text[l.start:l.end])
		l.end -= size
	}
}
