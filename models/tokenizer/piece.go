package tokenizer

import "unicode/utf8"

// A piece is a part of the text on its way to the model. It is kept to four words,
// the most that the compiler holds in registers; more makes encoding a third slower.
type piece struct {
	text string
	// at is where it starts in the whole text, until it is normalised. After that it
	// only tells, by being 0, that the piece is the first.
	at int
	// origins has, for each byte of text, the character of the caller's text that it
	// comes from. The tokenizers library calls these alignments. It is nil unless
	// offsets are wanted, and is shared between pieces, so it is never changed.
	origins *[]origin
}

// An origin is a range of bytes in the caller's text.
type origin struct{ start, end int }

// traced returns a whole text as a piece with origins.
func traced(text string) piece {
	origins := make([]origin, 0, len(text))
	for i := 0; i < len(text); {
		r, n := decodeLossy(text[i:])
		origins = appendCopies(origins, origin{i, i + n}, utf8.RuneLen(r))
		i += n
	}
	return piece{text: repairUTF8(text), origins: &origins}
}

func appendCopies[T any](list []T, item T, n int) []T {
	for range n {
		list = append(list, item)
	}
	return list
}

func (p piece) slice(start, end int) piece {
	part := piece{text: p.text[start:end], at: p.at + start}
	if p.origins != nil {
		part.origins = new((*p.origins)[start:end])
	}
	return part
}

// emit passes on a part of p, unless that is empty.
func (p piece) emit(start, end int, to func(piece)) {
	if start < end {
		to(p.slice(start, end))
	}
}

// originOf returns where a part of p comes from. The part is not empty.
func (p piece) originOf(start, end int) origin {
	return origin{(*p.origins)[start].start, (*p.origins)[end-1].end}
}

// originBefore returns the origin of text that is inserted at i: that of the byte before it.
func (p piece) originBefore(i int) origin {
	if i == 0 {
		start := p.originOf(0, 1).start
		return origin{start, start}
	}
	return p.originOf(i-1, i)
}

// prepend puts a prefix before p, as a part of its first character. An empty piece stays so.
func (p piece) prepend(prefix string) piece {
	if p.text == "" {
		return p
	}
	if p.text = prefix + p.text; p.origins != nil {
		p.origins = new(append(appendCopies(make([]origin, 0, len(p.text)), p.originOf(0, 1), len(prefix)), *p.origins...))
	}
	return p
}

// eachCharacter makes a normalizer of a function that rewrites each character
// without regard to its neighbours.
func eachCharacter(rewrite func(string) string) normalizer {
	return func(p piece) piece {
		old := p
		if p.text = rewrite(old.text); p.origins == nil || p.text == old.text {
			return p
		}
		origins := make([]origin, 0, len(p.text))
		for i, r := range old.text {
			origins = appendCopies(origins, old.originOf(i, i+1), len(rewrite(old.text[i:i+utf8.RuneLen(r)])))
		}
		p.origins = &origins
		return p
	}
}

// A character is one of a text that is being rewritten.
type character struct {
	r rune
	// replaces is how many of the old text's characters it takes the place of. It has the
	// origin of the first, or if there is none, that of the one before.
	replaces int32
	class    uint8 // the canonical combining class; 0 for a starter
	attaches bool  // it may compose with a character before it
}

// rewritten returns p with other characters.
func (p piece) rewritten(chars []character) piece {
	text := make([]byte, 0, len(p.text))
	for _, c := range chars {
		text = utf8.AppendRune(text, c.r)
	}
	old := p
	if p.text = string(text); p.origins == nil {
		return p
	}
	origins, done := make([]origin, 0, len(text)), 0
	for _, c := range chars {
		from := old.originBefore(done)
		if c.replaces > 0 && done < len(old.text) {
			from = old.originOf(done, done+1)
		}
		origins = appendCopies(origins, from, utf8.RuneLen(c.r))
		for range c.replaces {
			_, size := utf8.DecodeRuneInString(old.text[done:])
			done += size
		}
	}
	p.origins = &origins
	return p
}
