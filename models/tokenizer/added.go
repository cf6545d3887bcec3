package tokenizer

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// maxSought is the most bytes in a token that is looked for at each place in a
	// text, as added ones and WordPiece's are. Time is proportional to it.
	maxSought = 1024
	// maxAddedBytes bounds the matchers, which have a node for each byte.
	maxAddedBytes = 4 << 20
)

// An addedToken is found in the text as a whole, before the model sees it.
type addedToken struct {
	ID         int32  `json:"id"`
	Content    string `json:"content"`
	SingleWord bool   `json:"single_word"` // not found inside a word
	LStrip     bool   `json:"lstrip"`      // swallows the white space before it
	RStrip     bool   `json:"rstrip"`      // and after it
	Normalized bool   `json:"normalized"`  // looked for in the normalised text
	Special    bool   `json:"special"`
}

// A matcher is a trie of added tokens. Node 0 is the root.
type matcher struct {
	starts [256]bool
	edges  map[edge]int
	ends   map[int]*addedToken
}

type edge struct {
	from int
	by   byte
}

func (m *matcher) insert(spelling string, token *addedToken) {
	if spelling == "" {
		return
	}
	if m.edges == nil {
		m.edges, m.ends = map[edge]int{}, map[int]*addedToken{}
	}
	m.starts[spelling[0]] = true
	node := 0
	for _, b := range []byte(spelling) {
		e := edge{node, b}
		if m.edges[e] == 0 {
			m.edges[e] = len(m.edges) + 1
		}
		node = m.edges[e]
	}
	// Of two tokens that normalise alike, a special one wins, then the earlier.
	if old := m.ends[node]; old == nil || token.Special && !old.Special {
		m.ends[node] = token
	}
}

// A permit reports whether a token counts where it is spelled. A nil one allows all.
type permit func(token *addedToken, start, end int) bool

// find returns the leftmost token at or after from, the longest if there are several.
func (m *matcher) find(text string, from int, allowed permit) (token *addedToken, start, end int) {
	for start = from; start < len(text); start++ {
		if !m.starts[text[start]] {
			continue
		}
		node := 0
		for i := start; i < len(text); i++ {
			if node = m.edges[edge{node, text[i]}]; node == 0 {
				break
			}
			if found := m.ends[node]; found != nil && (allowed == nil || allowed(found, start, i+1)) {
				token, end = found, i+1
			}
		}
		if token != nil {
			return token, start, end
		}
	}
	return nil, 0, 0
}

// cut passes on, in order, the added tokens in p and the pieces between them.
// If plain is set, special tokens stay in the pieces.
func (m *matcher) cut(p piece, plain bool, allowed permit, token func(int32, piece), between func(piece)) {
	text, done := p.text, 0
	for from := 0; ; {
		found, start, end := m.find(text, from, allowed)
		if found == nil {
			break
		}
		from = end
		if plain && found.Special || found.SingleWord && touchesWord(text, start, end) {
			continue
		}
		if found.LStrip && done < end { // what the token before it has swallowed is not its own
			start = done + len(strings.TrimRightFunc(text[done:max(start, done)], unicode.IsSpace))
		}
		if found.RStrip {
			end = len(text) - len(strings.TrimLeftFunc(text[max(end, done):], unicode.IsSpace))
		}
		p.emit(done, start, between)
		token(found.ID, p.slice(start, end))
		done = end
	}
	p.emit(done, len(text), between)
}

func touchesWord(text string, start, end int) bool {
	before, _ := utf8.DecodeLastRuneInString(text[:start])
	after, _ := utf8.DecodeRuneInString(text[end:])
	return isWord(before) || isWord(after)
}
