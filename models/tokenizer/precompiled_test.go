package tokenizer

import (
	"encoding/binary"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// oneRule returns a precompiled_charsmap whose trie leads from "a" to the replacement at an offset.
func oneRule(offset uint32, replacements string) []byte {
	trie := make([]uint32, 128)
	trie['a'], trie['a'^1] = 'a'|1<<8|1<<10, leafBit|offset
	saved, _ := binary.Append(binary.LittleEndian.AppendUint32(nil, uint32(4*len(trie))), binary.LittleEndian, trie)
	return append(saved, replacements...)
}

func TestADamagedCharsMapIsRefused(t *testing.T) {
	good := oneRule(0, "é\x00")
	m, err := readCharsMap(good)
	require.NoError(t, err)
	assert.Equal(t, "bénéné", m.normalize(piece{text: "banana"}).text)

	for _, c := range []struct {
		saved any
		want  string
	}{
		{"not base 64!", "base64"},
		{good[:3], "cut short"},
		{good[:100], "a trie of 512 bytes"},
		{oneRule(3, "é\x00"), "points outside"},
		{oneRule(1, "é\x00"), "not UTF-8"},
		{oneRule(0, strings.Repeat("a", maxReplacement+1)), "limit of 64 bytes"},
	} {
		_, err := Load(variant(t, "xlmr", object{"normalizer": object{"type": "Precompiled", "precompiled_charsmap": c.saved}}, nil))
		assert.ErrorContains(t, err, "precompiled_charsmap")
		assert.ErrorContains(t, err, c.want)
	}
}

func FuzzCharsMap(f *testing.F) {
	f.Add(oneRule(0, "é\x00"), variedText)
	f.Add(oneRule(0, "\x00"), "aa\u0301 banana")
	tok := tiny(f, "xlmr")
	f.Fuzz(func(t *testing.T, saved []byte, text string) {
		if m, err := readCharsMap(saved); err == nil {
			tok.normalizer = m.normalize
			requireConsistent(t, tok, text)
		}
	})
}
