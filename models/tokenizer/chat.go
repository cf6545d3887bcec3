package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"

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
// it needs, so encode it with [EncodeOptions.OmitSpecial]. A template that
// recurses, loops or grows far beyond what the chat needs is stopped with an error.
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
	if text, err = renderMetered(compiled, values, len(messages)); err != nil {
		return "", fmt.Errorf("chat template: %w", err)
	}
	return text, nil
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
