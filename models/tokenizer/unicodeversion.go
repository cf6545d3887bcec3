package tokenizer

import (
	"sort"
	"unicode"

	"golang.org/x/text/unicode/rangetable"
)

// The tokenizers library takes its character data from three versions of
// Unicode, and ids depend on each. This file bends Go's tables to agree with them.
var (
	unicode8  = rangetable.Assigned("8.0.0")  // punctuation, controls and BERT's accents
	unicode9  = rangetable.Assigned("9.0.0")  // normal forms and marks
	unicode16 = rangetable.Assigned("16.0.0") // letters, numbers and case
)

// A character of each category, to be asked about in place of another.
const (
	aLetter      = 'ª'
	aDigit       = '٠'
	anAccent     = '\u0300'
	aSpacingMark = '\u0903'
	aPunctuation = '¡'
	unassigned   = '\uffff'
)

// inUnicode8 returns a character whose category is the one that r had in Unicode 8.
func inUnicode8(r rune) rune {
	switch r {
	case 0x166D, 0x111C9:
		return aPunctuation
	case 0x1734:
		return anAccent
	case 0x1885, 0x1886:
		return aLetter
	case 0xA9BD:
		return aSpacingMark
	}
	if r > unicode.MaxLatin1 && !unicode.Is(unicode8, r) {
		return unassigned
	}
	return r
}

// inUnicode9 is the same for Unicode 9, as far as marks go.
func inUnicode9(r rune) rune {
	switch {
	case r == 0x1CF2, r == 0x1CF3:
		return aSpacingMark
	case r == 0x111C9, r > unicode.MaxLatin1 && !unicode.Is(unicode9, r):
		return unassigned
	}
	return r
}

// inUnicode16 is the same for Unicode 16, as far as letters, marks and numbers go.
func inUnicode16(r rune) rune {
	const firstChange = 0x0800
	if r < firstChange {
		return r
	}
	if !unicode.Is(unicode16, r) {
		return unassigned
	}
	i := sort.Search(len(since15), func(i int) bool { return since15[i].last >= r })
	if i < len(since15) && since15[i].first <= r {
		return since15[i].like
	}
	return r
}

// since15 lists, in order, what Unicode 16 has beyond the Unicode 15.0 of Go 1.26.
var since15 = []struct{ first, last, like rune }{
	{0x0897, 0x0897, anAccent}, {0x1C89, 0x1C8A, aLetter}, {0xA7CB, 0xA7CD, aLetter},
	{0xA7DA, 0xA7DC, aLetter}, {0x105C0, 0x105F3, aLetter}, {0x10D40, 0x10D49, aDigit},
	{0x10D4A, 0x10D65, aLetter}, {0x10D69, 0x10D6D, anAccent}, {0x10D6F, 0x10D85, aLetter},
	{0x10EC2, 0x10EC4, aLetter}, {0x10EFC, 0x10EFC, anAccent}, {0x11380, 0x113B7, aLetter},
	{0x113B8, 0x113D0, anAccent}, {0x113D1, 0x113D1, aLetter}, {0x113D2, 0x113D2, anAccent},
	{0x113D3, 0x113D3, aLetter}, {0x113E1, 0x113E2, anAccent}, {0x116D0, 0x116E3, aDigit},
	{0x11BC0, 0x11BE0, aLetter}, {0x11BF0, 0x11BF9, aDigit}, {0x11F5A, 0x11F5A, anAccent},
	{0x13460, 0x143FA, aLetter}, {0x16100, 0x1611D, aLetter}, {0x1611E, 0x1612F, anAccent},
	{0x16130, 0x16139, aDigit}, {0x16D40, 0x16D6C, aLetter}, {0x16D70, 0x16D79, aDigit},
	{0x18CFF, 0x18CFF, aLetter}, {0x1CCF0, 0x1CCF9, aDigit}, {0x1E5D0, 0x1E5ED, aLetter},
	{0x1E5EE, 0x1E5EF, anAccent}, {0x1E5F0, 0x1E5F0, aLetter}, {0x1E5F1, 0x1E5FA, aDigit},
	{0x2EBF0, 0x2EE5D, aLetter},
}

// toLower is unicode.ToLower in Unicode 16.
func toLower(r rune) rune {
	switch {
	case r <= unicode.MaxLatin1:
	case r == 0x1C89, r == 0xA7CC, r == 0xA7DA:
		return r + 1
	case r == 0xA7CB:
		return 0x0264
	case r == 0xA7DC:
		return 0x019B
	case 0x10D50 <= r && r <= 0x10D65:
		return r + 0x20
	case inUnicode16(r) == unassigned:
		return r
	}
	return unicode.ToLower(r)
}
