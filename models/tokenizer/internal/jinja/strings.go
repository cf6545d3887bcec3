package jinja

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// This file has Python's ways of cutting strings. Each part keeps its origins.

// isSpace is Python's, which unlike Go's counts the four ASCII separators.
func isSpace(c rune) bool { return unicode.IsSpace(c) || 0x1c <= c && c <= 0x1f }

func isAlphanumeric(c rune) bool { return unicode.IsLetter(c) || unicode.IsNumber(c) }

func isDigit(c rune) bool {
	if unicode.Is(unicode.No, c) { // Python counts ² but not ½, by a property that Go lacks
		panic(unsupported("isdigit of %q", c))
	}
	return unicode.IsDigit(c)
}

// strip removes white space, or the characters of chars if that is not nil.
func (r *renderer) strip(t Text, chars Value, left, right bool) Text {
	set := ""
	if chars != nil {
		set = asText(chars).s
	}
	unwanted := func(c rune) bool {
		r.read(set)
		return chars == nil && isSpace(c) || strings.ContainsRune(set, c)
	}
	start, end := 0, len(t.s)
	if left {
		start = end - len(strings.TrimLeftFunc(t.s, unwanted))
	}
	if right {
		end = start + len(strings.TrimRightFunc(t.s[start:], unwanted))
	}
	return r.cut(t, start, end)
}

// split cuts t at sep, at most limit times unless that is negative.
func (r *renderer) split(t Text, sep string, limit int) (parts []Text) {
	r.read(t.s)
	start := 0
	for len(parts) != limit {
		n := strings.Index(t.s[start:], sep)
		if n < 0 {
			break
		}
		parts = append(parts, r.cut(t, start, start+n))
		start += n + len(sep)
	}
	return append(parts, r.cut(t, start, len(t.s)))
}

func (r *renderer) splitFromRight(t Text, sep string, limit int) (parts []Text) {
	r.read(t.s)
	end := len(t.s)
	for len(parts) != limit {
		at := strings.LastIndex(t.s[:end], sep)
		if at < 0 {
			break
		}
		parts = append(parts, r.cut(t, at+len(sep), end))
		end = at
	}
	parts = append(parts, r.cut(t, 0, end))
	slices.Reverse(parts)
	return parts
}

// fields cuts t at runs of white space, at most limit times unless that is negative.
func (r *renderer) fields(t Text, limit int, fromRight bool) (parts []Text) {
	r.read(t.s)
	var words [][2]int
	inWord := false
	for i, c := range t.s {
		if !inWord && !isSpace(c) {
			r.spend(1)
			words = append(words, [2]int{i, len(t.s)})
		} else if inWord && isSpace(c) {
			words[len(words)-1][1] = i
		}
		inWord = !isSpace(c)
	}
	// The part that is left uncut keeps the white space at its far end.
	if 0 <= limit && limit < len(words) {
		if fromRight {
			words = words[len(words)-1-limit:]
			words[0][0] = 0
		} else {
			words = words[:limit+1]
			words[limit][1] = len(t.s)
		}
	}
	for _, word := range words {
		parts = append(parts, r.cut(t, word[0], word[1]))
	}
	return parts
}

func endsLine(c rune) bool {
	return '\n' <= c && c <= '\r' || 0x1c <= c && c <= 0x1e || c == 0x85 || c == 0x2028 || c == 0x2029
}

func (r *renderer) splitLines(t Text, keepEnds bool) (lines []Text) {
	r.read(t.s)
	for start := 0; start < len(t.s); {
		end, next := len(t.s), len(t.s)
		if n := strings.IndexFunc(t.s[start:], endsLine); n >= 0 {
			end = start + n
			_, size := utf8.DecodeRuneInString(t.s[end:])
			if next = end + size; strings.HasPrefix(t.s[end:], "\r\n") {
				next++
			}
		}
		if keepEnds {
			end = next
		}
		lines, start = append(lines, r.cut(t, start, end)), next
	}
	return lines
}

func (r *renderer) replace(t Text, old string, with Text, limit int) Text {
	if old != "" {
		return r.join(with, r.split(t, old, limit))
	}
	// An empty string is found before each character, and at the end.
	parts := slices.Concat([]Text{{}}, texts(r.collect(t), asText), []Text{{}})
	if limit < 0 || limit >= len(parts) {
		return r.join(with, parts)
	}
	return r.concat(r.join(with, parts[:limit+1]), r.concat(parts[limit+1:]...))
}
