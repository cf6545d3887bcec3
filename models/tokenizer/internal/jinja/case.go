package jinja

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"
)

func isLower(c rune) bool { return unicode.In(c, unicode.Ll, unicode.Other_Lowercase) }
func isUpper(c rune) bool { return unicode.In(c, unicode.Lu, unicode.Other_Uppercase) }
func isCased(c rune) bool { return isLower(c) || isUpper(c) || unicode.IsTitle(c) }

// recase maps t by Unicode's full rules, in which ß becomes SS.
func (r *renderer) recase(t Text, caser cases.Caser) Text {
	r.read(t.s)
	// Whether Σ becomes σ or ς depends on its neighbours, so the text is mapped as a
	// whole. The two have one length, so each part's length can be found by itself.
	whole, b := caser.String(t.s), r.builder()
	for s, origin := range t.parts {
		n := len(whole)
		if len(s) < len(t.s) {
			n = len(caser.String(s))
		}
		b.add(whole[:n], origin)
		whole = whole[n:]
	}
	return b.text()
}

func (r *renderer) lower(t Text) Text { return r.recase(t, cases.Lower(language.Und)) }
func (r *renderer) upper(t Text) Text { return r.recase(t, cases.Upper(language.Und)) }

func (r *renderer) firstAndRest(t Text) (first, rest Text) {
	_, n := utf8.DecodeRuneInString(t.s)
	return r.cut(t, 0, n), r.cut(t, n, len(t.s))
}

func (r *renderer) capitalize(t Text) Text {
	first, _ := r.firstAndRest(t)
	lower := r.lower(t)
	return r.concat(r.recase(first, cases.Title(language.Und)), r.cut(lower, len(r.lower(first).s), len(lower.s)))
}

// title is Python's method, for which a word is a run of cased letters.
func (r *renderer) title(t Text) Text {
	if strings.Contains(t.s, "Σ") {
		panic(unsupported("title of Σ")) // its lower case depends on what is beyond its word
	}
	return r.mapWords(t, isCased, r.capitalize)
}

// titleWords is Jinja's filter, for which words are parted by spaces, hyphens and opening brackets.
func (r *renderer) titleWords(t Text) Text {
	inWord := func(c rune) bool { return !isSpace(c) && !strings.ContainsRune("-({[<", c) }
	return r.mapWords(t, inWord, func(word Text) Text {
		first, rest := r.firstAndRest(word)
		return r.concat(r.upper(first), r.lower(rest))
	})
}

func (r *renderer) mapWords(t Text, inWord func(rune) bool, f func(Text) Text) Text {
	b := r.builder()
	for at := 0; at < len(t.s); {
		end := len(t.s) - len(strings.TrimLeftFunc(t.s[at:], inWord))
		next := len(t.s) - len(strings.TrimLeftFunc(t.s[end:], func(c rune) bool { return !inWord(c) }))
		b.write(f(r.cut(t, at, end)))
		b.write(r.cut(t, end, next))
		at = next
	}
	return b.text()
}
