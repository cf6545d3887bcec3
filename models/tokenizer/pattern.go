package tokenizer

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2"
)

// A finder reports each match in a text, from left to right, by byte offsets.
type finder func(text string, found func(start, end int))

// A pattern is what a Split or a Replace looks for.
type pattern struct{ String, Regex *string }

func (p pattern) finder() (finder, error) {
	switch {
	case p.Regex != nil:
		return findRegex(*p.Regex)
	case p.String != nil && *p.String != "":
		return findString(*p.String), nil
	}
	return nil, errors.New("the pattern is empty")
}

func findString(s string) finder {
	return func(text string, found func(start, end int)) {
		for from := 0; ; {
			i := strings.Index(text[from:], s)
			if i < 0 {
				return
			}
			from += i + len(s)
			found(from-len(s), from)
		}
	}
}

// findRunes matches single characters.
func findRunes(is func(rune) bool) finder {
	return func(text string, found func(start, end int)) {
		for i, r := range text {
			if is(r) {
				found(i, i+utf8.RuneLen(r))
			}
		}
	}
}

// The file's expressions are Oniguruma's. These constructs mean something else
// to regexp2: the classes \w, \b and \h, nested and intersected sets, the flag m,
// and a repeat count that lacks its minimum or is followed by a plus.
var (
	escapes      = regexp.MustCompile(`\\[^wWbBhH]`)
	otherMeaning = regexp.MustCompile(`\\.|\[[^\]]*(\[|&&)|\(\?[a-z-]*m|\{,\d+\}|\{[\d,]+\}\+`)
)

func findRegex(expr string) (finder, error) {
	if len(expr) > maxRegexSize {
		return nil, fmt.Errorf("the regular expression %.60s is over the limit of %d KiB", expr, maxRegexSize>>10)
	}
	if construct := otherMeaning.FindString(escapes.ReplaceAllString(expr, "_")); construct != "" {
		return nil, unsupported(fmt.Sprintf("%s in the regular expression %s", construct, expr))
	}
	re, err := regexp2.Compile(expr, regexp2.Multiline, regexp2.OptionMaxBacktrackingStackSize(-1))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", unsupported("the regular expression "+expr), err)
	}
	if tries(parseRegex(expr), true) > maxTries {
		return nil, unsupported(fmt.Sprintf("the regular expression %.200s, which could backtrack for too long,", expr))
	}
	return func(text string, found func(start, end int)) {
		runes := []rune(text)
		for i, r := range runes {
			runes[i] = inUnicode16(r)
		}
		index, offset := 0, 0
		advance := func(to int) int {
			for ; index < to; index++ {
				_, size := utf8.DecodeRuneInString(text[offset:])
				offset += size
			}
			return offset
		}
		// Matching fails only on a time or stack limit, and neither is set.
		_ = re.FindRunesMatches(runes, 0, func(m regexp2.MatchView) bool {
			start, length, _ := m.GroupRange(0)
			found(advance(start), advance(start+length))
			return true
		})
	}, nil
}

// newReplace builds a Replace, which serves as a normalizer and as a decoder.
func newReplace(c component) (normalizer, error) {
	var (
		p       pattern
		content string
	)
	if err := c.read(fields{"pattern": &p, "content": &content}); err != nil {
		return nil, err
	}
	find, err := p.finder()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.kind, err)
	}
	return func(p piece) piece {
		var (
			out     strings.Builder
			origins []origin
			done    int
		)
		find(p.text, func(start, end int) {
			out.WriteString(p.text[done:start])
			out.WriteString(content)
			if p.origins != nil {
				origins = appendCopies(append(origins, (*p.origins)[done:start]...), p.originBefore(end), len(content))
			}
			done = end
		})
		out.WriteString(p.text[done:])
		if p.text = out.String(); p.origins != nil {
			p.origins = new(append(origins, (*p.origins)[done:]...))
		}
		return p
	}, nil
}
