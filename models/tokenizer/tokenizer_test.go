package tokenizer

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestInvalidUTF8IsReadAsPythonReadsIt(t *testing.T) {
	// Each second string is bytes.decode(errors="replace") of the first.
	cases := [][2]string{
		{"a\xffb", "a�b"}, {"\xff\xfe", "��"}, {"caf\xe9", "caf�"}, {"\xf0\x9f\x98 x", "� x"},
		{"\xe4\xb8", "�"}, {"\xed\xa0\x80", "���"}, {"\xc0\xaf", "��"}, {"\xf4\x90\x80\x80", "����"},
	}
	for _, family := range families {
		tok := tiny(t, family)
		for _, c := range cases {
			assert.Equal(t, tok.Encode(c[1]), tok.Encode(c[0]), "%s: %q", family, c[0])
		}
	}
}

func TestTruncationKeepsTheTemplateAndIsReported(t *testing.T) {
	tok := tiny(t, "bert")
	for _, c := range []struct {
		options   EncodeOptions
		want      string
		truncated bool
	}{
		{EncodeOptions{}, "[CLS] a b c [SEP]", false},
		{EncodeOptions{MaxTokens: 5}, "[CLS] a b c [SEP]", false},
		{EncodeOptions{MaxTokens: 4}, "[CLS] a b [SEP]", true},
		{EncodeOptions{MaxTokens: 1}, "[CLS] [SEP]", true},
		{EncodeOptions{MaxTokens: 2, OmitSpecial: true}, "a b", true},
	} {
		ids, truncated := tok.EncodeWith("a b c", c.options)
		assert.Equal(t, c.want, tok.Decode(ids))
		assert.Equal(t, c.truncated, truncated, c.want)
	}
}

func TestVocabularyIsLookedUpByRoleTokenAndID(t *testing.T) {
	tok := tiny(t, "qwen")
	eos, ok := tok.Special(EOS)
	assert.True(t, ok)
	assert.EqualValues(t, 2, eos)
	token, _ := tok.Token(eos)
	assert.Equal(t, "<|im_end|>", token)
	id, _ := tok.ID("<think>")
	assert.EqualValues(t, 700, id)
	assert.Equal(t, 701, tok.Size())

	_, ok = tok.Special(BOS)
	assert.False(t, ok)
	_, ok = tok.ID("not a token")
	assert.False(t, ok)
	assert.Equal(t, "<think>", tok.Decode([]int32{-1, 700, 701}))
}

// longWords are the inputs on which a careless tokenizer takes quadratic time.
func longWords(size int) map[string]string {
	words := map[string]string{}
	for name, unit := range map[string]string{
		"one letter": "a", "letters": "thequickbrownfox", "digits": "1234567890", "spaces": " ", "lines": " \n",
		"ideographs": "今天天气", "marks": "\u0301\u0323", "cut tokens": "<|im_", "tokens": "<|im_end|>",
	} {
		words[name] = strings.Repeat(unit, size/len(unit))
	}
	return words
}

// At this size, quadratic time would outlast the test's time limit.
func TestAMegabyteWithoutBreaksSurvivesTheRoundTrip(t *testing.T) {
	for family, names := range map[string][]string{"llama3": {"spaces", "letters"}, "llama2": {"one letter"}, "smollm": {"digits"}} {
		tok := tiny(t, family)
		for _, name := range names {
			text := longWords(1 << 20)[name]
			got := tok.DecodeWith(tok.Encode(text), DecodeOptions{SkipSpecial: true})
			assert.True(t, text == got, "%s: %s", family, name)
		}
	}
}

func TestGoroutinesShareATokenizer(t *testing.T) {
	alone, shared := tiny(t, "qwen"), tiny(t, "qwen")
	texts := expected(t).Texts[:50]
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			for _, text := range texts {
				assert.Equal(t, observe(alone, text), observe(shared, text))
				chat, err := shared.RenderChat([]Message{{Role: "user", Content: text, Trusted: true}}, ChatOptions{})
				assert.NoError(t, err)
				assert.Equal(t, "<|im_start|>user\n"+text+"<|im_end|>\n", chat)
			}
		})
	}
	group.Wait()
}

// BenchmarkLongWords shows time near-linear: each rate should be alike at both sizes.
func BenchmarkLongWords(b *testing.B) {
	for _, family := range families {
		tok := tiny(b, family)
		for label, size := range map[string]int{"64KiB": 64 << 10, "1MiB": 1 << 20} {
			for name, text := range longWords(size) {
				b.Run(family+"/"+name+"/"+label, func(b *testing.B) {
					b.SetBytes(int64(len(text)))
					for b.Loop() {
						tok.Encode(text)
					}
				})
			}
		}
	}
}

func BenchmarkRealModels(b *testing.B) {
	text := strings.Repeat("The ferry left at dawn, and nobody on the pier noticed that the lamp was still burning. ", 100)
	for _, model := range append(slices.Sorted(maps.Keys(expected(b).Real)), "FacebookAI/xlm-roberta-base") {
		dir := download(b, model)
		b.Run(model+"/load", func(b *testing.B) {
			for b.Loop() {
				_, err := Load(dir)
				require.NoError(b, err)
			}
		})
		b.Run(model+"/encode", func(b *testing.B) {
			tok := load(b, dir)
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				tok.Encode(text)
			}
		})
	}
}
