package models

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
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
	} {
		var words []taggedWord
		for i, label := range strings.Fields(labels) {
			words = append(words, taggedWord{start: 2 * i, end: 2*i + 2, Prediction: Prediction{Label: label}})
		}
		var got []string
		for _, e := range joinWords(text, words) {
			assert.Equal(t, text[e.Start:e.End], e.Text)
			got = append(got, e.Label+":"+e.Text)
		}
		assert.Equal(t, want, strings.Join(got, "|"), labels)
	}
}
