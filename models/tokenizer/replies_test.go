package tokenizer

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/models/internal/prefix"
)

// replyTexts returns the text of each reply's ids, by the index of its message.
func replyTexts(t *testing.T, tok *Tokenizer, messages []Message, o ChatOptions) map[int]string {
	ids, turns, err := tok.EncodeReplies(messages, o)
	require.NoError(t, err)
	replies, texts := map[int][]int32{}, map[int]string{}
	for i, turn := range turns {
		if turn >= 0 {
			replies[turn] = append(replies[turn], ids[i])
		}
	}
	for turn, reply := range replies {
		texts[turn] = tok.DecodeWith(reply, DecodeOptions{Continuation: true})
	}
	return texts
}

const (
	eachMessage = "{% for m in messages %}"
	lastReply   = "{{ '(think)' if loop.last and m.role == 'assistant' }}"
	thenPrompt  = "{% endfor %}{{ 'assistant:' if add_generation_prompt }}"
)

// layouts has the text of each reply, with "%s" for its content, when it is not the last message and when it is.
var layouts = map[string]struct{ template, earlier, last string }{
	"last differs, no stop token": {eachMessage + "{{ m.role }}:" + lastReply + "{{ m.content }}\n\n" + thenPrompt, "%s\n\n", "(think)%s\n\n"},
	"last ends differently": {
		eachMessage + "{{ m.role }}:{{ m.content }}{{ '<|im_end|>' if loop.last else '<|endoftext|>' }}" + thenPrompt,
		"%s<|endoftext|>", "%s<|im_end|>",
	},
	"only last has a marker": {eachMessage + "<|im_start|>{{ m.role }}:{{ m.content }}{% endfor %}{{ '' if add_generation_prompt else eos_token }}" +
		"{{ '<|im_start|>assistant:' if add_generation_prompt }}", "%s", "%s<|im_end|>"},
	"system moves to the last user's turn": {
		"{% for m in messages[1:] %}{% if m.role == 'user' %}[I]{{ messages[0].content ~ '\n' if loop.last }}{{ m.content }}[/I]" +
			"{% else %}{{ '\n' ~ m.content ~ '\n' }}{% endif %}{% endfor %}", "\n%s\n", "\n%s\n",
	},
	"system follows the last user's turn": {
		"{% for m in messages[1:] %}{{ m.role }}:{{ m.content }}{{ '\n' }}{% if m.role == 'user' and loop.revindex < 3 %}" +
			"system:{{ messages[0].content ~ '\n' }}{% endif %}" + thenPrompt, "%s\n", "%s\n",
	},
	"header always follows": {eachMessage + "{{ m.role }}:{{ m.content }}<|endoftext|>{% endfor %}assistant:", "%s<|endoftext|>", "%s<|endoftext|>"},
	"numbered turns":        {eachMessage + "{{ loop.index }}:{{ m.content }}<|im_end|>{% endfor %}{{ messages|length + 1 }}:", "%s<|im_end|>", "%s<|im_end|>"},
	"prompt opens a thought": {
		eachMessage + "{{ m.role }}:{{ m.content }}<|im_end|>{% endfor %}{{ 'assistant:(think)' if add_generation_prompt }}", "%s<|im_end|>", "%s<|im_end|>",
	},
	"built in a variable": {
		"{% set ns = namespace(s='') %}{% for i in range(messages|length) %}{% set ns.s = ns.s ~ messages[i].role ~ ':' ~ messages[i].content ~ eos_token %}" +
			"{% endfor %}{{ ns.s }}{{ 'assistant:' if add_generation_prompt }}", "%s<|im_end|>", "%s<|im_end|>",
	},
	"the reply's round opens the user's turn": {
		"USER: " + eachMessage + "{{ m.content }}{{ '\nBOT: ' if m.role == 'user' else '\nUSER: ' }}{% endfor %}", "%s\n", "%s\n",
	},
	"the reply's round opens the user's turn, after a marker": {
		"Be kind<|endoftext|><|im_start|>user:" + eachMessage + "{{ m.content }}<|endoftext|><|im_start|>{{ 'bot' if m.role == 'user' else 'user' }}:{% endfor %}",
		"%s<|endoftext|>", "%s<|endoftext|>",
	},
	"the reply's round opens the user's turn, with nothing between": {
		"USER:" + eachMessage + "{{ m.content }}{{ 'BOT:' if m.role == 'user' else 'USER:' }}{% endfor %}", "%s", "%s",
	},
	"the last round always opens a reply": {
		eachMessage + "{{ m.role }}:{{ m.content }}<|endoftext|>{{ 'assistant:' if loop.last }}{% endfor %}", "%s<|endoftext|>", "%s<|endoftext|>",
	},
	"header always follows a loop by index": {
		"{% for i in range(messages|length) %}<|im_start|>{{ messages[i].role }}:{{ messages[i].content }}<|endoftext|>{% endfor %}<|im_start|>assistant:",
		"%s<|endoftext|>", "%s<|endoftext|>",
	},
	"a default system message ends as a reply does": {
		"Be kind<|endoftext|>" + eachMessage + "{{ m.content ~ '<|endoftext|>' if m.role == 'assistant' else '[I]' ~ m.content ~ '[/I]' }}{% endfor %}",
		"%s<|endoftext|>", "%s<|endoftext|>",
	},
	"empty content is skipped": {eachMessage + "{{ m.role }}:{% if m.content %}{{ m.content }}{% endif %}<|im_end|>" + thenPrompt, "%s<|im_end|>", "%s<|im_end|>"},
	"generation blocks in a macro": {
		"{% macro turn(m) %}{{ m.role }}{% generation %}:{{ m.content }}{% endgeneration %}<|im_end|>{% endmacro %}" +
			eachMessage + "{{ turn(m) }}" + thenPrompt, ":%s", ":%s",
	},
}

