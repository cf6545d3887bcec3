package tokenizer

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// Byte-level vocabularies spell each byte as one visible character: itself in
// Latin-1 if that is visible, and otherwise the next unused one from U+0100 on.
var byteToRune, runeToByte = func() (to [256]rune, from map[rune]byte) {
	from = map[rune]byte{}
	spare := rune(len(to))
	for b := range to {
		r := rune(b)
		if r == ' ' || !unicode.IsPrint(r) {
			r = spare
			spare++
		}
		to[b], from[r] = r, byte(b)
	}
	return to, from
}()

// gpt2Words is the expression that a ByteLevel pre-tokenizer splits by.
const gpt2Words = `'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`

// readByteLevel reads the settings that ByteLevel has as a pre-tokenizer, and to no effect as a decoder.
func readByteLevel(c component) (addPrefix, useRegex bool, err error) {
	useRegex = true
	err = c.read(fields{"add_prefix_space": &addPrefix, "use_regex": &useRegex, "trim_offsets": ignored()})
	return addPrefix, useRegex, err
}

func newByteLevelSplitter(c component) (splitter, error) {
	addPrefix, useRegex, err := readByteLevel(c)
	if err != nil {
		return nil, err
	}
	s := splitter(func(p piece, word func(piece)) {
		if addPrefix && !strings.HasPrefix(p.text, " ") {
			p = p.prepend(" ")
		}
		word(p)
	})
	if useRegex {
		find, err := findRegex(gpt2Words)
		if err != nil {
			return nil, err
		}
		s = s.then(splitAt(find, isolated))
	}
	spell := eachCharacter(spellBytes)
	return s.then(func(p piece, word func(piece)) { word(spell(p)) }), nil
}

func spellBytes(text string) string {
	spelled := make([]byte, 0, 64)
	for i := range len(text) {
		spelled = utf8.AppendRune(spelled, byteToRune[text[i]])
	}
	return string(spelled)
}

// unspellBytes undoes spellBytes. A token with any other character is an added
// one, and stands for itself.
func unspellBytes(token string) string {
	text := make([]byte, 0, 64)
	for _, r := range token {
		b, ok := runeToByte[r]
		if !ok {
			return token
		}
		text = append(text, b)
	}
	return string(text)
}
