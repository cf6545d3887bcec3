package tokenizer

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// wordPiece cuts a word greedily into the longest tokens that it knows.
type wordPiece struct {
	starts    map[string]int32 // tokens for the start of a word
	continues map[string]int32 // the others, without their prefix
	unknown   int32
	maxRunes  int // in a word
	longest   int // bytes in a token
}

func newWordPiece(f *modelFile, unknown int32) (model, error) {
	if unknown == none || f.Prefix == nil || f.MaxWordLength == nil {
		return nil, errors.New("WordPiece needs unk_token, continuing_subword_prefix and max_input_chars_per_word")
	}
	m := &wordPiece{starts: f.Vocab, continues: map[string]int32{}, unknown: unknown, maxRunes: *f.MaxWordLength}
	for token, id := range f.Vocab {
		if len(token) > maxSought {
			return nil, fmt.Errorf("the token %.40q is over the limit of %d bytes", token, maxSought)
		}
		m.longest = max(m.longest, len(token))
		if rest, ok := strings.CutPrefix(token, *f.Prefix); ok {
			m.continues[rest] = id
		}
	}
	return m, nil
}

func (m *wordPiece) encode(ids []int32, word string, _ *scratch) []int32 {
	if utf8.RuneCountInString(word) > m.maxRunes {
		return append(ids, m.unknown)
	}
	before := len(ids)
	for tokens := m.starts; word != ""; tokens = m.continues {
		n := min(len(word), m.longest)
		for ; n > 0; n-- {
			if id, ok := tokens[word[:n]]; ok {
				ids = append(ids, id)
				break
			}
		}
		if n == 0 {
			return append(ids[:before], m.unknown)
		}
		word = word[n:]
	}
	return ids
}
