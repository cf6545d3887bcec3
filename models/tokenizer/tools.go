package tokenizer

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode"
)

// A Tool is a function that a model may call. Its JSON is OpenAI's,
// {"type": "function", "function": {"name": …}}, or when read, the inner object alone.
type Tool struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Parameters  json.RawMessage `json:"parameters,omitempty"` // a JSON Schema of the arguments; nil if there are none
	Strict      bool            `json:"strict,omitempty"`     // asks that a grammar hold even an optional call to the schema
}

// A ToolCall is a model's request to run a [Tool]. Its JSON is OpenAI's. When that
// is read, the arguments may be an object, or a string that spells one.
type ToolCall struct {
	ID        string // the [Message.ToolCallID] of the result; some templates print it
	Name      string
	Arguments string // a JSON object; empty means {}
}

// An envelope is what OpenAI's format puts around a tool or a call.
type envelope[T any] struct {
	ID       string `json:"id,omitempty"`
	Type     string `json:"type"`
	Function *T     `json:"function"`
}

// unwrap reads a function, with or without its envelope.
func unwrap[T any](data []byte, function *T) (id string, err error) {
	var e envelope[json.RawMessage]
	if err := json.Unmarshal(data, &e); err != nil {
		return "", err
	}
	if e.Type != "" && e.Type != "function" {
		return "", fmt.Errorf(`a tool has the type %.40q; only "function" is supported`, e.Type)
	}
	if e.Function != nil {
		data = *e.Function
	}
	return e.ID, json.Unmarshal(data, function)
}

// bareTool is a Tool without its methods.
type bareTool Tool

// MarshalJSON writes the tool as OpenAI does.
func (t Tool) MarshalJSON() ([]byte, error) {
	return json.Marshal(envelope[bareTool]{Type: "function", Function: (*bareTool)(&t)})
}

// UnmarshalJSON reads a tool, and refuses one that is not a function with a name.
func (t *Tool) UnmarshalJSON(data []byte) error {
	*t = Tool{}
	if _, err := unwrap(data, (*bareTool)(t)); err != nil {
		return err
	}
	if string(t.Parameters) == "null" {
		t.Parameters = nil
	}
	return t.check()
}

func (t Tool) check() error {
	if len(t.Parameters) > 0 && !isObject(t.Parameters) {
		return fmt.Errorf("the parameters of the tool %.40q are not a JSON object", t.Name)
	}
	return checkToolName(t.Name)
}

// checkToolName refuses what would break out of the quotes that templates put around a name.
func checkToolName(name string) error {
	if name == "" {
		return errors.New(`a tool or a call has no "name"`)
	}
	if strings.ContainsAny(name, `"\`) || strings.ContainsFunc(name, unicode.IsControl) {
		return fmt.Errorf("the tool name %.40q has a quote, a backslash or a control character", name)
	}
	return nil
}

func isObject(data []byte) bool {
	return json.Valid(data) && bytes.TrimSpace(data)[0] == '{'
}

type calledFunction[A any] struct {
	Name      string `json:"name"`
	Arguments A      `json:"arguments"`
}

// MarshalJSON writes the call as OpenAI does, with the arguments as a string.
func (c ToolCall) MarshalJSON() ([]byte, error) {
	return json.Marshal(envelope[calledFunction[string]]{c.ID, "function", &calledFunction[string]{c.Name, cmp.Or(c.Arguments, "{}")}})
}

// UnmarshalJSON reads a call, and refuses one that has no name or whose arguments are no object.
func (c *ToolCall) UnmarshalJSON(data []byte) error {
	var f calledFunction[json.RawMessage]
	id, err := unwrap(data, &f)
	if err != nil {
		return err
	}
	*c = ToolCall{ID: id, Name: f.Name}
	if json.Unmarshal(f.Arguments, &c.Arguments) != nil {
		c.Arguments = string(f.Arguments)
	}
	return c.check()
}

func (c ToolCall) check() error {
	if c.Arguments != "" && !isObject([]byte(c.Arguments)) {
		return fmt.Errorf("the arguments of the call of %.40q are not a JSON object", c.Name)
	}
	return checkToolName(c.Name)
}

// ToolCalls is a list of calls that == compares by value, so that a [Message] can be
// compared too. The zero value is the empty list. Its JSON is an array of [ToolCall].
type ToolCalls struct {
	list any // nil, or a callList
}

// A callList is comparable because an interface compares what it holds.
type callList struct {
	first ToolCall
	rest  ToolCalls
}

// NewToolCalls returns a list of calls.
func NewToolCalls(calls ...ToolCall) (list ToolCalls) {
	for i := len(calls) - 1; i >= 0; i-- {
		list = ToolCalls{callList{calls[i], list}}
	}
	return list
}

// All returns the calls in order.
func (l ToolCalls) All() (calls []ToolCall) {
	for next, ok := l.list.(callList); ok; next, ok = next.rest.list.(callList) {
		calls = append(calls, next.first)
	}
	return calls
}

// MarshalJSON writes an array of calls.
func (l ToolCalls) MarshalJSON() ([]byte, error) {
	return json.Marshal(append([]ToolCall{}, l.All()...))
}

// UnmarshalJSON reads an array of calls.
func (l *ToolCalls) UnmarshalJSON(data []byte) error {
	var calls []ToolCall
	err := json.Unmarshal(data, &calls)
	*l = NewToolCalls(calls...)
	return err
}
