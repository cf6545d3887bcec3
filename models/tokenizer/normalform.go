package tokenizer

import (
	"cmp"
	"slices"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// normalForm returns the normalizer to a Unicode normal form. It takes only
// single characters and pairs to package norm, which would otherwise insert
// U+034F after 30 marks in a row, and change characters that the tokenizers
// library is too old to know.
func normalForm(form norm.Form) normalizer {
	decomposition := norm.NFD
	if form == norm.NFKC || form == norm.NFKD {
		decomposition = norm.NFKD
	}
	return func(p piece) piece {
		if form.QuickSpanString(p.text) == len(p.text) {
			return p
		}
		chars := decompose(p.text, decomposition)
		if form != decomposition {
			chars = compose(chars)
		}
		return p.rewritten(chars)
	}
}

// decompose returns the characters of s, decomposed and in canonical order.
func decompose(s string, form norm.Form) []character {
	chars := make([]character, 0, len(s))
	for i, r := range s {
		if r < utf8.RuneSelf || !unicode.Is(unicode9, r) {
			chars = append(chars, character{r: r, replaces: 1})
			continue
		}
		parts := form.String(s[i : i+utf8.RuneLen(r)])
		replaces := int32(1)
		for j, r := range parts {
			p := norm.NFC.PropertiesString(parts[j:])
			chars = append(chars, character{r, replaces, p.CCC(), !p.BoundaryBefore()})
			replaces = 0
		}
	}
	for start, end := 0, 0; end <= len(chars); end++ {
		if end == len(chars) || chars[end].class == 0 {
			slices.SortStableFunc(chars[start:end], func(a, b character) int { return cmp.Compare(a.class, b.class) })
			start = end + 1
		}
	}
	return chars
}

// compose joins, in place, each character to the last starter, unless one of the
// same or a higher class stands between them.
func compose(chars []character) []character {
	out, starter := chars[:0], -1
	for _, c := range chars {
		last := len(out) - 1
		if c.attaches && starter >= 0 && (last == starter || out[last].class < c.class) {
			if r, ok := composePair(out[starter].r, c.r); ok {
				out[starter].r = r
				out[starter].replaces += c.replaces
				continue
			}
		}
		if c.class == 0 {
			starter = len(out)
		}
		out = append(out, c)
	}
	return out
}

func composePair(a, b rune) (rune, bool) {
	composed := norm.NFC.String(string([]rune{a, b}))
	r, size := utf8.DecodeRuneInString(composed)
	return r, size == len(composed) && unicode.Is(unicode9, a)
}
