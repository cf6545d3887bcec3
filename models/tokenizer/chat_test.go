package tokenizer

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func assertChats(t *testing.T, tok *Tokenizer, sums []string) {
	for i, chat := range expected(t).Chats {
		text, err := tok.RenderChat(chat.Messages, ChatOptions{GenerationPrompt: chat.Prompt, Variables: chat.Variables})
		if sums[i] == "" {
			assert.Error(t, err, "chat %d", i)
		} else if assert.NoError(t, err, "chat %d", i) {
			assert.Equal(t, sums[i], checksum(text), "chat %d gave %q", i, text)
		}
	}
}

func withTemplate(t *testing.T, source any) *Tokenizer {
	return load(t, variant(t, "llama2", nil, object{"chat_template": source}))
}

func TestTemplatesRenderAsInTransformers(t *testing.T) {
	for source, sums := range expected(t).Written {
		t.Run(source[:40], func(t *testing.T) { assertChats(t, withTemplate(t, source), sums) })
	}
}

func TestPublishedTemplatesRenderAsInTransformers(t *testing.T) {
	module, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/ardanlabs/jinja").Output()
	require.NoError(t, err)
	for name, sums := range expected(t).Published {
		t.Run(name, func(t *testing.T) {
			source := readFile(t, strings.TrimSpace(string(module)), "testdata", "templates", name)
			assertChats(t, withTemplate(t, strings.ReplaceAll(source, "strftime_now(", "(")), sums)
		})
	}
}

func TestTemplateIsFoundInEachSavedForm(t *testing.T) {
	dir := variant(t, "llama2", nil, object{"chat_template": "outranked"})
	writeFile(t, dir, "chat_template.jinja", "\ufefffirst\r\nsecond\r\n")
	for name, tok := range map[string]*Tokenizer{
		"string": withTemplate(t, "first\nsecond"),
		"list":   withTemplate(t, []object{{"name": "default", "template": "first\nsecond"}, {"name": "tool_use", "template": "other"}}),
		"file":   load(t, dir),
	} {
		text, err := tok.RenderChat([]Message{{Role: "user", Content: "Hello"}}, ChatOptions{})
		require.NoError(t, err, name)
		assert.Equal(t, "first\nsecond", text, name)
	}
}

func TestBadTemplateStopsOnlyChat(t *testing.T) {
	for source, want := range map[string]string{
		"":                                   "has no chat template",
		`{{ 'caf\u00e9' }}`:                  `the escape \u is not supported`,
		"{{ 'a %s' % 'b' }}":                 "formatting a string with % is not supported",
		" {%+ if true %}{% endif %}":         "a + at the edge of a tag is not supported",
		"{{ 'a'.center(5) }}":                "center",
		"{% if messages %":                   "unclosed",
		"{% include 'other' %}":              "include",
		"{{ messages | shuffled }}":          "shuffled",
		"{{ raise_exception('No system') }}": "No system",
	} {
		tok := withTemplate(t, source)
		assert.NotEmpty(t, tok.Encode("Hello"))
		_, err := tok.RenderChat([]Message{{Role: "user", Content: "Hello"}}, ChatOptions{})
		assert.ErrorContains(t, err, want, source)
	}
}
