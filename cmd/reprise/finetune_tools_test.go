package main

import (
	"encoding/json"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/models/finetune"
	"github.com/reprise/reprise/models/tokenizer"
)

func TestChatsWithToolsAreReadInEachOfOpenAIsForms(t *testing.T) {
	const (
		function = `{"name": "sum", "description": "Adds", "parameters": {"type": "object"}}`
		tools    = `[{"type": "function", "function": ` + function + `}]`
		result   = `{"role": "tool", "tool_call_id": "c1", "name": "sum", "content": "3"}`
	)
	calls := func(arguments string) string {
		return `"tool_calls": [{"id": "c1", "type": "function", "function": {"name": "sum", "arguments": ` + arguments + `}}]`
	}
	for _, c := range []struct{ tools, reply string }{
		{`"tools": ` + tools + `, "parallel_tool_calls": false`, `"content": null, ` + calls(`"{\"a\": 1}"`)},
		{`"tools": ` + strconv.Quote(tools), calls(`{"a": 1}`)},
		{`"functions": [` + function + `]`, `"content": "", "function_call": {"id": "c1", "name": "sum", "arguments": {"a": 1}}`},
	} {
		got, _, err := parseExamples("a.jsonl", `{"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", `+c.reply+`}, `+result+`], `+c.tools+`}`)
		require.NoError(t, err, c)
		assert.Equal(t, []finetune.Example{{
			Origin: "a.jsonl:1",
			Tools:  []tokenizer.Tool{{Name: "sum", Description: "Adds", Parameters: json.RawMessage(`{"type": "object"}`)}},
			Messages: []tokenizer.Message{
				{Role: "user", Content: "Hi"},
				{Role: "assistant", ToolCalls: tokenizer.NewToolCalls(tokenizer.ToolCall{ID: "c1", Name: "sum", Arguments: `{"a": 1}`})},
				{Role: "tool", Content: "3", ToolCallID: "c1", Name: "sum"},
			},
		}}, got)
	}

	// Such a chat could be learnt before there were calls, and a saved run must get the same rows.
	got, _, err := parseExamples("a.jsonl", `{"messages": [{"role": "assistant", "content": "sum()"}, `+result+`]}`)
	require.NoError(t, err)
	assert.Equal(t, tokenizer.Message{Role: "tool", Content: "3"}, got[0].Messages[1])

	for record, want := range map[string]string{
		`{"text": "Hi", "tools": ` + tools + `}`:                                                 `"tools" would not be learnt`,
		`{"prompt": "a", "completion": "b", "tools": [{"name": "f", "input_schema": {"a": 1}}]}`: `item 1 of "tools": it has the key "input_schema"`,
		`{"prompt": "a", "completion": "b", "tools": "sum"}`:                                     `"tools" must be a JSON list`,
		`{"messages": [{"role": "assistant", ` + calls(`"{"`) + `}]}`:                            `are not a JSON object`,
		`{"messages": [{"role": "user", "content": "Hi", ` + calls(`{}`) + `}]}`:                 `only the assistant`,
	} {
		_, _, err := parseExamples("a.jsonl", record)
		assert.ErrorContains(t, err, want)
	}
}
