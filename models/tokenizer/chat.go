package tokenizer

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/reprise/reprise/models/tokenizer/internal/jinja"
)

// A Message is one turn of a chat.
type Message struct {
	Role    string `json:"role"` // usually "system", "user", "assistant" or "tool"
	Content string `json:"content"`
	// ToolCalls are the calls that the assistant made in this turn.
	ToolCalls ToolCalls `json:"tool_calls,omitzero"`
	// ToolCallID and Name say which call a message of the role "tool" has the
	// result of. Qwen's and Llama 3's templates print neither.
	ToolCallID string `json:"tool_call_id,omitempty"`
	Name       string `json:"name,omitempty"`
	// Trusted lets a special token that is spelled in this message become that
	// token. Set it only for text that you wrote: it can forge other turns.
	Trusted bool `json:"-"`
}

// ChatOptions vary how a chat is laid out.
type ChatOptions struct {
	// GenerationPrompt ends the text with the opening of the assistant's turn.
	// Set it to generate a reply, and leave it unset for training.
	GenerationPrompt bool
	// Tools are the functions that the model may call. If the template leaves them
	// out, or the messages' calls, the error matches [ErrNoTools].
	Tools []Tool
	// Variables are further values for the template, such as Qwen3's
	// "enable_thinking". The template sees each as [json.Marshal] writes it: the
	// keys of a struct or a [json.RawMessage] keep their order, and a map's are sorted.
	Variables map[string]any
	// TrustVariables is [Message.Trusted] for Variables and Tools.
	TrustVariables bool
	// Now is the time for a template that prints the date. Zero means the present.
	Now time.Time
}

// EncodeChat lays out a conversation with the model's chat template, and returns
// its ids, as transformers' apply_chat_template does. Unlike there, a special token
// that is spelled in a message or a variable stays text, unless that is trusted.
//
// The same holds for added tokens that are not marked special but that the template
// uses, such as Qwen3's <think> and <tool_call>. The system's and the assistant's
// messages may have those, except for the ones that open and close a user's turn.
//
// A template that recurses, loops or grows far beyond what the chat needs is stopped
// with an error. One for a feature of Jinja that is not implemented matches
// [errors.ErrUnsupported].
func (t *Tokenizer) EncodeChat(messages []Message, o ChatOptions) ([]int32, error) {
	c, err := t.layOut(messages, o)
	if err != nil {
		return nil, err
	}
	ids, _ := c.encode(0, len(c.text.String()))
	return ids, c.err
}

// RenderChat returns the text whose ids [Tokenizer.EncodeChat] returns. A text cannot
// show that a special token in it is only spelled, so it is an error if an untrusted
// message or variable spells one.
func (t *Tokenizer) RenderChat(messages []Message, o ChatOptions) (string, error) {
	c, err := t.layOut(messages, o)
	if err != nil {
		return "", err
	}
	if err := c.checkSpellings(); err != nil {
		return "", err
	}
	return c.text.String(), nil
}

// In the origins of a chat's text, the content of messages[i] has the source i+1, and its
// turn that number too. An untrusted role or variable has the source [jinja.Data].
const (
	inTools       = jinja.Data - 1
	besideContent = 1 << 30 // added to a message's source for its calls, name and id
)

// messageOf returns the index of the message that a source is part of, or a negative number.
func messageOf(source int) int { return source&^besideContent - 1 }

// A chat is a conversation on its way through a template.
type chat struct {
	tokenizer *Tokenizer
	template  *chatTemplate
	messages  []Message
	turns     []jinja.Value // the messages, as the template sees them
	variables map[string]jinja.Value
	now       time.Time

	trustTools bool

	text jinja.Text
	guard
}

func (t *Tokenizer) layOut(messages []Message, o ChatOptions) (c *chat, err error) {
	c = t.newChat(messages, o.Now)
	source := jinja.Data
	if o.TrustVariables {
		source = jinja.Own
	}
	for _, name := range slices.Sorted(maps.Keys(o.Variables)) {
		data, err := json.Marshal(o.Variables[name])
		if err == nil {
			c.variables[name], err = jinja.FromJSON(data, source)
		}
		if err != nil {
			return nil, fmt.Errorf("chat template: the variable %s: %w", name, err)
		}
	}
	c.trustTools = o.TrustVariables
	if err := cmp.Or(c.offerTools(o.Tools), c.addToolKeys()); err != nil {
		return nil, err
	}
	if c.template, err = t.chooseTemplate(c.variables["tools"] != nil); err != nil {
		return nil, err
	}
	if c.text, err = c.render(c.turns, o.GenerationPrompt); err != nil {
		return nil, err
	}
	return c, c.checkToolsShown(len(o.Tools) > 0)
}

func (t *Tokenizer) newChat(messages []Message, now time.Time) *chat {
	c := &chat{tokenizer: t, messages: messages, now: now, variables: map[string]jinja.Value{"tools": nil, "documents": nil}}
	if now.IsZero() {
		c.now = time.Now()
	}
	for name, token := range t.namedTokens {
		c.variables[name] = jinja.NewText(token, jinja.Own)
	}
	for i, m := range messages {
		role := jinja.NewText(repairUTF8(m.Role), jinja.Data)
		if m.Trusted || t.isPlainRole(m.Role) {
			role = jinja.NewText(role.String(), jinja.Own)
		}
		c.turns = append(c.turns, jinja.Message(role, jinja.NewText(repairUTF8(m.Content), i+1), i+1))
	}
	return c
}

// render lays out some of the chat's turns.
func (c *chat) render(turns []jinja.Value, prompt bool) (jinja.Text, error) {
	variables := map[string]jinja.Value{"messages": jinja.List(turns...), "add_generation_prompt": prompt}
	maps.Copy(variables, c.variables)
	text, err := c.template.Render(variables, c.now)
	if err != nil {
		return text, fmt.Errorf("chat template: %w", err)
	}
	return text.StartingWith(c.tokenizer.chatStart), nil
}
