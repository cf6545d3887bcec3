package grammar

import (
	"bytes"
	"slices"
	"unicode/utf8"

	"github.com/reprise/reprise/models/internal/prefix"
	"github.com/reprise/reprise/models/tokenizer"
)

// A Vocabulary is a tokenizer's tokens, indexed for a [Matcher]. Make one for each model.
// It never changes, so any number of goroutines may use it.
type Vocabulary struct {
	tokens  [][]byte  // by id; empty for one that is never text
	single  [256]bool // the bytes that are tokens by themselves
	longest int       // in bytes

	// Plain tokens are whole characters that a string need not escape. They are nearly
	// all, and in most strings only their length matters, so they have a trie of their own.
	plain, others trie
	plainByLength []bitset // [n] has those of at most n characters
	plainLonger   []int32  // the ids of the few that are longer than any of those

	quoting []int32 // the tokens with a quote, which alone can end a key
}

// maxIndexedLength bounds plainByLength.
const maxIndexedLength = 32

// NewVocabulary indexes a tokenizer's tokens.
func NewVocabulary(t *tokenizer.Tokenizer) *Vocabulary {
	tokens := make([][]byte, t.Size())
	for id := range tokens {
		tokens[id] = t.Bytes(int32(id))
	}
	return newVocabulary(tokens)
}

func newVocabulary(tokens [][]byte) *Vocabulary {
	v := &Vocabulary{tokens: tokens}
	for _, token := range tokens {
		if len(token) == 1 {
			v.single[token[0]] = true
		}
	}
	for range maxIndexedLength + 1 {
		v.plainByLength = append(v.plainByLength, newBitset(len(tokens)))
	}
	// Part of a character is a dead end unless every byte that may follow is a token.
	wholeOnly := slices.Contains(v.single[0x80:0xC0], false)
	var plain, others []int32
	for i, token := range tokens {
		id, whole := int32(i), utf8.Valid(token)
		switch v.longest = max(v.longest, len(token)); {
		case len(token) == 0 || wholeOnly && !whole:
			tokens[id] = nil
		case !whole || bytes.ContainsFunc(token, func(c rune) bool { return c < ' ' || c == '"' || c == '\\' }):
			if others = append(others, id); bytes.IndexByte(token, '"') >= 0 {
				v.quoting = append(v.quoting, id)
			}
		default:
			plain = append(plain, id)
			if length := utf8.RuneCount(token); length <= maxIndexedLength {
				v.plainByLength[length].add(id)
			} else {
				v.plainLonger = append(v.plainLonger, id)
			}
		}
	}
	for n, set := range v.plainByLength[1:] {
		for i, word := range v.plainByLength[n] {
			set[i] |= word
		}
	}
	if wholeOnly {
		clear(v.single[utf8.RuneSelf:])
	}
	v.plain, v.others = newTrie(tokens, plain), newTrie(tokens, others)
	return v
}

// plainWithin returns a new set of the plain tokens of at most so many characters.
func (v *Vocabulary) plainWithin(length int32) bitset {
	set := slices.Clone(v.plainByLength[min(length, maxIndexedLength)])
	if length > maxIndexedLength {
		for _, id := range v.plainLonger {
			if token := v.tokens[id]; len(token) <= int(length) || utf8.RuneCount(token) <= int(length) {
				set.add(id)
			}
		}
	}
	return set
}

// A trie has a node for each beginning of a token, depth first, so that walking it is one loop.
type trie []trieNode

type trieNode struct {
	token int32 // the one that ends here, or -1
	end   int32 // the index after the node's descendants
	depth int32 // the bytes before this one
	b     byte
}

func newTrie(tokens [][]byte, ids []int32) (t trie) {
	slices.SortFunc(ids, func(a, b int32) int { return bytes.Compare(tokens[a], tokens[b]) })
	var (
		path     []int // the nodes of the last token
		previous []byte
	)
	leave := func(depth int) {
		for _, i := range path[depth:] {
			t[i].end = int32(len(t))
		}
		path = path[:depth]
	}
	for _, id := range ids {
		token := tokens[id]
		leave(min(prefix.Shared(previous, token), len(token)-1)) // two tokens with the same bytes get a node each
		for depth := len(path); depth < len(token); depth++ {
			path, t = append(path, len(t)), append(t, trieNode{token: -1, depth: int32(depth), b: token[depth]})
		}
		t[len(t)-1].token, previous = id, token
	}
	leave(0)
	return t
}

// A bitset is a set of token ids.
type bitset []uint64

func newBitset(size int) bitset { return make(bitset, (size+63)/64) }

func (s bitset) add(id int32)      { s[id/64] |= 1 << (id % 64) }
func (s bitset) has(id int32) bool { return s[id/64]&(1<<(id%64)) != 0 }
