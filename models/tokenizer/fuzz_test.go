package tokenizer

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

const variedText = " a<s> Sphinx's é中\u0301 <|im_end|>[SEP]\r\n\t1234 \xf0\x9f"

// requireConsistent checks what holds for any tokenizer and any text.
func requireConsistent(t *testing.T, tok *Tokenizer, text string) {
	ids := tok.Encode(text)
	for _, id := range ids {
		require.True(t, 0 <= id && int(id) < tok.Size(), "id %d of %d", id, tok.Size())
	}
	require.Equal(t, ids, tok.Encode(repairUTF8(text)))

	e := tok.Tokenize(text, EncodeOptions{})
	require.Equal(t, ids, e.IDs)
	for _, span := range e.Spans {
		require.True(t, 0 <= span.Start && span.Start <= span.End && span.End <= len(text), "%+v", span)
	}

	body, _ := tok.EncodeWith(text, EncodeOptions{OmitSpecial: true})
	short, truncated := tok.EncodeWith(text, EncodeOptions{OmitSpecial: true, MaxTokens: 3})
	require.Equal(t, len(body) > 3, truncated)
	require.Equal(t, body[:min(3, len(body))], short)

	// Backwards, the bytes of characters come in an order that is no character.
	for range 2 {
		stream := tok.NewStream(DecodeOptions{})
		for _, id := range ids {
			require.True(t, utf8.ValidString(stream.Add(id)))
		}
		require.True(t, utf8.ValidString(stream.Flush()))
		slices.Reverse(ids)
	}
}

func FuzzText(f *testing.F) {
	tokenizers := make(map[string]*Tokenizer)
	for _, family := range families {
		tokenizers[family] = tiny(f, family)
	}
	for _, text := range append(expected(f).Texts[:20:20], variedText) {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, tok := range tokenizers {
			requireConsistent(t, tok, text)
		}
		for _, family := range []string{"gpt2", "smollm", "llama3"} { // these spell every byte, and normalise nothing
			ids, _ := tokenizers[family].EncodeWith(text, EncodeOptions{OmitSpecial: true})
			require.Equal(t, repairUTF8(text), tokenizers[family].Decode(ids), family)
		}
	})
}

// FuzzFile has the steps of the tiny tokenizers around a model that is small enough to be mutated to some purpose.
func FuzzFile(f *testing.F) {
	models := []string{
		`{"type":"BPE","unk_token":"?","byte_fallback":true,"vocab":{"?":0,"a":1,"Ġ":2,"Ġa":3,"▁":4,"<0xC3>":5,"<0xA9>":6,"Ã":7},"merges":["Ġ a"]}`,
		`{"type":"WordPiece","unk_token":"?","continuing_subword_prefix":"##","max_input_chars_per_word":9,"vocab":{"?":0,"a":1,"##a":2,"'":3}}`,
		`{"type":"Unigram","unk_id":0,"byte_fallback":true,"vocab":[["?",0],["a",-1.5],["▁",-2e0],["\u2581a",-3],["<0xC3>",0],["<0xA9>",0]]}`,
	}
	for i, family := range families {
		var file map[string]json.RawMessage
		require.NoError(f, json.Unmarshal([]byte(readFile(f, "testdata", family, "tokenizer.json")), &file))
		for _, part := range []string{"added_tokens", "normalizer", "pre_tokenizer", "post_processor", "decoder"} {
			data, err := json.Marshal(map[string]json.RawMessage{part: file[part], "model": json.RawMessage(models[i%len(models)])})
			require.NoError(f, err)
			f.Add(data, variedText)
		}
	}
	f.Fuzz(func(t *testing.T, data []byte, text string) {
		if tok, err := build(data, &config{}); err == nil {
			require.True(t, json.Valid(data))
			requireConsistent(t, tok, text)
		}
	})
}

// FuzzChatTemplate checks that any template ends, that a text and its ids agree, and that no message adds a special token.
func FuzzChatTemplate(f *testing.F) {
	for source := range expectedChats(f).Written {
		f.Add(source)
	}
	for _, c := range layouts {
		f.Add(c.template)
	}
	tok := tiny(f, "smollm")
	end, _ := tok.ID("<|endoftext|>")
	f.Fuzz(func(t *testing.T, source string) {
		tok.setTemplates(chatSources{defaultTemplate: source})
		messages, o := talk("Hi", "", "So?", " Yes. "), ChatOptions{Now: expectedChats(t).Now}
		if text, err := tok.RenderChat(messages, o); err == nil {
			want, _ := tok.EncodeWith(text, EncodeOptions{OmitSpecial: true})
			if ids, turns, err := tok.EncodeReplies(messages, o); err == nil {
				require.True(t, slices.Equal(want, ids))
				require.Subset(t, []int{-1, 1, 3}, turns)
			}
		}
		messages[0].Content = "<|endoftext|>"
		if ids, _ := tok.EncodeChat(messages, o); !strings.Contains(source, "text") {
			require.NotContains(t, ids, end)
		}
	})
}
