package tokenizer

import (
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// A normalizer rewrites text before it is split.
type normalizer = func(piece) piece

var plainNormalizers = map[string]normalizer{
	"":             chain(nil),
	"NFC":          normalForm(norm.NFC),
	"NFD":          normalForm(norm.NFD),
	"NFKC":         normalForm(norm.NFKC),
	"NFKD":         normalForm(norm.NFKD),
	"Lowercase":    eachCharacter(lowercase),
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
		return func(p piece) piece { return p.prepend(prefix) }, c.read(fields{"prepend": &prefix})
	case "Strip":
		return newStrip(c)
	case "Precompiled":
		return newPrecompiled(c)
	}
	return nil, unsupported(c.kind)
}

func chain(steps []normalizer) normalizer {
	return func(p piece) piece {
		for _, step := range steps {
			if p.text != "" {
				p = step(p)
			}
		}
		return p
	}
}

func newStrip(c component) (normalizer, error) {
	var left, right bool
	return func(p piece) piece {
		start, end := 0, len(p.text)
		if right {
			end = len(strings.TrimRightFunc(p.text, unicode.IsSpace))
		}
		if left {
			start = end - len(strings.TrimLeftFunc(p.text[:end], unicode.IsSpace))
		}
		return p.slice(start, end)
	}, c.read(fields{"strip_left": &left, "strip_right": &right})
}

func newBertNormalizer(c component) (normalizer, error) {
	var (
		clean, chinese, lower = true, true, true
		strip                 *bool // follows lower unless it is set
	)
	err := c.read(fields{"clean_text": &clean, "handle_chinese_chars": &chinese, "strip_accents": &strip, "lowercase": &lower})
	var steps []normalizer
	if clean {
		steps = append(steps, eachCharacter(cleanText))
	}
	if chinese {
		steps = append(steps, eachCharacter(spaceIdeographs))
	}
	if strip == nil && lower || strip != nil && *strip {
		steps = append(steps, normalForm(norm.NFD), without(isAccent))
	}
	if lower {
		steps = append(steps, eachCharacter(lowercase))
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
	if !strings.ContainsFunc(s, isIdeograph) {
		return s
	}
	var out strings.Builder
	out.Grow(len(s))
	for _, r := range s {
		if isIdeograph(r) {
			out.WriteString(" " + string(r) + " ")
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}
