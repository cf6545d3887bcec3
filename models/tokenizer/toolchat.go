package tokenizer

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/reprise/reprise/models/tokenizer/internal/jinja"
)

// ErrNoTools is for a model whose chat template leaves tools or their calls out, or
// writes calls in a format that cannot be read back.
var ErrNoTools = errors.New("the model does not support tools")

// offerTools gives the template its variable "tools".
func (c *chat) offerTools(tools []Tool) error {
	if len(tools) == 0 {
		return nil
	}
	if c.variables["tools"] != nil {
		return errors.New(`the options have both Tools and a variable "tools"; keep one`)
	}
	named := map[string]bool{}
	for _, tool := range tools {
		if err := tool.check(); err != nil {
			return err
		}
		if named[tool.Name] {
			return fmt.Errorf("two tools have the name %.40q", tool.Name)
		}
		named[tool.Name] = true
	}
	data, err := json.Marshal(tools)
	if err == nil {
		c.variables["tools"], err = jinja.FromJSON(data, inTools)
	}
	if err != nil {
		return fmt.Errorf("the tools: %w", err)
	}
	return nil
}

// addToolKeys gives each turn the keys that transformers documents for calls and
// results. A key with no value is left out, since templates test for its presence.
func (c *chat) addToolKeys() error {
	for i, m := range c.messages {
		source := besideContent | (i + 1)
		setText := func(dict jinja.Value, key, text string) {
			if text != "" {
				jinja.Set(dict, key, jinja.NewText(repairUTF8(text), source))
			}
		}
		var calls []jinja.Value
		for _, call := range m.ToolCalls.All() {
			if m.Role != "assistant" {
				return fmt.Errorf("messages[%d] has tool calls and the role %.40q; only the assistant calls tools", i, m.Role)
			}
			arguments, err := jinja.FromJSON([]byte(cmp.Or(call.Arguments, "{}")), source)
			if err = cmp.Or(call.check(), err); err != nil {
				return fmt.Errorf("messages[%d]: %w", i, err)
			}
			function, outer := jinja.Dict(), jinja.Dict()
			setText(function, "name", call.Name)
			jinja.Set(function, "arguments", arguments)
			setText(outer, "id", call.ID)
			jinja.Set(outer, "type", jinja.NewText("function", jinja.Own))
			jinja.Set(outer, "function", function)
			calls = append(calls, outer)
		}
		if calls != nil {
			jinja.Set(c.turns[i], "tool_calls", jinja.List(calls...))
		}
		setText(c.turns[i], "tool_call_id", m.ToolCallID)
		setText(c.turns[i], "name", m.Name)
	}
	return nil
}

// checkToolsShown fails if the template has printed none of the tools, or none of the calls.
func (c *chat) checkToolsShown(offered bool) error {
	const fix = "use a model that was trained to call tools, such as Qwen3 or Llama 3.2"
	calls := func(m Message) bool { return m.ToolCalls != ToolCalls{} }
	isTool := func(s jinja.Span) bool { return s.Source == inTools }
	isCall := func(s jinja.Span) bool { return s.Source > besideContent && calls(c.messages[messageOf(s.Source)]) }
	switch {
	case offered && !slices.ContainsFunc(c.text.Spans(), isTool):
		return fmt.Errorf("%w: its chat template leaves them out; %s", ErrNoTools, fix)
	case slices.ContainsFunc(c.messages, calls) && !slices.ContainsFunc(c.text.Spans(), isCall):
		return fmt.Errorf("%w: its chat template leaves their calls out; %s", ErrNoTools, fix)
	}
	return nil
}

// A ToolFormat is how a model writes a call: as a JSON object with the tool's
// "name" and its arguments, between two tags or alone.
type ToolFormat struct {
	// Open and Close are the tags, as in Qwen's <tool_call>. Without them, as
	// for Llama 3, a call is the whole reply.
	Open, Close string
	// ArgumentsKey is "arguments" or "parameters".
	ArgumentsKey string
}

// toolFormats has each format, and what it makes of the call in [Tokenizer.ToolFormat].
var toolFormats = []struct {
	ToolFormat
	sample *regexp.Regexp
}{
	{
		ToolFormat{"<tool_call>", "</tool_call>", "arguments"},
		regexp.MustCompile(`<tool_call>\s*\{"name": ?"probe", ?"arguments": ?\{"a": ?1\}\}\s*</tool_call>`),
	},
	{
		ToolFormat{ArgumentsKey: "parameters"},
		regexp.MustCompile(`<\|end_header_id\|>\s*(<\|python_tag\|>)?\{"name": ?"probe", ?"parameters": ?\{"a": ?1\}\}`),
	},
}

// ToolFormat finds the model's format by having its template lay out a call.
// For any but Qwen's JSON and Llama 3's, the error matches [ErrNoTools].
func (t *Tokenizer) ToolFormat() (ToolFormat, error) {
	const parameters = `{"type": "object", "properties": {"a": {"type": "integer", "description": "A number"}}, "required": ["a"]}`
	call := ToolCall{ID: "call00001", Name: "probe", Arguments: `{"a": 1}`} // Mistral wants nine characters
	c, err := t.layOut(
		[]Message{{Role: "user", Content: "Go"}, {Role: "assistant", ToolCalls: NewToolCalls(call)}},
		ChatOptions{Tools: []Tool{{Name: call.Name, Description: "A tool", Parameters: json.RawMessage(parameters)}}})
	if err != nil {
		return ToolFormat{}, err
	}
	for _, f := range toolFormats {
		if !f.sample.MatchString(c.text.String()) {
			continue
		}
		for _, tag := range []string{f.Open, f.Close} {
			if token := t.added[tag]; token != nil && token.Special {
				return ToolFormat{}, fmt.Errorf("%w: its tokenizer marks %s as special, so generated text lacks it", ErrNoTools, tag)
			}
		}
		return f.ToolFormat, nil
	}
	return ToolFormat{}, fmt.Errorf("%w: it writes calls neither as JSON in <tool_call>, like Qwen3, nor as Llama 3 does", ErrNoTools)
}
