package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/reprise/reprise/models/finetune"
	"github.com/reprise/reprise/models/tokenizer"
)

// isMessages tells a list of messages from a list of a message's parts.
func isMessages(f field) bool {
	var list []struct{ Role, From string }
	return kindOf(f.value) == kindArray && json.Unmarshal(f.value, &list) == nil && len(list) > 0 && list[0].Role+list[0].From != ""
}

func (r *recordReader) addMessages(e *finetune.Example, list field) error {
	if kindOf(list.value) == kindString { // as in a cell of CSV
		if list.value = json.RawMessage(strings.TrimSpace(list.literal())); !json.Valid(list.value) {
			return fmt.Errorf("%q is not valid JSON; it must be a list of messages, with double quotes", list.key)
		}
	}
	if kindOf(list.value) != kindArray {
		return list.wrongKind()
	}
	for i, message := range elementsOf(list.value) {
		if err := r.addMessage(e, message); err != nil {
			return fmt.Errorf("message %d: %w", i+1, err)
		}
	}
	return nil
}

func (r *recordReader) addMessage(e *finetune.Example, message json.RawMessage) error {
	if kind := kindOf(message); kind != kindObject {
		return fmt.Errorf(`it is a JSON %s; it must be {"role": "...", "content": "..."}`, kind)
	}
	parts, others, err := r.sort(fieldsOf(message), messageKeys)
	if err != nil {
		return err
	}
	role := parts[partRole].literal()
	m := tokenizer.Message{Role: chatRoles[strings.ToLower(strings.TrimSpace(role))], Trusted: string(parts[partTrusted].value) == "true"}
	calls, err := functions[tokenizer.ToolCall](parts[partCalls], callKeys)
	switch {
	case m.Role == "":
		return fmt.Errorf("it has the role %.40q; that must be system, developer, user, assistant or tool", role)
	case err != nil:
		return err
	case calls != nil && m.Role != "assistant":
		return fmt.Errorf("it has %q and the role %q; only the assistant calls tools", parts[partCalls].key, role)
	case calls == nil && kindOf(parts[partContent].value) == kindNull:
		return errors.New(`it has no "content"`)
	}
	m.ToolCalls = tokenizer.NewToolCalls(calls...)
	others = linkResult(e, &m, others)
	if m.Content, err = content(parts[partContent]); err != nil {
		return err
	}
	learnt, err := parts[partWeight].learnt()
	if !learnt {
		e.Unlearnt = append(e.Unlearnt, len(e.Messages))
	}
	e.Messages = append(e.Messages, m)
	return cmp.Or(err, r.passOver(others))
}

// content returns a message's text, which may come as a list of parts.
func content(f field) (string, error) {
	if kindOf(f.value) != kindArray {
		return f.text()
	}
	var text strings.Builder
	for i, part := range elementsOf(f.value) {
		more, err := textOfPart(part)
		if err != nil {
			return "", fmt.Errorf(`part %d of %q %w; only {"type": "text", "text": "..."} can be learnt`, i+1, f.key, err)
		}
		text.WriteString(more)
	}
	return text.String(), nil
}

func textOfPart(part json.RawMessage) (string, error) {
	if kind := kindOf(part); kind != kindObject {
		return "", fmt.Errorf("is a JSON %s", kind)
	}
	var text field
	for _, f := range fieldsOf(part) {
		switch name := f.name(); {
		case name == "text" && text.empty():
			text = f
		case name == "type" && !slices.Contains([]string{"text", "input_text", "output_text"}, f.literal()):
			return "", fmt.Errorf("is of type %.40s", f.value)
		case name != "type" && !f.empty():
			return "", fmt.Errorf("has the key %.40q", f.key)
		}
	}
	if kindOf(text.value) != kindString {
		return "", errors.New("has no text")
	}
	return text.literal(), nil
}
