package grammar

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/models/tokenizer"
)

// withTemplate loads a tiny tokenizer with a published chat template.
func withTemplate(t *testing.T, family, template string) *tokenizer.Tokenizer {
	module, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "github.com/ardanlabs/jinja").Output()
	require.NoError(t, err)
	source, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(module)), "testdata", "templates", template))
	require.NoError(t, err)
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("../tokenizer/testdata/"+family)))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "chat_template.jinja"), source, 0o600))
	tok, err := tokenizer.Load(dir)
	require.NoError(t, err)
	return tok
}

func TestOptionalCallsAreHeldToStrictToolsOnceTheyOpen(t *testing.T) {
	const schema = `{"properties": {"a": {"type": "integer"}}, "required": ["a"]}`
	tools := []tokenizer.Tool{
		{Name: "strict", Parameters: json.RawMessage(schema), Strict: true}, {Name: "loose", Parameters: json.RawMessage(`{"not": {}}`)},
	}
	tagged := func(name, arguments string) string {
		return fmt.Sprintf("<tool_call>\n{\"name\": %q, \"arguments\": %s}\n</tool_call>", name, arguments)
	}
	const bare = `{"name": "strict", "parameters": {"a": 1}}`
	good, list := tagged("strict", `{"a": 1}`), json.RawMessage(`{"type": "array"}`)
	qwen, llama := withTemplate(t, "qwen", "Qwen3-8B-Q8_0.jinja"), withTemplate(t, "llama3", "Llama-3.2-1B-Instruct-GGUF.jinja")
	for i, c := range []struct {
		tok              *tokenizer.Tokenizer
		o                CallOptions
		allowed, refused []string
	}{
		{
			qwen, CallOptions{Optional: true, Parallel: true},
			[]string{`A "}] <tool`, `{"a": 1, "a": 1}`, `"{ <` + good + "\n" + tagged("loose", `{"b": []}`) + " Done."},
			[]string{"<" + tagged("strict", `{}`), "A <tool_call>", good + tagged("other", `{}`), `"` + tagged("loose", `{"b": 1, "b": 1}`)},
		},
		{qwen, CallOptions{Optional: true}, []string{"A", "A\n\n" + good}, []string{good + good}},
		{qwen, CallOptions{Or: list, Parallel: true}, []string{"[1]", good + "\n" + good}, []string{"A", "{}", "[]" + good, "[] ", good + "[]"}},
		{llama, CallOptions{Optional: true}, []string{"A } {", " " + bare}, []string{"{}", "\r{}", strings.Replace(bare, "1", "null", 1)}},
		{llama, CallOptions{Or: list}, []string{"[1]", bare}, []string{"A", "{}"}},
	} {
		g, err := CompileCalls(c.tok, tools, c.o)
		require.NoError(t, err)
		for _, text := range slices.Concat(c.allowed, c.refused) {
			assert.Equal(t, slices.Contains(c.allowed, text), accepts(t, g, text), "case %d with %q", i, text)
		}
		for seed := range uint64(10) {
			_, ended := wander(t, start(t, g), rand.New(rand.NewPCG(seed, 8)), 5000)
			assert.True(t, ended, i)
		}
	}
}

func TestForcedCallsParseAndSatisfyTheirTools(t *testing.T) {
	tools := []tokenizer.Tool{
		{Name: "now"},
		{Name: "note", Parameters: json.RawMessage(`{"properties": {"text": {"$ref": "#/$defs/t"}}, "required": ["text"], "$defs": {"t": {"type": "string"}}}`)},
	}
	validators := map[string]func([]byte) error{"now": validator(t, `{"const": {}}`), "note": validator(t, string(tools[1].Parameters))}
	for _, c := range []struct {
		family, template string
		parallel, many   bool
	}{
		{"qwen", "Qwen3-8B-Q8_0.jinja", true, true},
		{"llama2", "Qwen3-8B-Q8_0.jinja", false, false}, // with byte fallback
		{"llama3", "Llama-3.2-1B-Instruct-GGUF.jinja", true, false},
	} {
		tok := withTemplate(t, c.family, c.template)
		g, err := CompileCalls(tok, tools, CallOptions{Parallel: c.parallel})
		require.NoError(t, err)
		v, rng, most, called := NewVocabulary(tok), rand.New(rand.NewPCG(1, 6)), 0, map[string]bool{}
		for range 30 {
			m, err := g.NewMatcher(v, []int32{int32(tok.Size())})
			require.NoError(t, err)
			text, ended := wander(t, m, rng, 5000)
			require.True(t, ended)
			parser, err := tok.NewToolParser(tools)
			require.NoError(t, err)
			content, calls := parser.Add(string(text))
			rest, _ := parser.Flush()
			require.Empty(t, content+rest, "%q", text)
			require.NotEmpty(t, calls)
			for _, call := range calls {
				require.NoError(t, validators[call.Name]([]byte(call.Arguments)))
				called[call.Name] = true
			}
			most = max(most, len(calls))
		}
		assert.Len(t, called, 2)
		assert.Equal(t, c.many, most > 1, c.family)

		_, err = CompileCalls(tok, []tokenizer.Tool{{Name: "f", Parameters: json.RawMessage(`{"not": {}}`)}}, CallOptions{})
		assert.ErrorContains(t, err, "at f#/not:")
	}
}
