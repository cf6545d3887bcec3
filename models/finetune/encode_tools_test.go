package finetune

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/models/tokenizer"
)

func TestCallsAreLearntAndToolsAndResultsAreNot(t *testing.T) {
	example := Example{Tools: []tokenizer.Tool{{Name: "sum"}}, Messages: []tokenizer.Message{
		{Role: "user", Content: "1+2?"},
		{Role: "assistant", ToolCalls: tokenizer.NewToolCalls(tokenizer.ToolCall{Name: "sum", Arguments: `{"of":[1,2]}`})},
		{Role: "tool", Content: "three"},
		{Role: "assistant", Content: "3"},
	}}
	lm := withTemplate(t, "{{ tools|tojson }}{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}"+
		"{% for c in m.tool_calls %}{{ c.function|tojson }}{% endfor %}<|end|>{% endfor %}{% if add_generation_prompt %}<|start|>assistant\n{% endif %}")
	e, err := encode(t.Context(), lm, []Example{example}, 256)
	require.NoError(t, err)
	var learnt []int32
	r := e.rows[0].unpack()
	for i, id := range r.ids {
		if r.counts(i) {
			learnt = append(learnt, id)
		}
	}
	assert.Contains(t, lm.Tokenizer.Decode(r.ids), `[{"type": "function", "function": {"name": "sum"}}]`)
	assert.Equal(t, `{"name": "sum", "arguments": {"of": [1, 2]}}<|end|>3<|end|>`, lm.Tokenizer.Decode(learnt))

	_, err = encode(t.Context(), tiny(t, "llama"), []Example{example}, 256)
	assert.ErrorIs(t, err, tokenizer.ErrNoTools)
}
