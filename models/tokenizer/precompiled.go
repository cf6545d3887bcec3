package tokenizer

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/rivo/uniseg"
)

// A charsMap is SentencePiece's table of replacements, which is usually NFKC and some
// rules for white space. It is saved as the length of a double-array trie, the trie,
// and the replacements, each ended by a zero byte.
type charsMap struct {
	trie         []unit
	replacements string
}

// A unit is a node of the trie, in the layout of the darts-clone library.
// One whose top bit is set is a leaf instead, and holds a replacement's offset.
type unit uint32

const leafBit = 1 << 31

func (u unit) hasLabel(b byte) bool { return u&(leafBit|0xFF) == unit(b) }
func (u unit) hasLeaf() bool        { return u&(leafBit|1<<8) == 1<<8 }
func (u unit) offset() int          { return int(u >> 10 << (u & (1 << 9) >> 6)) }
func (u unit) value() int           { return int(u &^ leafBit) }

// maxReplacement is the most bytes that replace a character. NFKC's longest has 33.
const maxReplacement = 64

func newPrecompiled(c component) (normalizer, error) {
	var saved []byte // from base 64
	if err := c.read(fields{"precompiled_charsmap": &saved}); err != nil || len(saved) == 0 {
		return chain(nil), err
	}
	m, err := readCharsMap(saved)
	if err != nil {
		return nil, fmt.Errorf("%s: the precompiled_charsmap is damaged: %w", c.kind, err)
	}
	return m.normalize, nil
}

func readCharsMap(saved []byte) (*charsMap, error) {
	if len(saved) < 8 {
		return nil, errors.New("it is cut short")
	}
	size, saved := binary.LittleEndian.Uint32(saved), saved[4:]
	if size == 0 || size%4 != 0 || int64(size) > int64(len(saved)) {
		return nil, fmt.Errorf("it states a trie of %d bytes, and has %d in all", size, len(saved))
	}
	m := &charsMap{make([]unit, size/4), string(saved[size:])}
	for i := range m.trie {
		m.trie[i] = unit(binary.LittleEndian.Uint32(saved[4*i:]))
	}
	for i, u := range m.trie {
		if !u.hasLeaf() {
			continue
		}
		leaf := i ^ u.offset()
		if leaf >= len(m.trie) || m.trie[leaf].value() >= len(m.replacements) {
			return nil, errors.New("its trie points outside it")
		}
		if text := m.replacement(leaf); len(text) > maxReplacement || !utf8.ValidString(text) {
			return nil, fmt.Errorf("a replacement is not UTF-8 within the limit of %d bytes", maxReplacement)
		}
	}
	return m, nil
}

func (m *charsMap) replacement(leaf int) string {
	text, _, _ := strings.Cut(m.replacements[m.trie[leaf].value():], "\x00")
	return text
}

// find returns the replacement for the shortest start of text that has one.
func (m *charsMap) find(text string) (string, bool) {
	at := m.trie[0].offset()
	for i := 0; i < len(text) && text[i] != 0; i++ {
		if at ^= int(text[i]); at >= len(m.trie) || !m.trie[at].hasLabel(text[i]) {
			break
		}
		u := m.trie[at]
		if at ^= u.offset(); u.hasLeaf() {
			return m.replacement(at), true
		}
	}
	return "", false
}

// normalize follows the tokenizers library, where SentencePiece itself takes the longest match:
// a short grapheme cluster is replaced as a whole, and any other a character at a time.
func (m *charsMap) normalize(p piece) piece {
	const longCluster = 6 // bytes
	chars := make([]character, 0, utf8.RuneCountInString(p.text))
	for rest := p.text; rest != ""; {
		cluster := firstCluster(rest)
		rest = rest[len(cluster):]
		if len(cluster) < longCluster {
			if replacement, ok := m.find(cluster); ok {
				chars = appendReplacement(chars, replacement, utf8.RuneCountInString(cluster))
				continue
			}
		}
		for i, r := range cluster {
			if replacement, ok := m.find(cluster[i : i+utf8.RuneLen(r)]); ok {
				chars = appendReplacement(chars, replacement, 1)
			} else {
				chars = append(chars, character{r: r, replaces: 1})
			}
		}
	}
	return p.rewritten(chars)
}

func firstCluster(text string) string {
	if len(text) == 1 || text[0] != '\r' && text[0]|text[1] < utf8.RuneSelf {
		return text[:1]
	}
	cluster, _, _, _ := uniseg.FirstGraphemeClusterInString(text, -1)
	return cluster
}

// appendReplacement pairs the new characters with the old ones, and gives any old ones
// that remain to the last. At the start of a text there may be no last: the library then
// loses count of them, and its offsets are that much early. So are these, without ExactOffsets.
func appendReplacement(chars []character, replacement string, old int) []character {
	for _, r := range replacement {
		chars = append(chars, character{r: r, replaces: int32(min(old, 1))})
		old = max(old-1, 0)
	}
	if len(chars) > 0 {
		chars[len(chars)-1].replaces += int32(old)
	}
	return chars
}
