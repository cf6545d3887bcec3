package tokenizer

import (
	"errors"
	"slices"
	"sort"
	"strings"
	"unicode"

	"github.com/reprise/reprise/models/internal/prefix"
	"github.com/reprise/reprise/models/tokenizer/internal/jinja"
)

// EncodeReplies returns the ids that [Tokenizer.EncodeChat] does, and for each the
// index of the assistant's message whose reply it belongs to, or -1.
//
// A reply is what the model would itself generate: from the end of the generation
// prompt, through the content, the tool calls and the marker that ends its turn. An assistant's
// message that opens the chat answers no prompt, and is no reply. If the template has
// generation blocks, the replies are what it prints in those.
func (t *Tokenizer) EncodeReplies(messages []Message, o ChatOptions) (ids []int32, turns []int, err error) {
	if _, ok := o.Variables["messages"]; ok {
		return nil, nil, errors.New("replies cannot be found when a variable replaces the messages")
	}
	c, err := t.layOut(messages, o)
	if err != nil {
		return nil, nil, err
	}
	replies := c.generatedReplies()
	if replies == nil {
		if replies, err = c.inferReplies(); err != nil {
			return nil, nil, err
		}
	}
	index := idIndex{chat: c}
	index.ids, index.restarts = c.encode(0, len(c.text.String()))
	turns = slices.Repeat([]int{-1}, len(index.ids))
	for _, r := range replies {
		for i, end := index.before(r.start), index.before(r.end); i < end; i++ {
			turns[i] = r.message
		}
	}
	return index.ids, turns, c.err
}

// A reply is a range of a chat's text.
type reply struct{ message, start, end int }

func (c *chat) isAssistant(i int) bool { return i >= 0 && c.messages[i].Role == "assistant" }

// generatedReplies returns what the template's generation blocks print for the assistant.
func (c *chat) generatedReplies() (replies []reply) {
	for _, span := range c.text.Spans() {
		if !span.Generated {
			continue
		}
		// A block belongs to the message whose content it has, or else whose turn it is in.
		owner, last := span.Turn-1, len(replies)-1
		if span.Source > 0 {
			owner = messageOf(span.Source)
		}
		if last >= 0 && replies[last].end == span.Start && (owner < 0 || replies[last].message < 0 || replies[last].message == owner) {
			replies[last].message, replies[last].end = max(owner, replies[last].message), span.End
		} else {
			replies = append(replies, reply{owner, span.Start, span.End})
		}
	}
	return slices.DeleteFunc(replies, func(r reply) bool { return !c.isAssistant(r.message) })
}

// A place is where a message's content and calls lie in a text, with the template's words around it.
type place struct {
	before, after int  // where the content before it ends, and where the next starts
	start, end    int  // of the content
	turnEnd       int  // of what a loop over the messages printed for this one
	printed       bool // if not, start and end are not known
}

// places returns where each message first appears, by its index.
func places(text jinja.Text) map[int]*place {
	var (
		all        = map[int]*place{}
		open       *place // of the last content, unless that had appeared before
		last, done = -1, 0
	)
	for _, span := range text.Spans() {
		if i := messageOf(span.Source); i >= 0 {
			if i != last && open != nil {
				open.after, open = span.Start, nil
			}
			if all[i] == nil || !all[i].printed {
				open = &place{before: done, after: len(text.String()), start: span.Start, printed: true}
				all[i] = open
			}
			if last, done = i, span.End; open != nil {
				open.end, open.turnEnd = done, done
			}
		} else if i := span.Turn - 1; i >= 0 && all[i] == nil {
			all[i] = &place{before: done, after: span.End, turnEnd: span.End}
		} else if p := all[i]; p != nil && p.turnEnd == span.Start {
			p.turnEnd, p.after = span.End, max(p.after, span.End)
		}
	}
	return all
}

// inferReplies finds the replies of a template that does not mark them. The origins
// of the text give each one's content. What it has before and after that is found by
// laying out the prompt that asks for it, and the chat that ends with it.
func (c *chat) inferReplies() (replies []reply, err error) {
	text, all, seam := c.text.String(), places(c.text), c.findSeam()
	for i := 1; i < len(c.messages); i++ {
		p := all[i]
		if p == nil || !c.isAssistant(i) {
			continue
		}
		prompt, ending, err := c.probe(i)
		if err != nil {
			return nil, err
		}
		opening := afterContent(prompt)
		start, ok := p.open(text, opening)
		if !ok {
			continue
		}
		asLast, sameLayout := "", false
		if last := places(ending)[i]; last != nil {
			if _, ok := last.open(ending.String(), opening); ok {
				asLast = ending.String()[last.end:last.after]
				sameLayout = strings.HasPrefix(text[p.before:], ending.String()[last.before:last.after])
			}
		}
		gap, turn := text[p.end:p.after], p.turnEnd-p.end
		if !c.hasEOS(asLast) {
			asLast, turn = seam.trimHeader(asLast, opening), len(seam.trimHeader(gap[:turn], opening))
		}
		replies = append(replies, reply{i, start, p.end + c.closing(gap, asLast, turn, sameLayout)})
	}
	return replies, nil
}

