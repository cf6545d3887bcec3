package tokenizer

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// bpe starts from a word's characters and merges neighbours, always the pair
// that was learned first, and the leftmost of equals.
type bpe struct {
	ids          map[string]int32
	merges       map[[2]int32]merge
	bytes        byteTokens
	unknown      int32
	fuseUnknown  bool
	ignoreMerges bool // a word that is a token is not cut at all
}

type merge struct{ rank, id int32 }

func newBPE(f *modelFile, unknown int32) (model, error) {
	switch {
	case f.Dropout != 0:
		return nil, unsupported("BPE with dropout")
	case f.Prefix != nil && *f.Prefix != "":
		return nil, unsupported("BPE with a continuing_subword_prefix")
	case f.Suffix != "":
		return nil, unsupported("BPE with an end_of_word_suffix")
	}
	m := &bpe{
		ids: f.Vocab.ids, merges: make(map[[2]int32]merge, len(f.Merges)),
		bytes: newByteTokens(f), unknown: unknown, fuseUnknown: f.FuseUnknown, ignoreMerges: f.IgnoreMerges,
	}
	for rank, saved := range f.Merges {
		left, right := mergeParts(saved)
		if left == "" || right == "" {
			return nil, fmt.Errorf("merge %d is not a pair of tokens: %.40v", rank, saved)
		}
		a, hasLeft := f.Vocab.ids[left]
		b, hasRight := f.Vocab.ids[right]
		id, hasBoth := f.Vocab.ids[left+right]
		if !hasLeft || !hasRight || !hasBoth {
			return nil, fmt.Errorf("merge %d, of %q and %q, needs a token that is not in the vocabulary", rank, left, right)
		}
		m.merges[[2]int32{a, b}] = merge{int32(rank), id}
	}
	return m, nil
}

// mergeParts reads a merge in either saved form.
func mergeParts(saved any) (left, right string) {
	switch saved := saved.(type) {
	case string:
		left, right, _ = strings.Cut(saved, " ")
	case []any:
		if len(saved) == 2 {
			left, _ = saved[0].(string)
			right, _ = saved[1].(string)
		}
	}
	return left, right
}

// A link joins a token to its neighbours that have not been merged away.
type link struct{ previous, next int32 }

func (m *bpe) encode(ids []int32, word string, s *scratch) []int32 {
	if m.ignoreMerges {
		if id, ok := m.ids[word]; ok {
			s.spelled(0, len(word))
			return append(ids, id)
		}
	}
	start := len(ids)
	ids = m.appendCharacters(ids, word, s)
	return ids[:start+len(m.merge(ids[start:], s))]
}

// appendCharacters appends the tokens that merging starts from. As in the
// tokenizers library, an unknown token waits for the next known character, and
// where there is no unknown token the character is dropped.
func (m *bpe) appendCharacters(ids []int32, word string, s *scratch) []int32 {
	done, waiting := 0, 0 // bytes
	put := func(id int32, size int) {
		ids = append(ids, id)
		s.spelled(done, done+size)
		done += size
	}
	for i, r := range word {
		char := word[i : i+utf8.RuneLen(r)]
		id, known := m.ids[char]
		if !known && m.bytes.canSpell(char) {
			for _, b := range []byte(char) {
				put(m.bytes[b], 1)
			}
			continue
		}
		if waiting > 0 && (known || !m.fuseUnknown) {
			put(m.unknown, waiting)
			waiting = 0
		}
		if known {
			put(id, len(char))
		} else if m.unknown != none {
			waiting += len(char)
		}
	}
	if waiting > 0 {
		put(m.unknown, waiting)
	}
	return ids
}

// merge merges ids in place, in O(n log n) time: a word may be a whole document.
func (m *bpe) merge(ids []int32, s *scratch) []int32 {
	n := int32(len(ids))
	s.links = slices.Grow(s.links[:0], len(ids))[:n]
	links := s.links
	mergeAt := func(i int32) (merge, bool) {
		if i == none || links[i].next == n {
			return merge{}, false
		}
		found, ok := m.merges[[2]int32{ids[i], ids[links[i].next]}]
		return found, ok
	}
	offer := func(i int32) {
		if found, ok := mergeAt(i); ok {
			s.queue.push(found.rank, i)
		}
	}
	for i := range n {
		links[i] = link{i - 1, i + 1}
		offer(i)
	}
	for len(s.queue) > 0 {
		rank, i := s.queue.pop()
		found, ok := mergeAt(i)
		if !ok || found.rank != rank {
			continue // one of the pair has since been merged
		}
		right := links[i].next
		ids[i], ids[right] = found.id, none
		links[i].next = links[right].next
		if next := links[i].next; next < n {
			links[next].previous = i
		}
		offer(links[i].previous)
		offer(i)
	}
	if s.measure {
		parts := s.parts[len(s.parts)-len(ids):]
		s.parts = s.parts[:len(s.parts)-len(ids)]
		for i := int32(0); i < n; i = links[i].next {
			s.spelled(parts[i].start, parts[links[i].next-1].end)
		}
	}
	return slices.DeleteFunc(ids, func(id int32) bool { return id == none })
}

// A queue is a binary heap of possible merges, by rank and then position.
// container/heap would allocate for each entry.
type queue []uint64

func (q *queue) push(rank, position int32) {
	h := append(*q, uint64(rank)<<32|uint64(position))
	for i := len(h) - 1; i > 0 && h[i] < h[(i-1)/2]; i = (i - 1) / 2 {
		h[i], h[(i-1)/2] = h[(i-1)/2], h[i]
	}
	*q = h
}

func (q *queue) pop() (rank, position int32) {
	h, last := *q, len(*q)-1
	least := h[0]
	h[0], h = h[last], h[:last]
	for i, child := 0, 1; child < last; i, child = child, 2*child+1 {
		if child+1 < last && h[child+1] < h[child] {
			child++
		}
		if h[i] <= h[child] {
			break
		}
		h[i], h[child] = h[child], h[i]
	}
	*q = h
	return int32(least >> 32), int32(least)
}
