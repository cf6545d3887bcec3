package serve

import (
	"crypto/rand"

	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/internal/stopstring"
	"github.com/reprise/reprise/models/tokenizer"
)

// A chatChoice is one reply of the assistant.
type chatChoice struct {
	generation *generation
	index      int
	parser     *tokenizer.ToolParser // nil if no tool may be called
	oneCall    bool                  // the reply ends at its first call
	stops      stopstring.Filter     // of the content, if there is a parser

	content []byte
	scored  scored
	calls   []tokenizer.ToolCall
	finish  string

	announced bool // the role has been streamed
	sentCalls int
}

type chatChoiceJSON struct {
	Index    int               `json:"index"`
	Message  *messageJSON      `json:"message,omitempty"`
	Delta    *deltaJSON        `json:"delta,omitempty"`
	LogProbs *chatLogProbsJSON `json:"logprobs"`
	Finish   *string           `json:"finish_reason"`
}

type messageJSON struct {
	Role    string               `json:"role"`
	Content *string              `json:"content"`
	Refusal *string              `json:"refusal"`
	Calls   []tokenizer.ToolCall `json:"tool_calls,omitempty"`
}

type deltaJSON struct {
	Role    string           `json:"role,omitempty"`
	Content *string          `json:"content,omitempty"`
	Calls   []map[string]any `json:"tool_calls,omitempty"`
}

func (c *chatChoice) add(token models.Token) bool {
	c.scored.add(token)
	c.finish = finishReason(token.End)
	if c.parser == nil {
		c.content = append(c.content, token.Text...)
		return c.finish != ""
	}
	content, calls := c.parser.Add(token.Text)
	if c.finish != "" {
		rest, _ := c.parser.Flush() // which completes no call
		content += rest
	}
	c.addParsed(content, calls)
	if len(c.calls) > 0 && c.oneCall {
		c.calls, c.finish = c.calls[:1], "tool_calls"
	} else if len(c.calls) > 0 && c.finish == "stop" {
		c.finish = "tool_calls"
	}
	return c.finish != ""
}

func (c *chatChoice) addParsed(content string, calls []tokenizer.ToolCall) {
	content, stopped := c.stops.Add(content, c.finish != "" || len(calls) > 0)
	if c.content = append(c.content, content...); stopped {
		c.finish = "stop"
		return
	}
	for _, call := range calls {
		call.ID = "call_" + rand.Text()
		c.calls = append(c.calls, call)
	}
}

func (c *chatChoice) logProbs() *chatLogProbsJSON {
	if !c.generation.options.LogProbs {
		return nil
	}
	return c.scored.forChat(c.generation.model.tokenizer)
}

func (c *chatChoice) whole() any {
	message := &messageJSON{Role: "assistant", Calls: c.calls}
	if len(c.content) > 0 || len(c.calls) == 0 {
		message.Content = new(string(c.content))
	}
	return chatChoiceJSON{Index: c.index, Message: message, LogProbs: c.logProbs(), Finish: &c.finish}
}

// deltas gives the role, the content, each call and the finish reason an event of their
// own, as OpenAI does. Its clients tell that one of them is complete by the start of the next.
func (c *chatChoice) deltas() (deltas []any) {
	add := func(d deltaJSON, logProbs *chatLogProbsJSON, finish string) {
		deltas = append(deltas, chatChoiceJSON{Index: c.index, Delta: &d, LogProbs: logProbs, Finish: orNull(finish)})
	}
	unsentScores := func() (p *chatLogProbsJSON) {
		if len(c.scored) > 0 {
			p, c.scored = c.logProbs(), c.scored[:0]
		}
		return p
	}
	if !c.announced {
		c.announced = true
		add(deltaJSON{Role: "assistant", Content: new("")}, nil, "")
	}
	if len(c.content) > 0 {
		add(deltaJSON{Content: new(string(c.content))}, unsentScores(), "")
		c.content = c.content[:0]
	}
	for ; c.sentCalls < len(c.calls); c.sentCalls++ {
		call := c.calls[c.sentCalls]
		function := map[string]string{"name": call.Name, "arguments": call.Arguments}
		add(deltaJSON{Calls: []map[string]any{{"index": c.sentCalls, "id": call.ID, "type": "function", "function": function}}}, unsentScores(), "")
	}
	if c.finish != "" {
		add(deltaJSON{}, unsentScores(), c.finish)
	}
	return deltas
}
