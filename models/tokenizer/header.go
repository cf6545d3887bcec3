package tokenizer

import (
	"strings"
	"unicode"
)

// maxSeam is the most bytes that are searched for a header, which takes quadratic time.
const maxSeam = 1024

// A seam is what a template prints between a reply and the next user's words. Some
// templates print a header after every reply, even the last, and the model must not
// learn it. The zero seam knows of no header.
type seam struct {
	end    string // ends the reply's turn
	header string // opens the user's
}

// findSeam lays out a question, a reply and another question. The user's header is
// what comes before both questions.
func (c *chat) findSeam() seam {
	probe := c.tokenizer.newChat([]Message{{Role: "user", Content: "a"}, {Role: "assistant", Content: "b"}, {Role: "user", Content: "c"}}, c.now)
	text, err := c.render(probe.turns, false)
	all := places(text)
	question, answer := all[0], all[1]
	if err != nil || question == nil || answer == nil {
		return seam{}
	}
	s := text.String()
	lead, gap := s[:question.start], s[answer.end:answer.after]
	if len(gap) > maxSeam {
		return seam{}
	}
	rest := strings.TrimLeftFunc(gap, unicode.IsSpace)
	// A marker that ends the user's turn too is no header, though it may precede the
	// first question, as the end of a default system message.
	if after := c.skipWord(rest); strings.HasPrefix(s[question.end:], strings.TrimSuffix(gap, after)) {
		rest = after
	}
	for !strings.HasSuffix(lead, rest) {
		rest = c.skipWord(rest)
	}
	return seam{strings.TrimSuffix(gap, rest), rest}
}

// skipWord drops the first added token or word of s, and the white space after it.
func (c *chat) skipWord(s string) string {
	n := strings.IndexFunc(s, unicode.IsSpace)
	if n < 0 {
		n = len(s)
	}
	if token, start, end := c.template.spellings.find(s[:n], 0, nil); token != nil {
		if n = start; start == 0 {
			n = end
		}
	}
	return strings.TrimLeftFunc(s[n:], unicode.IsSpace)
}

// trimHeader returns what follows a reply, without the user's header or the
// assistant's. The assistant's is at the end of opening, the end of a prompt.
func (s seam) trimHeader(closing, opening string) string {
	rest, ok := strings.CutPrefix(closing, s.end)
	if rest = strings.TrimSpace(rest); !ok || rest == "" || s.header == "" {
		return closing
	}
	assistants := strings.HasSuffix(strings.TrimSpace(opening), rest) && !strings.HasPrefix(s.header, rest)
	if assistants || rest == strings.TrimSpace(s.header) {
		return s.end
	}
	return closing
}
