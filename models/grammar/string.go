package grammar

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// A stringRule is what a string's characters must satisfy. In a frame of a string,
// at is the state of the automaton, and count the characters so far.
type stringRule struct {
	dfa                  *dfa
	minLength, maxLength int32
	// early says, for each length below minLength, from which states the string can be
	// finished. It is nil for anyText, which can be from all.
	early [][]bool
}

func (r *stringRule) tabulate() {
	r.early = make([][]bool, r.minLength)
	for count := r.minLength - 1; count >= 0; count-- {
		r.early[count] = make([]bool, len(r.dfa.edges))
		for state, edges := range r.dfa.edges {
			r.early[count][state] = slices.ContainsFunc(edges, func(e edge) bool { return r.alive(e.to, count+1) })
		}
	}
}

// alive reports whether a string can be finished from a state, after so many characters.
func (r *stringRule) alive(state, count int32) bool {
	if int(count) < len(r.early) {
		return r.early[count][state]
	}
	return r.minLength <= r.maxLength && r.dfa.distance[state] <= r.maxLength-count
}

func (r *stringRule) matches(spelling string) bool {
	var f frame
	for _, b := range []byte(spelling) {
		if !r.scan(&f, b) {
			return false
		}
	}
	return true
}

// The phases of a string.
const (
	beforeQuote phase = iota
	betweenCharacters
	inCharacter   // in UTF-8: code has its bits so far, and left bytes are to come
	pastCharacter // the same, but all that it may become are alike, so it is already taken
	afterBackslash
	inEscape // in \uXXXX: left digits are to come; high is the surrogate before it, if any
	beforeLowBackslash
	beforeLowU
	afterQuote
)

// scan moves a frame over a byte, and reports whether the string can then be finished.
func (r *stringRule) scan(f *frame, b byte) bool {
	expect := func(want byte, next phase) bool {
		f.phase = next
		return b == want
	}
	switch f.phase {
	case beforeQuote:
		return expect('"', betweenCharacters)
	case betweenCharacters:
		return r.begin(f, b)
	case inCharacter:
		f.code, f.left = f.code<<6|rune(b&0x3F), f.left-1
		return !utf8.RuneStart(b) && r.narrow(f, 0)
	case pastCharacter:
		if f.left--; f.left == 0 {
			f.phase = betweenCharacters
		}
		return !utf8.RuneStart(b)
	case afterBackslash:
		if i := strings.IndexByte(`"\/bfnrt`, b); i >= 0 {
			return r.take(f, rune("\"\\/\b\f\n\r\t"[i]))
		}
		f.left = 4
		return expect('u', inEscape)
	case inEscape:
		return r.scanHex(f, b)
	case beforeLowBackslash:
		return expect('\\', beforeLowU)
	case beforeLowU:
		f.left = 4
		return expect('u', inEscape)
	default:
		return false
	}
}

func (r *stringRule) begin(f *frame, b byte) bool {
	switch {
	case b == '"':
		ok := r.dfa.accepts[f.at] && f.count >= r.minLength
		*f = frame{node: f.node, phase: afterQuote}
		return ok
	case b == '\\':
		f.phase = afterBackslash
		return r.reaches(f, 0, unicode.MaxRune)
	case b < utf8.RuneSelf:
		return b >= ' ' && r.take(f, rune(b))
	case b < 0xC2 || b > 0xF4:
		return false
	}
	least := rune(0x80) // a smaller character would be overlong
	if f.left = 1; b >= 0xF0 {
		f.left, least = 3, 0x10000
	} else if b >= 0xE0 {
		f.left, least = 2, 0x800
	}
	f.phase, f.code = inCharacter, rune(b&(0x3F>>f.left))
	return r.narrow(f, least)
}

// narrow looks at the characters that some bytes of UTF-8 may begin. The frame's high keeps the least.
func (r *stringRule) narrow(f *frame, least rune) bool {
	f.high = max(f.high, least)
	lo, hi := f.code<<(6*f.left), (f.code+1)<<(6*f.left)-1
	if edges := r.dfa.from(f.at, lo); lo < f.high || len(edges) == 0 || edges[0].lo > lo || edges[0].hi < hi {
		return r.reaches(f, max(lo, f.high), hi)
	}
	left := f.left
	ok := r.take(f, lo)
	if left > 0 {
		f.phase, f.left = pastCharacter, left
	}
	return ok
}

func (r *stringRule) scanHex(f *frame, b byte) bool {
	digit := strings.IndexByte("0123456789abcdefABCDEF", b)
	if digit < 0 {
		return false
	} else if digit > 15 {
		digit -= 6
	}
	f.code, f.left = f.code<<4|rune(digit), f.left-1
	lo, hi := f.code<<(4*f.left), (f.code+1)<<(4*f.left)-1
	if f.high != 0 {
		if lo, hi = max(lo, firstLow), min(hi, lastLow); lo > hi {
			return false
		}
		lo, hi = utf16.DecodeRune(f.high, lo), utf16.DecodeRune(f.high, hi)
	} else if first, last := max(lo, firstHigh), min(hi, firstLow-1); first <= last &&
		r.reaches(f, utf16.DecodeRune(first, firstLow), utf16.DecodeRune(last, lastLow)) {
		if f.left == 0 {
			f.phase, f.high, f.code = beforeLowBackslash, f.code, 0
		}
		return true
	}
	if f.left > 0 {
		return r.reaches(f, lo, hi)
	}
	return r.take(f, lo)
}

// reaches reports whether some character from lo through hi may come next.
func (r *stringRule) reaches(f *frame, lo, hi rune) bool {
	for _, e := range r.dfa.from(f.at, lo) {
		if max(e.lo, lo) > hi {
			break
		}
		if r.alive(e.to, f.count+1) {
			return true
		}
	}
	return false
}

// take moves a frame over a whole character.
func (r *stringRule) take(f *frame, c rune) bool {
	edges := r.dfa.from(f.at, c)
	if len(edges) == 0 || edges[0].lo > c {
		return false
	}
	count := f.count + 1
	if r.maxLength == unlimited {
		count = min(count, r.minLength) // states that no count tells apart are one
	}
	*f = frame{node: f.node, phase: betweenCharacters, at: edges[0].to, count: count}
	return r.alive(f.at, count)
}
