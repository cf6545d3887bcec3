package tokenizer

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A splitter is a pre-tokenizer: it cuts a piece into words, and may respell them.
type splitter func(p piece, word func(piece))

func whole(p piece, word func(piece)) { word(p) }

func (s splitter) then(next splitter) splitter {
	return func(p piece, word func(piece)) {
		s(p, func(p piece) { next(p, word) })
	}
}

func newSplitter(c component) (splitter, error) {
	spaces := splitAt(findRunes(unicode.IsSpace), removed)
	switch c.kind {
	case "":
		return whole, nil
	case "Sequence":
		steps, err := sequence(c, "pretokenizers", newSplitter)
		all := splitter(whole)
		for _, step := range steps {
			all = all.then(step)
		}
		return all, err
	case "ByteLevel":
		return newByteLevelSplitter(c)
	case "Metaspace":
		return newMetaspaceSplitter(c)
	case "Split":
		return newSplit(c)
	case "BertPreTokenizer":
		return spaces.then(splitAt(findRunes(isPunctuation), isolated)), c.read(nil)
	case "WhitespaceSplit":
		return spaces, c.read(nil)
	case "Whitespace":
		return spaces.then(splitAt(findRunes(isWord), contiguous)), c.read(nil)
	case "Punctuation":
		b := isolated
		err := c.read(fields{"behavior": &b})
		return splitAt(findRunes(isPunctuation), b), err
	case "Digits":
		var individual bool
		err := c.read(fields{"individual_digits": &individual})
		if individual {
			return splitAt(findRunes(isNumber), isolated), err
		}
		return splitAt(findRunes(isNumber), contiguous), err
	}
	return nil, unsupported(c.kind)
}

func newSplit(c component) (splitter, error) {
	var (
		p      pattern
		b      = isolated
		invert bool
	)
	if err := c.read(fields{"pattern": &p, "behavior": &b, "invert": &invert}); err != nil {
		return nil, err
	}
	find, err := p.finder()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.kind, err)
	}
	return func(p piece, word func(piece)) { split(p, find, b, invert, word) }, nil
}

// A behavior says what becomes of the delimiters in a split.
type behavior string

const (
	removed            behavior = "Removed"
	isolated           behavior = "Isolated"
	mergedWithPrevious behavior = "MergedWithPrevious"
	mergedWithNext     behavior = "MergedWithNext"
	contiguous         behavior = "Contiguous"
)

func (b *behavior) UnmarshalText(text []byte) error {
	switch *b = behavior(text); *b {
	case removed, isolated, mergedWithPrevious, mergedWithNext, contiguous:
		return nil
	}
	return unsupported(text)
}

// joins reports whether two neighbouring spans are one word, given which of them
// are delimiters.
func (b behavior) joins(left, right bool) bool {
	switch b {
	case mergedWithPrevious:
		return !left && right
	case mergedWithNext:
		return left && !right
	case contiguous:
		return left == right
	}
	return false
}

func splitAt(find finder, b behavior) splitter {
	return func(p piece, word func(piece)) { split(p, find, b, false, word) }
}

// split cuts p into matches and the gaps between them. The matches are the
// delimiters, or the gaps are if invert is set.
func split(p piece, find finder, b behavior, invert bool, word func(piece)) {
	var (
		start, end int  // the word so far
		last       bool // whether its last span is a delimiter
	)
	flush := func() {
		if b != removed || !last {
			p.emit(start, end, word)
		}
		start = end
	}
	extend := func(to int, delimiter bool) {
		if !b.joins(last, delimiter) {
			flush()
		}
		end, last = to, delimiter
	}
	find(p.text, func(from, to int) {
		if end < from {
			extend(from, invert)
		}
		extend(to, !invert)
	})
	if end < len(p.text) {
		extend(len(p.text), invert)
	}
	flush()
}

// metaspace holds the settings of SentencePiece's way of writing spaces.
type metaspace struct {
	mark    string // stands for a space
	prepend string // which pieces are given a leading mark: always, first or never
	split   bool
}

func readMetaspace(c component) (metaspace, error) {
	m, addPrefix := metaspace{prepend: "always", split: true}, true
	err := c.read(fields{
		"replacement": &m.mark, "prepend_scheme": &m.prepend, "split": &m.split,
		"add_prefix_space": &addPrefix, "str_rep": ignored(), // the older form
	})
	switch {
	case err != nil:
		return m, err
	case utf8.RuneCountInString(m.mark) != 1:
		return m, fmt.Errorf("%s: the replacement %q is not one character", c.kind, m.mark)
	case m.prepend != "always" && m.prepend != "first" && m.prepend != "never":
		return m, c.refuse("the prepend_scheme " + m.prepend)
	case !addPrefix:
		m.prepend = "never"
	}
	return m, nil
}

func newMetaspaceSplitter(c component) (splitter, error) {
	m, err := readMetaspace(c)
	markSpaces := eachCharacter(func(s string) string { return strings.ReplaceAll(s, " ", m.mark) })
	respell := splitter(func(p piece, word func(piece)) {
		p = markSpaces(p)
		if (m.prepend == "always" || m.prepend == "first" && p.at == 0) && !strings.HasPrefix(p.text, m.mark) {
			p = p.prepend(m.mark)
		}
		word(p)
	})
	if m.split {
		return respell.then(splitAt(findString(m.mark), mergedWithNext)), err
	}
	return respell, err
}
