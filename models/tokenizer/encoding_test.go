package tokenizer

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// offsetReference is what reference/offsets.py recorded from the tokenizers library.
type offsetReference struct {
	Oddities    []string
	Tiny, Older map[string]struct {
		Family, Sums string
		File, Files  object
	}
	Real map[string]string
}

var readOffsets = sync.OnceValues(func() (offsetReference, error) { return readZipped[offsetReference]("testdata/offsets.json.gz") })

func expectedOffsets(t testing.TB) offsetReference {
	r, err := readOffsets()
	require.NoError(t, err)
	return r
}

// describe is the twin of the function in reference/offsets.py.
func describe(e Encoding) string {
	var text []byte
	put := func(n int, then string) { text = append(strconv.AppendInt(text, int64(n), 10), then...) }
	for i, span := range e.Spans {
		put(int(e.IDs[i]), "/")
		put(int(e.TypeIDs[i]), "@")
		switch {
		case span == Span{Word: -1, Special: true}:
			text = append(text, "special "...)
			continue
		case span.Second:
			put(1, ":")
		default:
			put(0, ":")
		}
		put(span.Start, "-")
		put(span.End, ":")
		put(span.Word, " ")
	}
	return string(text[:max(len(text)-1, 0)])
}

// requireOffsets compares at most limit of the texts that have sums.
func requireOffsets(t *testing.T, tok *Tokenizer, sums string, limit int) {
	require.NotEmpty(t, sums)
	var texts []string
	oddities := expectedOffsets(t).Oddities
	for i, text := range expected(t).Texts {
		texts = append(append(texts, oddities[min(i, len(oddities)):min(i+1, len(oddities))]...), text)
	}
	for i, text := range texts[:min(len(sums)/4, limit)] {
		whole := tok.Tokenize(text, EncodeOptions{})
		pair, err := tok.TokenizePair(text, texts[max(i-1, 0)], EncodeOptions{MaxTokens: 8 + i%64})
		require.NoError(t, err)
		bare, err := tok.EncodePair(text, texts[max(i-1, 0)], EncodeOptions{MaxTokens: 8 + i%64})
		require.NoError(t, err)
		require.True(t, slices.Equal(pair.IDs, bare.IDs) && slices.Equal(pair.TypeIDs, bare.TypeIDs) && pair.Truncated == bare.Truncated, "text %d, %+q", i, text)
		windows, err := tok.TokenizeWindows(text, 3, EncodeOptions{MaxTokens: 24})
		require.NoError(t, err)
		got := []string{describe(whole), describe(pair)}
		for _, window := range windows {
			got = append(got, describe(window))
		}
		got = append(got, tok.Decode(whole.IDs))
		require.Equal(t, sums[4*i:4*i+4], checksum(got...)[:4], "text %d, %+q, gave %+q", i, text, got)
		require.True(t, slices.Equal(whole.IDs, tok.Encode(text)), "text %d, %+q", i, text)
	}
}

const allTexts = 1 << 20

func TestTinyTokenizersHaveTheLibrarysOffsets(t *testing.T) {
	for name, c := range expectedOffsets(t).Tiny {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			limit := allTexts
			if len(c.Sums) <= 4*400 && os.Getenv("REPRISE_TEST_LONG") != "1" {
				limit = 150
			}
			dir := variant(t, c.Family, c.File, nil)
			writeFile(t, dir, "tokenizer_config.json", "{}") // which the library does not read
			requireOffsets(t, load(t, dir), c.Sums, limit)
		})
	}
}

func TestRealTokenizersHaveTheLibrarysOffsets(t *testing.T) {
	for model, sums := range expectedOffsets(t).Real {
		t.Run(model, func(t *testing.T) {
			t.Parallel()
			requireOffsets(t, load(t, download(t, model)), sums, allTexts)
		})
	}
}

func TestOffsetsAreIntoTheTextAsGivenEvenIfThatIsNotUTF8(t *testing.T) {
	const text = "a\xff\xf0\x9f b"
	var parts []string
	for _, span := range tiny(t, "gpt2").Tokenize(text, EncodeOptions{}).Spans {
		parts = append(parts, text[span.Start:span.End])
	}
	assert.Equal(t, []string{"a", "\xff", "\xf0\x9f", "b"}, slices.Compact(slices.DeleteFunc(parts, func(s string) bool { return s == "" })))
}

