package tokenizer

import (
	"encoding/json"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/models/internal/gguf"
	"github.com/reprise/reprise/models/internal/gguf/gguftest"
)

// These are written by reference/ggufs.py.
const ggufs = "../testdata/gguf/"

func TestGGUFTokenizersMatchLlamaCpp(t *testing.T) {
	var want struct {
		Tokenizers []struct {
			File, Text string
			Keys       gguftest.Keys
			IDs        []int32
			Stop       []int
		}
	}
	require.NoError(t, json.Unmarshal([]byte(readFile(t, ggufs, "expected.json")), &want))
	untested := map[any]bool{}
	for name := range ggufSplits {
		untested[name] = true
	}
	for _, c := range want.Tokenizers {
		delete(untested, c.Keys[ggufPrefix+"pre"])
		file := gguftest.Read(t, ggufs+c.File, c.Keys)
		tok := load(t, file.Write(t))
		assert.Equal(t, c.Stop, (&gguf.Metadata{Values: file.Keys}).Vocabulary().Stop, c.File)
		assert.Equal(t, c.IDs, tok.Encode(c.Text), "%s with %v", c.File, c.Keys)

		const text = " Hello  駅<|end|>\n"
		ids, _ := tok.EncodeWith(text, EncodeOptions{OmitSpecial: true, PlainText: true})
		assert.Equal(t, text, tok.DecodeWith(ids, DecodeOptions{SkipSpecial: true}), "%s with %v", c.File, c.Keys)
	}
	assert.Empty(t, untested)
}

func TestAGGUFHasItsChatTemplates(t *testing.T) {
	tok := load(t, gguftest.Read(t, ggufs+"sentencepiece.gguf", gguftest.Keys{
		"tokenizer.chat_template":          "{{ bos_token }}{{ messages[0].content }}{{ eos_token }}",
		"tokenizer.chat_template.tool_use": "tools",
	}).Write(t))
	chat := []Message{{Role: "user", Content: "a"}}
	text, err := tok.RenderChat(chat, ChatOptions{})
	require.NoError(t, err)
	assert.Equal(t, "<s>a</s>", text)
	text, err = tok.RenderChat(chat, ChatOptions{Variables: map[string]any{"tools": []string{"one"}}})
	require.NoError(t, err)
	assert.Equal(t, "<s>tools", text)

	_, err = load(t, ggufs+"bpe.gguf").RenderChat(chat, ChatOptions{})
	assert.ErrorIs(t, err, ErrNoChatTemplate)
}

func TestAGGUFsChatBeginsWithOneBOSIfItsTextsDo(t *testing.T) {
	const contents = "{% for m in messages %}{{ m.content }}{{ eos_token }}{% endfor %}"
	for _, file := range []string{"bpe.gguf", "sentencepiece.gguf"} {
		with := func(template string, add bool) *Tokenizer {
			return load(t, gguftest.Read(t, ggufs+file, gguftest.Keys{
				"tokenizer.chat_template": template, ggufPrefix + "add_bos_token": add, ggufPrefix + "add_sep_token": true,
			}).Write(t))
		}
		for _, content := range []string{"Hello", "<s><|start|>"} { // the second only spells BOS
			encode := func(tok *Tokenizer) []int32 {
				ids, err := tok.EncodeChat([]Message{{Role: "user", Content: content}}, ChatOptions{})
				require.NoError(t, err)
				return ids
			}
			spelled := with("{{ bos_token }}"+contents, false)
			want := encode(spelled)
			bos, _ := spelled.Special(BOS)
			assert.Equal(t, bos, want[0])
			assert.Equal(t, want, encode(with(contents, true)), file)
			assert.Equal(t, want, encode(with("{{ bos_token }}"+contents, true)), file)
			assert.NotContains(t, encode(with(contents, false)), bos, file)
		}
	}
}

func TestAGGUFTokenizerIsRefusedByName(t *testing.T) {
	for want, c := range map[string]struct {
		file, key   string
		value       any
		unsupported bool
	}{
		`tokenizer.ggml.model is "t5"`:     {"bpe", "model", "t5", true},
		`tokenizer.ggml.pre is "falcon"`:   {"bpe", "pre", "falcon", true},
		`tokenizer.ggml.pre is missing`:    {"bpe", "pre", nil, true},
		`tokenizer.ggml.merges is missing`: {"bpe", "merges", nil, true},
		"remove_extra_whitespaces is true": {"sentencepiece", "remove_extra_whitespaces", true, true},
		"and 1 scores":                     {"sentencepiece", "scores", []float32{0}, false},
		"and 2 types of tokens":            {"sentencepiece", "token_type", []int32{1, 1}, false},
		"must be a []string":               {"sentencepiece", "tokens", uint32(1), false},
		"not in the vocabulary":            {"bpe", "merges", []string{"no such"}, false},
	} {
		_, err := Load(gguftest.Read(t, ggufs+c.file+".gguf", gguftest.Keys{ggufPrefix + c.key: c.value}).Write(t))
		assert.ErrorContains(t, err, want)
		assert.Equal(t, c.unsupported, errors.Is(err, errors.ErrUnsupported), want)
	}
}
