package tokenizer

import (
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// A normalizer rewrites text before it is split.
type normalizer = func(string) string

var plainNormalizers = map[string]normalizer{
	"":             chain(nil),
	"NFC":          normalForm(norm.NFC),
	"NFD":          normalForm(norm.NFD),
	"NFKC":         normalForm(norm.NFKC),
	"NFKD":         normalForm(norm.NFKD),
	"Lowercase":    lowercase,
	"StripAccents": without(isMark),
}

func newNormalizer(c component) (normalizer, error) {
	if plain, ok := plainNormalizers[c.kind]; ok {
		return plain, c.read(nil)
	}
	switch c.kind {
	case "Sequence":
		steps, err := sequence(c, "normalizers", newNormalizer)
		return chain(steps), err
	case "BertNormalizer":
		return newBertNormalizer(c)
	case "Replace":
		return newReplace(c)
	case "Prepend":
		var prefix string
		return func(s string) string {
			if s == "" {
				return s
			}
			return prefix + s
		}, c.read(fields{"prepend": &prefix})
	}
	return nil, unsupported(c.kind)
}

func chain(steps []normalizer) normalizer {
	return func(s string) string {
		for _, step := range steps {
			s = step(s)
		}
		return s
	}
}

func newBertNormalizer(c component) (normalizer, error) {
	var (
		clean, chinese, lower = true, true, true
		strip                 *bool // follows lower unless it is set
	)
	err := c.read(fields{"clean_text": &clean, "handle_chinese_chars": &chinese, "strip_accents": &strip, "lowercase": &lower})
	var steps []normalizer
	if clean {
		steps = append(steps, cleanText)
	}
	if chinese {
		steps = append(steps, spaceIdeographs)
	}
	if strip == nil && lower || strip != nil && *strip {
		steps = append(steps, normalForm(norm.NFD), without(isAccent))
	}
	if lower {
		steps = append(steps, lowercase)
	}
	return chain(steps), err
}

func cleanText(s string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == unicode.ReplacementChar || isControl(r):
			return -1
		case unicode.IsSpace(r):
			return ' '
		}
		return r
	}, s)
}

func spaceIdeographs(s string) string {
	var out strings.Builder
	out.Grow(len(s))
	for _, r := range s {
		if unicode.Is(ideographs, r) {
			out.WriteString(" " + string(r) + " ")
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}
