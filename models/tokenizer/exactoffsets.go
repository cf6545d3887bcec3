package tokenizer

import (
	"unicode"
	"unicode/utf8"
)

// withoutDeletedStart drops the leading control characters that the normaliser would
// delete, since [appendReplacement] loses count of those. It leaves at least one character.
func (t *Tokenizer) withoutDeletedStart(p piece) piece {
	start := 0
	for i, r := range p.text {
		// A letter follows it, lest white space be stripped as the end of a text.
		if start = i; !unicode.IsControl(r) || t.normalize(string(r)+"a") != t.normalize("a") {
			break
		}
	}
	rest := p.slice(start, len(p.text))
	rest.at = p.at // it is still the first, if it was
	return rest
}

// includeMarks extends each token over the combining marks that follow it and are in no other.
func includeMarks(text string, tokens []located) {
	for i := range tokens {
		token, limit := &tokens[i], len(text)
		if i+1 < len(tokens) {
			limit = tokens[i+1].start
		}
		for token.end < limit {
			r, size := utf8.DecodeRuneInString(text[token.end:])
			if !unicode.IsMark(r) {
				break
			}
			token.end += size
		}
	}
}
