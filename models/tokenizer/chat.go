package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strings"
	"sync"

	"github.com/ardanlabs/jinja"
)

// A Message is one turn of a chat.
type Message struct {
	Role    string `json:"role"` // usually "system", "user" or "assistant"
	Content string `json:"content"`
}

// ChatOptions vary what [Tokenizer.RenderChat] does.
type ChatOptions struct {
	// GenerationPrompt ends the text with the opening of the assistant's turn.
	// Set it to generate a reply, and leave it unset for training.
	GenerationPrompt bool
	// Variables are further values for the template, such as Qwen3's
	// "enable_thinking".
	Variables map[string]any
}

// ErrNoChatTemplate is returned by [Tokenizer.RenderChat] for a model that was
// not trained to chat.
var ErrNoChatTemplate = errors.New("the model has no chat template: use its instruction-tuned version, or give it plain text")

// RenderChat lays out a conversation with the model's chat template, as
// transformers' apply_chat_template does. The text holds every special token that
// it needs, so encode it with [EncodeOptions.OmitSpecial].
func (t *Tokenizer) RenderChat(messages []Message, o ChatOptions) (text string, err error) {
	// The template comes with the model, and the library panics on some bad ones.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("chat template: %v", cause)
		}
	}()
	compiled, err := t.chat()
	if err != nil {
		return "", err
	}
	turns := make([]jinja.Value, len(messages))
	for i, m := range messages {
		turns[i] = jinja.NewDict()
		turns[i].AsDict().Set("role", jinja.NewString(m.Role))
		turns[i].AsDict().Set("content", jinja.NewString(m.Content))
	}
	values := map[string]any{"messages": turns, "add_generation_prompt": o.GenerationPrompt, "tools": nil, "documents": nil}
	for role, token := range t.roles {
		values[string(role)] = token
	}
	maps.Copy(values, o.Variables)
	if text, err = compiled.Render(values); err != nil {
		return "", fmt.Errorf("chat template: %w", err)
	}
	return text, nil
}

// A chatTemplate compiles at its first use, so that a template which the library
// cannot read stops nothing but chat.
type chatTemplate func() (*jinja.Template, error)

func newChatTemplate(source string) chatTemplate {
	return sync.OnceValues(func() (*jinja.Template, error) {
		if source == "" {
			return nil, ErrNoChatTemplate
		}
		// Jinja reads every line ending as "\n", and drops the last.
		source := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(source)
		compiled, err := jinja.Compile(separateTags(strings.TrimSuffix(source, "\n")))
		if err != nil {
			return nil, fmt.Errorf("chat template: %w", err)
		}
		return compiled, nil
	})
}

const insideTag = `(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[^"'])*?`

var tag = regexp.MustCompile(`(?s)\{#.*?#\}|\{\{` + insideTag + `\}\}|\{%` + insideTag + `%\}`)

// separateTags puts a space, which the tag then trims, before each tag that does
// not follow text. The library trims the nearest text even if another tag stands
// between, and so would take white space that belongs in the prompt.
func separateTags(source string) string {
	var out strings.Builder
	done := 0
	for _, at := range tag.FindAllStringIndex(source, -1) {
		start, end := at[0], at[1]
		if start == done {
			out.WriteString(" " + source[start:start+2] + "-" + strings.TrimPrefix(source[start+2:end], "-"))
		} else {
			out.WriteString(source[done:end])
		}
		done = end
	}
	return out.String() + source[done:]
}

// A chatSource is saved as a string, or as a list of named templates.
type chatSource string

func (s *chatSource) UnmarshalJSON(data []byte) error {
	var named []struct{ Name, Template string }
	if json.Unmarshal(data, &named) != nil {
		return json.Unmarshal(data, (*string)(s))
	}
	for _, t := range named {
		if t.Name == "default" {
			*s = chatSource(t.Template)
		}
	}
	return nil
}
