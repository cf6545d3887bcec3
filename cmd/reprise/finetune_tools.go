package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/reprise/reprise/models/finetune"
	"github.com/reprise/reprise/models/tokenizer"
)

// The keys that a tool and a call may have, around their "function" or in it.
var (
	toolKeys = []string{"type", "name", "description", "parameters", "strict"}
	callKeys = []string{"type", "name", "arguments", "id", "index"}
)

// functions reads tools or calls: a list or a single one, which may be spelled in a string, as in a cell of CSV.
func functions[T any](f field, keys []string) (all []T, err error) {
	if f.empty() {
		return nil, nil
	}
	list := json.RawMessage(strings.TrimSpace(f.literal()))
	if kindOf(list) == kindObject {
		list = slices.Concat([]byte("["), list, []byte("]"))
	}
	if kindOf(list) != kindArray || !json.Valid(list) {
		return nil, fmt.Errorf(`%q must be a JSON list of {"type": "function", "function": {"name": ...}}`, f.key)
	}
	for i, element := range elementsOf(list) {
		var function T
		if err = checkKeys(element, keys); err == nil {
			err = json.Unmarshal(element, &function)
		}
		if err != nil {
			return nil, fmt.Errorf("item %d of %q: %w", i+1, f.key, err)
		}
		all = append(all, function)
	}
	return all, nil
}

// checkKeys refuses a key that would be dropped, such as another provider's name for the arguments.
func checkKeys(function json.RawMessage, keys []string) error {
	if kind := kindOf(function); kind != kindObject {
		return fmt.Errorf("it is a JSON %s, not an object", kind)
	}
	fields := fieldsOf(function)
	if i := slices.IndexFunc(fields, func(f field) bool { return f.key == "function" && kindOf(f.value) == kindObject }); i >= 0 {
		fields = slices.Concat(fields[:i], fieldsOf(fields[i].value), fields[i+1:])
	}
	for _, f := range fields {
		if !f.empty() && !slices.Contains(keys, f.key) {
			return fmt.Errorf("it has the key %.40q, which is none of %q", f.key, keys)
		}
	}
	return nil
}

// linkResult gives a tool's result the id and the name of its call, and returns the other fields.
// In a chat with no calls they stay metadata, as they were for the runs that are already saved.
func linkResult(e *finetune.Example, m *tokenizer.Message, fields []field) []field {
	if m.Role != "tool" || len(e.Messages) == 0 {
		return fields
	}
	if last := e.Messages[len(e.Messages)-1]; last.ToolCalls == (tokenizer.ToolCalls{}) && last.ToolCallID+last.Name == "" {
		return fields
	}
	return slices.DeleteFunc(fields, func(f field) bool {
		switch f.name() {
		case "tool_call_id":
			m.ToolCallID = f.literal()
		case "name":
			m.Name = f.literal()
		default:
			return false
		}
		return true
	})
}
