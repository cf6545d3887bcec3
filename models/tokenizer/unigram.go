package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// unigram cuts a word into the pieces whose scores have the greatest sum, by
// Viterbi's algorithm. It looks each candidate up in the vocabulary's own map: words are
// short, and a trie of 250,000 pieces would take longer to build than most programs save.
type unigram struct {
	ids          map[string]int32
	scores       []float64
	longest      [256]int // bytes in a piece that starts with each byte
	bytes        byteTokens
	unknown      int32
	unknownScore float64
}

// unknownPenalty is how far below the worst piece SentencePiece scores an unknown character.
const unknownPenalty = 10

func newUnigram(f *modelFile) (model, error) {
	v := f.Vocab
	switch {
	case v.pieces == nil:
		return nil, errors.New("the vocab of a Unigram must be a list of pieces and scores")
	case f.UnknownID == nil:
		return nil, unsupported("Unigram without an unk_id")
	case *f.UnknownID < 0 || int(*f.UnknownID) >= len(v.pieces):
		return nil, fmt.Errorf("the unk_id %d is not in the vocabulary", *f.UnknownID)
	}
	m := &unigram{
		ids: v.ids, scores: v.scores, bytes: newByteTokens(f),
		unknown: *f.UnknownID, unknownScore: slices.Min(v.scores) - unknownPenalty,
	}
	for _, piece := range v.pieces {
		if len(piece) > maxSought {
			return nil, fmt.Errorf("the token %.40q is over the limit of %d bytes", piece, maxSought)
		} else if piece != "" {
			m.longest[piece[0]] = max(m.longest[piece[0]], len(piece))
		}
	}
	return m, nil
}

// A path is the best way found to spell a word up to some byte, by its last piece.
type path struct {
	score      float64
	id, length int32 // the length is 0 until there is a way
}

func (m *unigram) encode(ids []int32, word string, s *scratch) []int32 {
	paths := m.search(word, s)
	first, firstPart := len(ids), len(s.parts)
	for end := len(word); end > 0; { // backwards
		id, start := paths[end].id, end-int(paths[end].length)
		if id == m.unknown { // a run of unknown characters is one token
			for start > 0 && paths[start].id == m.unknown {
				start -= int(paths[start].length)
			}
		}
		if known, ok := m.fused(id, word[start:end], s); ok {
			ids = append(ids, known)
			s.spelled(start, end)
		} else {
			for i := end - 1; i >= start; i-- {
				ids = append(ids, m.bytes[word[i]])
				s.spelled(start, end)
			}
		}
		end = start
	}
	slices.Reverse(ids[first:])
	slices.Reverse(s.parts[firstPart:])
	return ids
}

// fused returns the one token for a step of the best path, unless that is to be spelled in bytes.
func (m *unigram) fused(id int32, text string, s *scratch) (int32, bool) {
	if id != m.unknown {
		return id, true
	} else if id, ok := m.lookup(text, s); ok {
		return id, true
	}
	return id, !m.bytes.canSpell(text)
}

func (m *unigram) lookup(piece string, s *scratch) (int32, bool) {
	id, ok := m.ids[piece]
	return id, ok && (s.barred == nil || !s.barred(id))
}

// search returns the best path to each byte of a word. Of equals, that with the longer last piece wins.
func (m *unigram) search(word string, s *scratch) []path {
	s.paths = append(s.paths[:0], make([]path, len(word)+1)...)
	paths := s.paths
	offer := func(start, end int, id int32, score float64) {
		if score += paths[start].score; paths[end].length == 0 || score > paths[end].score {
			paths[end] = path{score, id, int32(end - start)}
		}
	}
	for start, r := range word {
		next := start + utf8.RuneLen(r)
		if id, ok := m.lookup(word[start:next], s); ok {
			offer(start, next, id, m.scores[id])
		} else {
			offer(start, next, m.unknown, m.unknownScore)
		}
		for end := next + 1; end <= min(len(word), start+m.longest[word[start]]); end++ {
			if end < len(word) && !utf8.RuneStart(word[end]) {
				continue
			}
			if id, ok := m.lookup(word[start:end], s); ok {
				offer(start, end, id, m.scores[id])
			}
		}
	}
	return paths
}

// readPieces reads a list of ["piece", score], which is known to be valid JSON. By hand,
// that is several times faster than through reflection.
func (v *savedVocabulary) readPieces(list string) error {
	rest := list[1:]
	skip := func(c byte) bool {
		for rest[0] <= ' ' {
			rest = rest[1:]
		}
		found := rest[0] == c
		if found {
			rest = rest[1:]
		}
		return found
	}
	for v.pieces = []string{}; !skip(']'); skip(',') {
		entry, piece, ok := rest, "", skip('[') && skip('"')
		if ok {
			piece, rest = cutString(rest)
			ok = skip(',')
		}
		number, after, _ := strings.Cut(rest, "]")
		score, err := parseScore(strings.TrimSpace(number))
		if !ok || err != nil {
			return fmt.Errorf("entry %d of the vocab is not a piece and a score: %.40s", len(v.pieces), strings.Join(strings.Fields(entry[:min(len(entry), 200)]), " "))
		}
		v.pieces, v.scores, rest = append(v.pieces, piece), append(v.scores, score), after
	}
	v.ids = make(map[string]int32, len(v.pieces))
	for id, piece := range v.pieces {
		v.ids[piece] = int32(id) // the later of two wins, as in the library
	}
	return nil
}

// cutString returns the value of a valid JSON string, which starts after its opening quote, and what follows it.
func cutString(s string) (value, rest string) {
	end, escaped := 0, false
	for ; s[end] != '"'; end++ {
		if s[end] == '\\' {
			end, escaped = end+1, true
		}
	}
	if !escaped && utf8.ValidString(s[:end]) {
		return strings.Clone(s[:end]), s[end+1:]
	}
	var unquoted string
	_ = json.Unmarshal([]byte(`"`+s[:end+1]), &unquoted)
	return unquoted, s[end+1:]
}

// parseScore reads a number as the tokenizers library does: its digits as an integer, rounded,
// and then scaled. That may be off in the last bit, which decides between equally good paths.
func parseScore(number string) (float64, error) {
	whole, fraction, _ := strings.Cut(number, ".")
	digits, err := strconv.ParseInt(whole+fraction, 10, 64)
	if err != nil || len(fraction) > 22 { // an exponent, or more digits than any program writes
		return strconv.ParseFloat(number, 64)
	}
	return float64(digits) / math.Pow10(len(fraction)), nil
}
