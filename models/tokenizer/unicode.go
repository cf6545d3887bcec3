package tokenizer

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// isWord is \w as Unicode defines it.
func isWord(r rune) bool {
	return unicode.In(inUnicode16(r), unicode.L, unicode.M, unicode.Nd, unicode.Nl, unicode.Pc,
		unicode.Other_Alphabetic, unicode.Join_Control)
}

// isPunctuation includes ASCII's symbols, such as $ and +.
func isPunctuation(r rune) bool {
	if r < utf8.RuneSelf {
		return unicode.IsPunct(r) || unicode.IsSymbol(r)
	}
	return unicode.IsPunct(inUnicode8(r))
}

func isControl(r rune) bool {
	if r < utf8.RuneSelf {
		return r != '\t' && r != '\n' && r != '\r' && unicode.IsControl(r)
	}
	return unicode.In(inUnicode8(r), unicode.Cc, unicode.Cf, unicode.Co)
}

func isAccent(r rune) bool { return r > unicode.MaxLatin1 && unicode.Is(unicode.Mn, inUnicode8(r)) }
func isMark(r rune) bool   { return unicode.IsMark(inUnicode9(r)) }
func isNumber(r rune) bool { return unicode.IsNumber(inUnicode16(r)) }

// ideographs are the characters that BERT makes words of their own.
var ideographs = &unicode.RangeTable{
	R16: []unicode.Range16{
		{Lo: 0x3400, Hi: 0x4DBF, Stride: 1},
		{Lo: 0x4E00, Hi: 0x9FFF, Stride: 1},
		{Lo: 0xF900, Hi: 0xFAFF, Stride: 1},
	},
	R32: []unicode.Range32{
		{Lo: 0x20000, Hi: 0x2A6DF, Stride: 1},
		{Lo: 0x2A700, Hi: 0x2B81F, Stride: 1},
		{Lo: 0x2B920, Hi: 0x2CEAF, Stride: 1}, // the library's bound; the block starts at 0x2B820
		{Lo: 0x2F800, Hi: 0x2FA1F, Stride: 1},
	},
}

func isIdeograph(r rune) bool { return r > unicode.MaxLatin1 && unicode.Is(ideographs, r) }

// lowercase maps each character alone, so a final Σ becomes σ. U+0130 is the one
// character whose lower case is two.
func lowercase(s string) string {
	return strings.Map(toLower, strings.ReplaceAll(s, "\u0130", "i\u0307"))
}

// without returns a normalizer that deletes some characters.
func without(drop func(rune) bool) normalizer {
	return eachCharacter(func(s string) string {
		return strings.Map(func(r rune) rune {
			if drop(r) {
				return -1
			}
			return r
		}, s)
	})
}

// repairUTF8 puts one U+FFFD for each stray byte and for each character that is
// cut short, as Unicode recommends and Python and Rust do.
func repairUTF8(s string) string {
	if utf8.ValidString(s) {
		return s
	}
	var out strings.Builder
	for s != "" {
		r, n := decodeLossy(s)
		out.WriteRune(r)
		s = s[n:]
	}
	return out.String()
}

// decodeLossy returns the first character of repairUTF8(s), and the bytes of s that it stands for.
func decodeLossy(s string) (r rune, n int) {
	if r, n = utf8.DecodeRuneInString(s); r == utf8.RuneError && n == 1 {
		for n < len(s) && !utf8.FullRuneInString(s[:n+1]) {
			n++
		}
	}
	return r, n
}

// unfinished returns where a character starts that more bytes could complete,
// or len(s) if there is none.
func unfinished(s string) int {
	for i := max(0, len(s)-utf8.UTFMax+1); i < len(s); i++ {
		if !utf8.FullRuneInString(s[i:]) {
			return i
		}
	}
	return len(s)
}
