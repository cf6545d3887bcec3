package tokenizer

import (
	"strings"
	"time"
	"unicode"

	"github.com/reprise/reprise/models/tokenizer/internal/jinja"
)

// Many models leave tokens that structure a chat unmarked, so that decoding keeps
// them. markup says what a template makes of an added token that is not special.
type markup int

const (
	ordinary      markup = iota // a word, white space, or a tag that the template does not use
	withinTurn                  // such as Qwen3's <think> and <tool_call>
	turnDelimiter               // such as DeepSeek's <｜User｜>
)

// findMarkup looks for tags in the template's source, and in what it makes of two
// short chats. Those show where turns begin and end, and the tags that it builds from a role.
func (c *chatTemplate) findMarkup(t *Tokenizer, source string) {
	for spelling, token := range t.added {
		c.spellings.insert(spelling, token)
	}
	c.markup = map[*addedToken]markup{}
	c.markAll(source)
	messages := []Message{{Role: "system", Content: "a"}, {Role: "user", Content: "b"}, {Role: "assistant", Content: "c"}}
	probe := t.newChat(messages, time.Time{})
	probe.template, probe.variables["tools"] = c, jinja.List()
	for first := range 2 { // some templates refuse a system message
		text, _ := probe.render(probe.turns[first:], false)
		s := text.String()
		c.markAll(s)
		for _, span := range text.Spans() {
			if span.Source <= 0 || messages[span.Source-1].Role == "assistant" {
				continue
			}
			before, _ := c.lastToken(s[:span.Start])
			c.mark(before, turnDelimiter)
			if after, start, _ := c.spellings.find(strings.TrimSpace(s[span.End:]), 0, nil); start == 0 {
				c.mark(after, turnDelimiter)
			}
		}
	}
}

func (c *chatTemplate) markAll(text string) {
	for token, _, end := c.spellings.find(text, 0, nil); token != nil; token, _, end = c.spellings.find(text, end, nil) {
		c.mark(token, withinTurn)
	}
}

// mark raises a token's markup, if it looks like a tag.
func (c *chatTemplate) mark(token *addedToken, m markup) {
	if token != nil && strings.ContainsFunc(token.Content, unicode.IsLetter) && strings.ContainsFunc(token.Content, isPunctuation) {
		c.markup[token] = max(c.markup[token], m)
	}
}

// lastToken returns the last added token in text and where it ends, or nil and 0.
func (c *chatTemplate) lastToken(text string) (last *addedToken, end int) {
	for {
		token, _, next := c.spellings.find(text, end, nil)
		if token == nil {
			return last, end
		}
		last, end = token, next
	}
}
