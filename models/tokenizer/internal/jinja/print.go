package jinja

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// str is Python's.
func (r *renderer) str(v Value) Text {
	if t, ok := toText(v); ok || isUndefined(v) {
		return t
	}
	return r.repr(v)
}

// repr is Python's.
func (r *renderer) repr(v Value) Text {
	b := r.builder()
	writeRepr(b, v, 0)
	return b.text()
}

func writeRepr(b *builder, v Value, depth int) {
	b.budget.visit(depth)
	switch v := v.(type) {
	case nil:
		b.own("None")
	case bool:
		if v {
			b.own("True")
		} else {
			b.own("False")
		}
	case int:
		b.own(strconv.Itoa(v))
	case float64:
		b.own(formatFloat(v))
	case undefined:
		b.own("Undefined")
	case Text:
		writeQuoted(b, v)
	case markup:
		b.own("Markup(")
		writeQuoted(b, v.Text)
		b.own(")")
	case *sequence:
		writeSequence(b, v, depth)
	case *dict:
		b.own("{")
		for i, key := range v.keys {
			if i > 0 {
				b.own(", ")
			}
			writeRepr(b, key, depth+1)
			b.own(": ")
			writeRepr(b, v.values[i], depth+1)
		}
		b.own("}")
	case namespace:
		b.own("<Namespace ")
		writeRepr(b, v.dict, depth+1)
		b.own(">")
	default: // Python prints most of these with their address
		panic(unsupported("printing %s", typeName(v)))
	}
}

func writeSequence(b *builder, s *sequence, depth int) {
	opening, closing := string(s.kind)+"([", "])"
	switch s.kind {
	case listKind:
		opening, closing = "[", "]"
	case tupleKind:
		if opening, closing = "(", ")"; len(s.items) == 1 {
			closing = ",)"
		}
	case rangeKind:
		panic(unsupported("printing a range"))
	}
	b.own(opening)
	for i, item := range s.items {
		if i > 0 {
			b.own(", ")
		}
		writeRepr(b, item, depth+1)
	}
	b.own(closing)
}

func writeQuoted(b *builder, t Text) {
	quote := '\''
	if strings.Contains(t.s, "'") && !strings.Contains(t.s, `"`) {
		quote = '"'
	}
	b.own(string(quote))
	b.writeEscaped(t, func(c rune) string {
		switch {
		case c == quote || c == '\\':
			return `\` + string(c)
		case unicode.IsPrint(c):
			return ""
		case c == '\n' || c == '\r' || c == '\t':
			return strings.Trim(strconv.QuoteRune(c), "'")
		case c <= 0xff:
			return fmt.Sprintf(`\x%02x`, c)
		case c <= 0xffff:
			return fmt.Sprintf(`\u%04x`, c)
		}
		return fmt.Sprintf(`\U%08x`, c)
	})
	b.own(string(quote))
}

var entities = map[rune]string{'&': "&amp;", '<': "&lt;", '>': "&gt;", '\'': "&#39;", '"': "&#34;"}

// escape makes v safe for HTML, unless it is marked so.
func (r *renderer) escape(v Value) markup {
	if m, ok := v.(markup); ok {
		return m
	}
	b := r.builder()
	b.writeEscaped(r.str(v), func(c rune) string { return entities[c] })
	return markup{b.text()}
}
