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
	m := &wordPiece{starts: f.Vocab.ids, continues: map[string]int32{}, unknown: unknown, maxRunes: *f.MaxWordLength}
	for token, id := range f.Vocab.ids {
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

func (m *wordPiece) encode(ids []int32, word string, s *scratch) []int32 {
	if utf8.RuneCountInString(word) > m.maxRunes {
		s.spelled(0, len(word))
		return append(ids, m.unknown)
	}
	before, partsBefore := len(ids), len(s.parts)
	for start, tokens := 0, m.starts; start < len(word); tokens = m.continues {
		end := min(len(word), start+m.longest)
		for ; end > start; end-- {
			if id, ok := tokens[word[start:end]]; ok {
				ids = append(ids, id)
				break
			}
		}
		if end == start {
			s.parts = s.parts[:partsBefore]
			s.spelled(0, len(word))
			return append(ids[:before], m.unknown)
		}
		s.spelled(start, end)
		start = end
	}
	return ids
}
