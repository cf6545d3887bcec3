package serve

import (
	"encoding/json"
	"strings"

	"github.com/reprise/reprise/models/tokenizer"
)

// takeMessages takes a chat. No message is trusted, so a special token that one spells stays text.
func takeMessages(o *object, model *languageModel) []tokenizer.Message {
	var values []json.RawMessage
	if o.need("messages", &values) && len(values) == 0 {
		o.invalid("messages", "must have at least one message")
	}
	var messages []tokenizer.Message
	size := 0
	for i, value := range values {
		m := readMessage(o.nested(element("messages", i), value))
		size += model.tokenBytes + len(m.Content)
		for _, call := range m.ToolCalls.All() {
			size += model.tokenBytes + len(call.Arguments)
		}
		if !model.mayFit(size) {
			tooLong(o, "messages", model.generator.Capacity())
		}
		if o.failed() {
			return nil
		}
		messages = append(messages, m)
	}
	return messages
}

func readMessage(o *object) (m tokenizer.Message) {
	o.need("role", &m.Role)
	o.take("name", &m.Name)
	content := o.raw("content")
	switch m.Role {
	case "system", "user":
	case "developer":
		m.Role = "system" // which is what templates know it as
	case "tool":
		o.need("tool_call_id", &m.ToolCallID)
	case "assistant":
		decodeFunctions(o, "tool_calls", o.raw("tool_calls"), &m.ToolCalls, callMembers)
		if refusal := o.raw("refusal"); content == nil {
			content = refusal
		}
		o.ignore("annotations", "parsed") // clients send a reply back with what they have added to it
	default:
		o.invalid("role", "is %.40q, and must be system, developer, user, assistant or tool", m.Role)
	}
	switch {
	case content == nil && m.ToolCalls == tokenizer.ToolCalls{}:
		o.blame("content", "missing_required_parameter", "is required")
	case content == nil:
	case content[0] == '[':
		m.Content = joinParts(o, content)
	default:
		o.decode("content", content, &m.Content)
	}
	o.end()
	return m
}

// joinParts returns the texts of a message's parts, with a newline between each two.
func joinParts(o *object, content json.RawMessage) string {
	var values []json.RawMessage
	o.decode("content", content, &values)
	var texts []string
	for i, value := range values {
		part := o.nested(element("content", i), value)
		var kind, text string
		if part.need("type", &kind) && kind != "text" && kind != "refusal" {
			part.unsupported("type", "is %.40q, and only text is supported", kind)
		}
		part.need(kind, &text)
		part.ignore("prompt_cache_breakpoint", "cache_control")
		if !part.end() {
			break
		}
		texts = append(texts, text)
	}
	return strings.Join(texts, "\n")
}
