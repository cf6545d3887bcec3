package jinja

import (
	"sort"
	"strings"
)

// Sources of text. The caller gives positive ones a meaning.
const (
	Own  = 0  // the template itself
	Data = -1 // something other than the template
)

// An Origin says how some bytes came to be in a text.
type Origin struct {
	Source    int
	Turn      int  // the number of the [Message] that a loop was at when they were printed, or 0
	Generated bool // they were printed in a generation block
}

// A Span is a range of bytes with one origin. An empty one marks where an empty
// string from a source went.
type Span struct {
	Start, End int
	Origin
}

// A Text is a string of valid UTF-8, with the origin of each byte.
type Text struct {
	s     string
	spans []Span
}

// NewText returns s with all its bytes from one source.
func NewText(s string, source int) Text {
	if source == Own {
		return plain(s)
	}
	return Text{s, []Span{{0, len(s), Origin{Source: source}}}}
}

func plain(s string) Text { return Text{s: s} }

func (t Text) String() string { return t.s }

// StartingWith returns t with a prefix, unless the template has itself begun it with that.
func (t Text) StartingWith(prefix string) Text {
	if strings.HasPrefix(t.s, prefix) && (len(t.spans) == 0 || t.spans[0].Start >= len(prefix)) {
		return t
	}
	spans := make([]Span, len(t.spans))
	for i, span := range t.spans {
		span.Start, span.End = span.Start+len(prefix), span.End+len(prefix)
		spans[i] = span
	}
	return Text{prefix + t.s, spans}
}

// Spans returns, in order, the ranges whose origin is not the zero one.
func (t Text) Spans() []Span { return t.spans }

// parts yields all of t, in pieces of one origin each.
func (t Text) parts(yield func(string, Origin) bool) {
	done := 0
	for _, span := range t.spans {
		if done < span.Start && !yield(t.s[done:span.Start], Origin{}) || !yield(t.s[span.Start:span.End], span.Origin) {
			return
		}
		done = span.End
	}
	if done < len(t.s) {
		yield(t.s[done:], Origin{})
	}
}

// cut returns the bytes of t from start to end.
func (r *renderer) cut(t Text, start, end int) Text {
	r.spend(1)
	part := plain(t.s[start:end])
	first := sort.Search(len(t.spans), func(i int) bool { return t.spans[i].End >= start })
	for _, span := range t.spans[first:] {
		if span.Start > end {
			break
		}
		r.spend(1)
		from, to := max(span.Start, start), min(span.End, end)
		// An empty part has a span's origin only if nothing else borders it.
		within := start == end && (span.Start < start || start == 0) && (end < span.End || end == len(t.s))
		if from < to || span.Start == span.End || within {
			part.spans = append(part.spans, Span{from - start, to - start, span.Origin})
		}
	}
	return part
}

// A builder puts a Text together, and pays for it.
type builder struct {
	budget *budget
	s      strings.Builder
	spans  []Span
}

func (r *renderer) builder() *builder { return &builder{budget: &r.budget} }

func (b *builder) add(s string, origin Origin) {
	start := b.s.Len()
	b.budget.fit(start+len(s), 1)
	b.budget.read(s)
	b.s.WriteString(s)
	switch last := len(b.spans) - 1; {
	case origin == Origin{}, s == "" && origin.Source == Own:
	case last >= 0 && b.spans[last].End == start && b.spans[last].Origin == origin:
		b.spans[last].End += len(s)
	default:
		b.spans = append(b.spans, Span{start, start + len(s), origin})
	}
}

// own adds the template's own words.
func (b *builder) own(s string) { b.add(s, Origin{}) }

func (b *builder) write(t Text) {
	for s, origin := range t.parts {
		b.add(s, origin)
	}
}

// writeEscaped writes t, respelling each character for which escape returns something.
func (b *builder) writeEscaped(t Text, escape func(rune) string) {
	for s, origin := range t.parts {
		done := 0
		for i, c := range s {
			if spelling := escape(c); spelling != "" {
				b.add(s[done:i]+spelling, origin)
				done = i + len(string(c))
			}
		}
		b.add(s[done:], origin)
	}
}

func (b *builder) text() Text { return Text{b.s.String(), b.spans} }

func (r *renderer) concat(texts ...Text) Text { return r.join(Text{}, texts) }

func (r *renderer) join(separator Text, texts []Text) Text {
	b := r.builder()
	for i, t := range texts {
		if i > 0 {
			b.write(separator)
		}
		b.write(t)
	}
	return b.text()
}

func (r *renderer) repeat(t Text, count int) Text {
	r.fit(count, len(t.s))
	b := r.builder()
	for i := 0; i < count && t.s != ""; i++ {
		b.write(t)
	}
	return b.text()
}