func TestOnlyRepliesAreMarkedWhateverTheLayout(t *testing.T) {
	messages := slices.Concat([]Message{{Role: "system", Content: "Be brief"}}, talk("Q", "yes", "yes", "Q", "", "no", "R", "", "S", "done"))
	// Without merges, no token joins a reply to what is beside it.
	tok := load(t, variant(t, "smollm", object{"model": object{"merges": []any{}}}, nil))
	for name, c := range layouts {
		tok.setTemplates(chatSources{defaultTemplate: c.template})
		want := map[int]string{}
		for i := 2; i < len(messages); i += 2 {
			layout := map[bool]string{false: c.earlier, true: c.last}[i == len(messages)-1]
			if text := fmt.Sprintf(layout, messages[i].Content); text != "" {
				want[i] = text
			}
		}
		assert.Equal(t, want, replyTexts(t, tok, messages, ChatOptions{}), name)
	}
}

// byPrefixes marks replies in the plain way, which suits ordinary templates: by
// encoding the chat as far as each one, and then through it.
func byPrefixes(t *testing.T, tok *Tokenizer, messages []Message) []int {
	encode := func(n int, prompt bool) []int32 {
		ids, err := tok.EncodeChat(messages[:n], ChatOptions{GenerationPrompt: prompt, Now: expectedChats(t).Now})
		require.NoError(t, err)
		return ids
	}
	ids := encode(len(messages), false)
	turns := slices.Repeat([]int{-1}, len(ids))
	stop, _ := tok.Special(EOS)
	for i := 1; i < len(messages); i++ {
		if messages[i].Role == "assistant" {
			start, through := prefix.Shared(encode(i, true), ids), encode(i+1, false)
			end := len(through)
			if prefix.Shared(through, ids) < end {
				end = start + slices.Index(ids[start:], stop) + 1
			}
			copy(turns[start:end], slices.Repeat([]int{i}, end-start))
		}
	}
	return turns
}

const plainTurns = eachMessage + "{{ m.role }}: {{ m.content }}{{ '.\n' }}{% endfor %}{{ 'assistant: ' if add_generation_prompt }}"

func TestOrdinaryTemplatesMarkWhatFollowsEachPrompt(t *testing.T) {
	const thought = "<think>\nAdd.\n</think>\n\n4"
	long := talk("The ferry", "left at dawn", "", "\n\nthe lamp ", "Why?", "", "Sum?", thought, "Again", thought)
	chats := [][]Message{
		long, long[:9], long[1:8], slices.Concat([]Message{{Role: "system", Content: "Be brief."}}, long),
		slices.Concat(long, []Message{{Role: "tool", Content: "5"}}, long[3:4]),
	}
	tags := addedTokens(map[string]string{
		"<|im_start|>": "special", "<|im_end|>": "special", "<think>": "", "</think>": "",
		"<|start_header_id|>": "special", "<|end_header_id|>": "special",
	})
	for name, dir := range map[string]string{
		"ChatML":                   "testdata/smollm",
		"Llama 3":                  variant(t, "llama3", tags, object{"chat_template": published(t, "Llama-3.2-1B-Instruct-GGUF.jinja")}),
		"Qwen3":                    variant(t, "qwen", tags, object{"chat_template": published(t, "Qwen3-8B-Q8_0.jinja")}),
		"no tokens":                variant(t, "smollm", nil, object{"chat_template": plainTurns}),
		"no tokens, SentencePiece": variant(t, "llama2", nil, object{"chat_template": strings.ReplaceAll(plainTurns, ".\n", "\n")}),
	} {
		tok := load(t, dir)
		for i, messages := range chats {
			_, turns, err := tok.EncodeReplies(messages, ChatOptions{Now: expectedChats(t).Now})
			require.NoError(t, err)
			assert.Equal(t, byPrefixes(t, tok, messages), turns, "%s, chat %d", name, i)
		}
	}
}

func TestPublishedTemplatesMarkEachReplyAndNoOtherMessage(t *testing.T) {
	messages := slices.Concat([]Message{{Role: "system", Content: "§"}}, talk("§", "one", "§", "two", "§", "three", "§", "four"))
	tok := load(t, variant(t, "smollm", object{"model": object{"merges": []any{}}}, object{"bos_token": "<|endoftext|>"}))
	for name := range expectedChats(t).Published {
		tok.setTemplates(chatSources{defaultTemplate: published(t, name)})
		texts := replyTexts(t, tok, messages, ChatOptions{})
		assert.Len(t, texts, 4, name)
		for i, text := range texts {
			assert.Contains(t, text, messages[i].Content, name)
			assert.NotRegexp(t, `(?i)user|system|\[INST|§`, text, name)
		}
	}
}

func TestRepliesTakeWorkInProportionToTheTurns(t *testing.T) {
	for _, template := range []string{"Qwen3-8B-Q8_0.jinja", plainTurns} {
		tok := load(t, variant(t, "qwen", nil, object{"chat_template": published(t, template)}))
		allocations := func(pairs int) float64 {
			messages := slices.Repeat(talk("What now?", "Not much"), pairs)
			return testing.AllocsPerRun(1, func() { require.Len(t, replyTexts(t, tok, messages, ChatOptions{}), pairs) })
		}
		assert.Less(t, allocations(200), 4.5*allocations(50), template)
	}
}