// probe lays out the prompt for message i, and the chat that ends with it. To keep
// time linear it leaves out all but the first and the last turns, in pairs so that
// roles still alternate, unless the template refuses that.
func (c *chat) probe(i int) (prompt, ending jinja.Text, err error) {
	const kept = 2
	dropped := max(0, i-2*kept) &^ 1
	for _, turns := range [][]jinja.Value{slices.Concat(c.turns[:kept], c.turns[kept+dropped:i+1]), c.turns[:i+1]} {
		if prompt, err = c.render(turns[:len(turns)-1], true); err == nil {
			if ending, err = c.render(turns, false); err == nil {
				break
			}
		}
	}
	return prompt, ending, err
}

// afterContent returns what follows the last content of any message.
func afterContent(text jinja.Text) string {
	for _, span := range slices.Backward(text.Spans()) {
		if span.Source > 0 {
			return text.String()[span.End:]
		}
	}
	return text.String()
}

// open returns where a reply starts, given the end of its prompt. If the text has
// something else there, the model would not generate that, and the content is the
// start. For a content that is not printed, open settles its place, if it can.
func (p *place) open(text, opening string) (start int, ok bool) {
	limit := p.turnEnd
	if p.printed {
		limit = p.start
	}
	if !strings.HasPrefix(text[p.before:limit], opening) {
		return p.start, p.printed
	}
	if start = p.before + len(opening); !p.printed {
		p.start, p.end = start, start
	}
	return start, true
}

// closing returns how much of gap, the text between a reply's content and the next,
// ends the reply's turn. asLast is what follows the content when the chat ends there,
// and turn is how much of gap the template printed in its loop's round for the reply.
func (c *chat) closing(gap, asLast string, turn int, sameLayout bool) int {
	skipSpace := func(s string, n int) int { return len(s) - len(strings.TrimLeftFunc(s[n:], unicode.IsSpace)) }

	closing := gap[:turn]
	switch {
	case asLast != "" && strings.HasPrefix(gap, asLast):
		// What comes after the loop may be a header, unless it ends the text.
		if turn == 0 || turn > len(asLast) || c.hasEOS(asLast[turn:]) {
			closing = asLast
		}
	case turn == 0:
		shared := gap[:prefix.Shared([]byte(gap), []byte(asLast))]
		_, end := c.template.lastToken(shared)
		closing = gap[:skipSpace(shared, end)]
	}
	if eos := c.tokenizer.roles[EOS]; c.hasEOS(closing) {
		closing = closing[:skipSpace(closing, strings.Index(closing, eos)+len(eos))]
	}
	// White space after the last token counts only if a chat that ends here is laid
	// out alike. The masks of saved fine-tunes have it so.
	trimmed := strings.TrimRightFunc(closing, unicode.IsSpace)
	if _, end := c.template.lastToken(trimmed); !sameLayout && end > 0 && end == len(trimmed) {
		return end
	}
	return len(closing)
}

func (c *chat) hasEOS(s string) bool {
	eos := c.tokenizer.roles[EOS]
	return eos != "" && strings.Contains(s, eos)
}

// An idIndex finds the ids at places in a chat's text.
type idIndex struct {
	chat     *chat
	ids      []int32
	restarts []boundary
	recent   boundary // the last place that was found to lie between two ids
}

// before returns how many ids lie wholly before a place. They are those that the
// text up to there shares with the whole, and only its last part need be encoded.
func (x *idIndex) before(at int) int {
	var restart boundary
	if i := sort.Search(len(x.restarts), func(i int) bool { return x.restarts[i].at > at }); i > 0 {
		restart = x.restarts[i-1]
	}
	// A template without special tokens has no restarts, but most tokenizers can go
	// on from any boundary. One that cannot differs at once.
	from := restart
	if restart.at < x.recent.at && x.recent.at <= at {
		from = x.recent
	}
	for ; ; from = restart {
		part, _ := x.chat.encode(from.at, at)
		n := prefix.Shared(part, x.ids[from.ids:])
		if n == len(part) {
			x.recent = boundary{at, from.ids + n}
		}
		if from == restart || n == len(part) || n > 0 && n == len(part)-1 {
			return from.ids + n
		}
	}
}
