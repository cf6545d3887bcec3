package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	_ "github.com/ardanlabs/jinja" // only for the published templates in its module
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// chatReference is what reference/chats.py recorded from transformers.
type chatReference struct {
	Now   time.Time
	Chats []struct {
		Messages  []Message
		Prompt    bool
		Variables map[string]json.RawMessage
	}
	Written, Published, Real map[string][]string
	Encoded                  map[string]struct {
		Family, Template string
		File             object
		IDs, Masks       []string
	}
}

var readChats = sync.OnceValues(func() (chatReference, error) { return readZipped[chatReference]("testdata/chats.json.gz") })

func expectedChats(t testing.TB) chatReference {
	r, err := readChats()
	require.NoError(t, err)
	return r
}

func (r chatReference) options(i int) ChatOptions {
	o := ChatOptions{GenerationPrompt: r.Chats[i].Prompt, Variables: object{}, Now: r.Now}
	for name, value := range r.Chats[i].Variables {
		o.Variables[name] = value
	}
	return o
}

var publishedModule = sync.OnceValues(exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/ardanlabs/jinja").Output)

// published returns a real model's template for its file's name, and any other as it is.
func published(t testing.TB, template string) string {
	if !strings.HasSuffix(template, ".jinja") {
		return template
	}
	module, err := publishedModule()
	require.NoError(t, err)
	return readFile(t, strings.TrimSpace(string(module)), "testdata", "templates", template)
}

// talk has the user and the assistant speak in turn.
func talk(contents ...string) (messages []Message) {
	for i, content := range contents {
		messages = append(messages, Message{Role: []string{"user", "assistant"}[i%2], Content: content})
	}
	return messages
}

func assertChats(t *testing.T, tok *Tokenizer, sums []string) {
	r := expectedChats(t)
	for i, chat := range r.Chats {
		text, err := tok.RenderChat(chat.Messages, r.options(i))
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
	for source, sums := range expectedChats(t).Written {
		t.Run(source[:40], func(t *testing.T) { assertChats(t, withTemplate(t, source), sums) })
	}
}

func TestPublishedTemplatesRenderAsInTransformers(t *testing.T) {
	for name, sums := range expectedChats(t).Published {
		t.Run(name, func(t *testing.T) { assertChats(t, withTemplate(t, published(t, name)), sums) })
	}
}

func TestHarmlessChatsHaveTransformersIDsAndMasks(t *testing.T) {
	r := expectedChats(t)
	sum := func(numbers any) string { return checksum(strings.Fields(strings.Trim(fmt.Sprint(numbers), "[]"))...) }
	for name, c := range r.Encoded {
		tok := load(t, variant(t, c.Family, c.File, object{"chat_template": published(t, c.Template)}))
		for i, chat := range r.Chats {
			ids, err := tok.EncodeChat(chat.Messages, r.options(i))
			require.NoError(t, err)
			assert.Equal(t, c.IDs[i], sum(ids), "%s, chat %d", name, i)

			same, turns, err := tok.EncodeReplies(chat.Messages, r.options(i))
			require.NoError(t, err)
			assert.Equal(t, ids, same)
			if len(c.Masks) > 0 {
				for j := range turns {
					turns[j] = min(turns[j]+1, 1)
				}
				assert.Equal(t, c.Masks[i], sum(turns), "%s, chat %d", name, i)
			}
		}
	}
}

func TestTemplateIsFoundInEachSavedFormAndChosenByTools(t *testing.T) {
	dir := variant(t, "llama2", nil, object{"chat_template": "outranked"})
	writeFile(t, dir, "chat_template.jinja", "\ufefffirst\r\nsecond\r\n")
	oneFile := load(t, dir)
	require.NoError(t, os.Mkdir(filepath.Join(dir, "additional_chat_templates"), 0o700))
	writeFile(t, dir, "additional_chat_templates/tool_use.jinja", "tools")
	const usual = "first\nsecond"
	for name, c := range map[string]struct {
		tok       *Tokenizer
		withTools string
	}{
		"string": {withTemplate(t, usual), usual},
		"list":   {withTemplate(t, []object{{"name": "default", "template": usual}, {"name": "tool_use", "template": "tools"}}), "tools"},
		"object": {withTemplate(t, object{"default": usual, "tool_use": "tools"}), "tools"},
		"file":   {oneFile, usual},
		"files":  {load(t, dir), "tools"},
	} {
		for _, tools := range [][]object{nil, {}} {
			text, err := c.tok.RenderChat(talk("Hello"), ChatOptions{Variables: object{"tools": tools}})
			require.NoError(t, err, name)
			assert.Equal(t, map[bool]string{false: usual, true: c.withTools}[tools != nil], text, name)
		}
	}
}

func TestVariablesKeepTheOrderThatTheyHave(t *testing.T) {
	type tool struct {
		Type string `json:"type"`
		Name string `json:"name"`
	}
	text, err := withTemplate(t, "{{ a|tojson }} {{ b }} {{ c }}").RenderChat(nil, ChatOptions{Variables: object{
		"a": tool{"<", "é"}, "b": json.RawMessage(`{"z": 1.0, "a": "it's"}`), "c": object{"z": 1, "a": nil},
	}})
	require.NoError(t, err)
	assert.Equal(t, `{"type": "<", "name": "é"} {'z': 1.0, 'a': "it's"} {'a': None, 'z': 1}`, text)

	_, err = withTemplate(t, "a").RenderChat(nil, ChatOptions{Variables: object{"f": func() {}}})
	assert.ErrorContains(t, err, "the variable f: ")
}

func TestTemplateSeesEveryNamedTokenAndThePresent(t *testing.T) {
	tok := load(t, variant(t, "llama2", nil, object{
		"chat_template": "{{ eos_token }}{{ image_token }}{{ boi }}{{ pad_token is defined }} {{ strftime_now('%Y') }}",
		"image_token":   "<i>", "extra_special_tokens": object{"boi": "<b>"}, "pad_token": nil,
	}))
	before := time.Now().Year()
	text, err := tok.RenderChat(nil, ChatOptions{})
	require.NoError(t, err)
	assert.Contains(t, []string{fmt.Sprint("</s><i><b>False ", before), fmt.Sprint("</s><i><b>False ", before+1)}, text)
}

func TestBadTemplateStopsOnlyChat(t *testing.T) {
	for want, source := range map[string]any{
		"has no chat template":          "",
		`is named "default"`:            object{"rag": "a"},
		"center is not supported":       "{{ 'a'.center(5) }}",
		"line 2: the tag is unclosed":   "\n{% if messages %",
		"include is not supported":      "{% include 'other' %}",
		"shuffled is not supported":     "{{ messages | shuffled }}",
		"chat template: line 1: No way": "{{ raise_exception('No way') }}",
	} {
		tok := withTemplate(t, source)
		assert.NotEmpty(t, tok.Encode("Hello"))
		_, err := tok.EncodeChat(talk("Hello"), ChatOptions{})
		assert.ErrorContains(t, err, want, source)
		assert.Equal(t, strings.HasSuffix(want, "not supported"), errors.Is(err, errors.ErrUnsupported), source)
	}
}
