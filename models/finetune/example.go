package finetune

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"

	"github.com/reprise/reprise/models/tokenizer"
)

// Example is something to learn: a text or a chat.
type Example struct {
	// Text is learnt whole, with an end-of-text token after it. It is cut into as
	// many rows as its length needs. It is all its author's, with no turns to forge,
	// so a special token that is spelled in it is that token.
	Text string

	// More, unless it is nil, has the rest of a text that is too long to hold in memory.
	More io.Reader

	// Messages go through the model's chat template, and only the assistant's replies
	// are learnt. A special token that is spelled in a message stays text, unless the
	// message is trusted. A chat is one row, and loses its end if it is too long for that.
	Messages []tokenizer.Message

	// Tools are those that the chat offers. The assistant's calls of them are learnt,
	// and their results are not.
	Tools []tokenizer.Tool

	// System, unless it is empty, is a system message that comes before Messages.
	System string

	// Unlearnt has the indices in Messages of replies that are only context.
	Unlearnt []int

	// Origin, such as "data.jsonl:12", is what an error calls the example.
	Origin string
}

// chat returns all of an example's messages, and which of them are learnt.
func (e Example) chat() (messages []tokenizer.Message, learnt []bool, err error) {
	if e.Text != "" || e.More != nil {
		return nil, nil, errors.New("it has both a text and messages; keep one")
	}
	if e.System != "" {
		messages = []tokenizer.Message{{Role: "system", Content: e.System}}
	}
	first := len(messages)
	if messages = append(messages, e.Messages...); !slices.ContainsFunc(messages[1:], isReply) {
		return nil, nil, errors.New(`the chat has no reply with the role "assistant", and those are what is learnt`)
	}
	for _, m := range messages {
		learnt = append(learnt, isReply(m))
	}
	for _, i := range e.Unlearnt {
		if i < 0 || i >= len(e.Messages) {
			return nil, nil, fmt.Errorf("it has %d messages, so Unlearnt cannot have the index %d", len(e.Messages), i)
		}
		learnt[first+i] = false
	}
	return messages, learnt, nil
}

func isReply(m tokenizer.Message) bool { return m.Role == "assistant" }

// each makes a sequence of examples that are in memory.
func each(examples []Example) iter.Seq2[Example, error] {
	return func(yield func(Example, error) bool) {
		for _, example := range examples {
			if !yield(example, nil) {
				return
			}
		}
	}
}
