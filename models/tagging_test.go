package models

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/reprise/reprise/models/tokenizer"
)

func TestWordsAreJoinedAsTheirLabelsSay(t *testing.T) {
	const text = " a b c d" // each word has the space before it, as in SentencePiece
	for labels, want := range map[string]string{
		"B-X I-X B-X I-X":     "X:a b|X:c d",
		"I-X I-Y O I-Y":       "X:a|Y:b|Y:d",
		"B-X E-X I-X S-X":     "X:a b|X:c|X:d",
		"U-X I-X L-X O":       "X:a|X:b c",
		"X X ZIP-CODE B-NO-1": "X:a b|ZIP-CODE:c|NO-1:d",
		"O O O O":             "",
		"b-x i-x o b-x":       "x:a b|x:d",
		"B_X M_X E_X S_X":     "X:a b c|X:d",
		"X-B X-I X_B O":       "X:a b|X:c",
		"B I B O":             "ENTITY:a b|ENTITY:c",
		"E-MAIL E-MAIL O URL": "E-MAIL:a b|URL:d",
		"B S S V":             "B:a|S:b c|V:d",
		"TYPE-A TYPE-B O O":   "TYPE-A:a|TYPE-B:b",
	} {
		var words []taggedWord
		for i, label := range strings.Fields(labels) {
			words = append(words, taggedWord{start: 2 * i, end: 2*i + 2, Prediction: Prediction{Label: label}})
		}
		var got []string
		for _, e := range joinWords(text, words, readTagScheme(slices.Compact(slices.Sorted(strings.FieldsSeq(labels))))) {
			assert.Equal(t, text[e.Start:e.End], e.Text)
			got = append(got, e.Label+":"+e.Text)
		}
		assert.Equal(t, want, strings.Join(got, "|"), labels)
	}
}

func TestWordsThatOnlySpacesPartAreDividedAtPunctuationAndInChinese(t *testing.T) {
	for tokens, want := range map[string]string{
		" (|Par|is|),":    " (|Paris|),",
		" l|'|Euro|pe":    " l|'|Europe",
		"我|住在|北京":         "我|住在|北京",
		"Sony|は|ト|\u3099": "Sony|は|ト\u3099",
		" |北京":            " 北京",
		"|(|a":            "(|a",
	} {
		var text string
		var e tokenizer.Encoding
		for token := range strings.SplitSeq(tokens, "|") {
			e.Spans, text = append(e.Spans, tokenizer.Span{Start: len(text), End: len(text) + len(token)}), text+token
		}
		words, _ := findWords(text, []tokenizer.Encoding{e}, 0, true)
		var got []string
		for _, w := range words {
			got = append(got, text[w.start:w.end])
		}
		assert.Equal(t, want, strings.Join(got, "|"))
	}
}