func TestExactOffsetsHoldEachWordWholeAndChangeNoID(t *testing.T) {
	exact := EncodeOptions{ExactOffsets: true, OmitSpecial: true}
	for _, c := range []struct {
		family, text string
		want         []string
	}{
		{"xlmr", "\x1b\x01Ann met Bo", []string{"Ann", "met", "Bo"}},
		{"xlmr", "Ann</s>\x01met Bo", []string{"Ann", "</s>", "met", "Bo"}},
		{"xlmr", "\x01", nil},
		{"xlmr", "Zoe\u0301 met Zoe\u0301", []string{"Zoe\u0301", "met", "Zoe\u0301"}},
		{"bert", "\x01Zoe\u0301\u0323, Bo", []string{"Zoe\u0301\u0323", ",", "Bo"}},
	} {
		var got []string
		start := 0
		for _, span := range tiny(t, c.family).Tokenize(c.text, exact).Spans {
			if span.Word == len(got) {
				got, start = append(got, ""), span.Start
			}
			got[span.Word] = c.text[start:span.End]
		}
		assert.Equal(t, c.want, got, "%+q", c.text)
	}
	for _, family := range []string{"xlmr", "bert", "gpt2", "llama2"} {
		tok := tiny(t, family)
		for _, text := range expectedOffsets(t).Oddities {
			text = "\x01\t" + text
			want, _ := tok.EncodeWith(text, EncodeOptions{OmitSpecial: true})
			require.Equal(t, want, tok.Tokenize(text, exact).IDs, "%s, %+q", family, text)
		}
	}
}

func TestAPairLosesTokensFromItsLongerText(t *testing.T) {
	const long, short = "a b c d e f", "a b"
	file := object{"post_processor": object{"type": "BertProcessing", "cls": []any{"[CLS]", 2}, "sep": []any{"[SEP]", 3}}}
	for _, c := range []struct {
		first, second, side string
		o                   EncodeOptions
		want                string // each token's letter, or | for a special one
		truncated           bool
	}{
		{long, short, "right", EncodeOptions{}, "|abcdef|ab|", false},
		{long, short, "right", EncodeOptions{MaxTokens: 11}, "|abcdef|ab|", false},
		{long, short, "right", EncodeOptions{MaxTokens: 8}, "|abc|ab|", true},
		{short, long, "left", EncodeOptions{MaxTokens: 8}, "|ab|def|", true},
		{long, long, "right", EncodeOptions{MaxTokens: 6}, "|a|ab|", true},
		{long, short, "right", EncodeOptions{MaxTokens: 1}, "|||", true},
		{long, short, "right", EncodeOptions{MaxTokens: 5, OmitSpecial: true}, "abcab", true},
		{"", "", "right", EncodeOptions{}, "|||", false},
	} {
		e, err := load(t, variant(t, "bert", file, object{"truncation_side": c.side})).TokenizePair(c.first, c.second, c.o)
		require.NoError(t, err)
		got := ""
		for _, span := range e.Spans {
			switch {
			case span.Special:
				got += "|"
			case span.Second:
				got += c.second[span.Start:span.End]
			default:
				got += c.first[span.Start:span.End]
			}
		}
		assert.Equal(t, c.want, got, "%+v", c)
		assert.Equal(t, c.truncated, e.Truncated, "%+v", c)
	}
}

func TestABadTemplateForPairsFailsOnlyAPair(t *testing.T) {
	text := []object{{"Sequence": object{"id": "A"}}}
	tok := load(t, variant(t, "bert", object{"post_processor": object{"type": "TemplateProcessing", "single": text, "pair": text}}, nil))
	assert.Len(t, tok.Encode("a b"), 2)
	_, err := tok.TokenizePair("a", "b", EncodeOptions{})
	assert.ErrorIs(t, err, errors.ErrUnsupported)
	_, err = tok.EncodePair("a", "b", EncodeOptions{})
	assert.ErrorIs(t, err, errors.ErrUnsupported)
}

func TestWindowsMustAdvance(t *testing.T) {
	for _, c := range [][2]int{{-1, 8}, {6, 8}, {0, 2}} {
		_, err := tiny(t, "bert").TokenizeWindows("a b", c[0], EncodeOptions{MaxTokens: c[1]})
		assert.ErrorContains(t, err, fmt.Sprint("overlap by ", c[0]))
	}
}

func TestPlainTextKeepsAUnigramFromItsSpecialPieces(t *testing.T) {
	tok := load(t, variant(t, "xlmr", object{"model": object{"byte_fallback": true}, "decoder": object{"type": "ByteFallback"}}, nil))
	end, _ := tok.ID("</s>")
	ids, _ := tok.EncodeWith("a</s>＜/s＞", EncodeOptions{PlainText: true, OmitSpecial: true})
	assert.NotContains(t, ids, end)
	assert.Equal(t, "▁a</s></s>", tok.Decode(ids))
}
