package finetune

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/tokenizer"
)

// Example is something to learn: a text or a chat.
type Example struct {
	// Text is learnt whole, with an end-of-text token after it. It is cut into as
	// many rows as its length needs.
	Text string

	// Messages go through the model's chat template, and only the assistant's are
	// learnt. A chat is one row, and loses its end if it is too long for that.
	Messages []tokenizer.Message

	// Origin, such as "data.jsonl:12", is what an error calls the example.
	Origin string
}

// row is one sequence of a batch. Every token but the last is an input, and
// every token but the first is a target.
type row struct {
	ids    []int32
	learnt []bool // which of ids count in the loss; nil for all
}

func (r row) counts(i int) bool { return r.learnt == nil || r.learnt[i] }

// encoder turns examples into rows.
type encoder struct {
	tokens *tokenizer.Tokenizer
	stops  []int32 // the first is what ends a text
	length int     // the most inputs in a row

	rows []row
	cut  []string // the origins of the chats that were too long
}

func encode(ctx context.Context, lm *models.LM, examples []Example, length int) (*encoder, error) {
	e := &encoder{tokens: lm.Tokenizer, stops: lm.StopTokens(), length: length}
	if end, ok := e.tokens.Special(tokenizer.EOS); ok {
		e.stops = append([]int32{end}, e.stops...)
	}
	for i, example := range examples {
		if example.Origin == "" {
			example.Origin = fmt.Sprint("example ", i)
		}
		var err error
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case len(example.Messages) == 0:
			err = e.addText(ctx, example.Text)
		case example.Text != "":
			err = errors.New("it has both a text and messages; keep one")
		default:
			err = e.addChat(example)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", example.Origin, err)
		}
	}
	switch {
	case len(e.rows) > 0:
		return e, nil
	case len(e.cut) > 0:
		return nil, fmt.Errorf("no reply of the assistant starts within the length of %d tokens, as in %s; raise the length, or shorten the chats",
			length, e.cut[0])
	}
	return nil, errors.New("the data has no text to learn from")
}

// portion is about how much text is encoded at once, so that a large file needs
// little memory beyond its ids, and Ctrl-C is soon noticed.
const portion = 1 << 20

// firstPortion ends before a space, where a word begins, or else before a character.
func firstPortion(text string) string {
	if len(text) <= portion {
		return text
	}
	if i := strings.LastIndexAny(text[:portion], " \n"); i > portion/2 {
		return text[:i]
	}
	for i := range text {
		if i >= portion {
			return text[:i]
		}
	}
	return text
}

func (e *encoder) addText(ctx context.Context, text string) error {
	if strings.TrimSpace(text) == "" {
		return nil
	}
	var ids []int32
	for text != "" && ctx.Err() == nil {
		part := firstPortion(text)
		more, _ := e.tokens.EncodeWith(part, tokenizer.EncodeOptions{OmitSpecial: ids != nil})
		ids, text = append(ids, more...), text[len(part):]
	}
	if len(e.stops) > 0 && len(ids) > 0 && ids[len(ids)-1] != e.stops[0] {
		ids = append(ids, e.stops[0])
	}
	// Neighbours share a token, as the last target of one and the first input of the next.
	for start := 0; start < len(ids)-1; start += e.length {
		e.rows = append(e.rows, row{ids: ids[start:min(start+e.length+1, len(ids))]})
	}
	return ctx.Err()
}

func (e *encoder) addChat(example Example) error {
	messages := example.Messages
	if !slices.ContainsFunc(messages[1:], isReply) {
		return errors.New(`the chat has no reply with the role "assistant", and those are what is learnt`)
	}
	whole, ids, err := e.render(messages, false)
	if err != nil {
		return err
	}
	if len(ids) > e.length+1 {
		ids, e.cut = slices.Clone(ids[:e.length+1]), append(e.cut, example.Origin)
	}

	// A reply starts where the chat parts from the prompt that would ask for it.
	r := row{ids, make([]bool, len(ids))}
	for i := 1; i < len(messages); i++ {
		if !isReply(messages[i]) {
			continue
		}
		_, prompt, err := e.render(messages[:i], true)
		if err != nil {
			return err
		}
		if len(prompt) > e.length {
			break
		}
		text, through, err := e.render(messages[:i+1], false)
		if err != nil {
			return err
		}
		start, end := max(shared(prompt, ids), 1), shared(through, ids)
		if !strings.HasPrefix(whole, text) {
			end = e.afterStop(ids, start) // the template lays out a last turn differently
		}
		for j := start; j < end; j++ {
			r.learnt[j] = true
		}
	}
	if slices.Contains(r.learnt, true) {
		e.rows = append(e.rows, r)
	}
	return nil
}

func isReply(m tokenizer.Message) bool { return m.Role == "assistant" }

func (e *encoder) render(messages []tokenizer.Message, prompt bool) (text string, ids []int32, err error) {
	text, err = e.tokens.RenderChat(messages, tokenizer.ChatOptions{GenerationPrompt: prompt})
	ids, _ = e.tokens.EncodeWith(text, tokenizer.EncodeOptions{OmitSpecial: true})
	return text, ids, err
}

// afterStop returns the position after the first stop token from start on, or else the end.
func (e *encoder) afterStop(ids []int32, start int) int {
	for i := start; i < len(ids); i++ {
		if slices.Contains(e.stops, ids[i]) {
			return i + 1
		}
	}
	return len(ids)
}

// shared returns the length of the start that a and b have in common.
func shared(a, b []int32) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}
