package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ardanlabs/jinja"
)

// A Message is one turn of a chat.
type Message struct {
	Role    string `json:"role"` // usually "system", "user" or "assistant"
	Content string `json:"content"`
	// Trusted lets a special token that is spelled in this message become that token.
	Trusted bool `json:"-"`
}

// ChatOptions vary what [Tokenizer.RenderChat] does.
type ChatOptions struct {
	// GenerationPrompt ends the text with the opening of the assistant's turn.
	// Set it to generate a reply, and leave it unset for training.
	GenerationPrompt bool
	// Variables are further values for the template, such as Qwen3's
	// "enable_thinking".
	Variables map[string]any
	// Now is the time for a template that prints the date. Zero means the present.
	Now time.Time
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
	if !o.Now.IsZero() {
		values["strftime_now"] = jinja.NewCallable("strftime_now", func(a arguments, _ keywords) (jinja.Value, error) {
			layout := strings.NewReplacer("%d", "02", "%b", "Jan", "%B", "January", "%Y", "2006", "%m", "01").Replace(a[0].AsString())
			return jinja.NewString(o.Now.Format(layout)), nil
		})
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

// EncodeChat returns the ids of a conversation. A special token that is spelled
// in a message stays text, unless the message is trusted.
func (t *Tokenizer) EncodeChat(messages []Message, o ChatOptions) ([]int32, error) {
	const mark = "\U0010FFFE" // breaks a spelling until the tokens are cut out
	messages = slices.Clone(messages)
	for i := range messages {
		m := &messages[i]
		for spelling, token := range t.added {
			if token.Special && !m.Trusted {
				m.Role = strings.ReplaceAll(m.Role, spelling, spelling[:1]+mark+spelling[1:])
				m.Content = strings.ReplaceAll(m.Content, spelling, spelling[:1]+mark+spelling[1:])
			}
		}
	}
	text, err := t.RenderChat(messages, o)
	if err != nil {
		return nil, err
	}
	var (
		ids []int32
		s   scratch
	)
	token := func(id int32) { ids = append(ids, id) }
	word := func(p piece) { ids = t.model.encode(ids, p.text, &s) }
	t.raw.cut(piece{repairUTF8(text), true}, t.plainText, token, func(p piece) {
		plain := strings.Contains(p.text, mark)
		p.text = t.normalize(strings.ReplaceAll(p.text, mark, ""))
		t.normalized.cut(p, plain || t.plainText, token, func(p piece) { t.split(p, word) })
	})
	return ids, nil
}

// EncodeReplies returns the ids that [Tokenizer.EncodeChat] does, and for each the
// index of the assistant's message whose reply it belongs to, or -1.
func (t *Tokenizer) EncodeReplies(messages []Message, o ChatOptions) (ids []int32, turns []int, err error) {
	if ids, err = t.EncodeChat(messages, o); err != nil {
		return nil, nil, err
	}
	shared := func(n int, prompt bool) (count int) {
		o.GenerationPrompt = prompt
		part, failure := t.EncodeChat(messages[:n], o)
		err = errors.Join(err, failure)
		for count < min(len(part), len(ids)) && part[count] == ids[count] {
			count++
		}
		if !prompt && count < len(part) {
			return -1
		}
		return count
	}
	turns = slices.Repeat([]int{-1}, len(ids))
	eos, _ := t.Special(EOS)
	for i, m := range messages {
		if i == 0 || m.Role != "assistant" {
			continue
		}
		start, end := max(shared(i, true), 1), shared(i+1, false)
		for j := start; j < len(ids) && (j < end || end < 0 && (j == start || ids[j-1] != eos)); j++ {
			turns[j] = i
		}
	}
	return ids, turns, err
}
