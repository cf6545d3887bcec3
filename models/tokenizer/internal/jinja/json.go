package jinja

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf16"
)

// FromJSON returns what Python's json.loads does, with every string and key from one source.
func FromJSON(data []byte, source int) (v Value, err error) {
	defer catch(&err, new(int))
	d := json.NewDecoder(bytes.NewReader(data))
	d.UseNumber()
	return decodeJSON(d, source, 0), nil
}

func decodeJSON(d *json.Decoder, source, depth int) Value {
	next := func() json.Token {
		t, err := d.Token()
		if err != nil {
			panic(failure{err})
		}
		return t
	}
	if depth > maxDepth {
		panic(fail("it nests more than the limit of %d deep", maxDepth))
	}
	switch t := next().(type) {
	case string:
		return NewText(t, source)
	case json.Number:
		if strings.ContainsAny(t.String(), ".eE") {
			f, _ := t.Float64() // out of range is infinite, as in Python
			return f
		}
		n, err := strconv.Atoi(t.String())
		if err != nil {
			panic(tooLarge())
		}
		return n
	case json.Delim:
		items, object := []Value(nil), new(dict)
		for d.More() {
			if v := decodeJSON(d, source, depth+1); t == '[' {
				items = append(items, v)
			} else {
				object.put(asText(v).s, v, decodeJSON(d, source, depth+1))
			}
		}
		if next(); t == '[' {
			return List(items...)
		}
		return object
	default:
		return t // nil or a bool
	}
}

// A jsonWriter is Python's json.dumps, with its settings.
type jsonWriter struct {
	*builder
	r               *renderer
	ascii, sortKeys bool
	indent          *Text
	comma, colon    Text
}

// toJSON is transformers' filter, which unlike Jinja's leaves HTML's characters alone.
func toJSON(r *renderer, v Value, a arguments) Value {
	p := a.bind("ensure_ascii", false, "indent", nil, "separators", nil, "sort_keys", false)
	w := jsonWriter{builder: r.builder(), r: r, ascii: truth(p[0]), sortKeys: truth(p[3]), comma: plain(", "), colon: plain(": ")}
	if p[1] != nil && !isText(v) { // Python does not look at it for a string
		indent := r.indentation(p[1])
		w.indent, w.comma = &indent, plain(",")
	}
	if p[2] != nil {
		separators := texts(r.collect(p[2]), asText)
		if len(separators) != 2 {
			panic(fail("tojson takes two separators"))
		}
		w.comma, w.colon = separators[0], separators[1]
	}
	w.value(v, 0)
	return w.text()
}

// indentation returns a string as it is, and spaces for a number.
func (r *renderer) indentation(v Value) Text {
	if t, ok := v.(Text); ok {
		return t
	}
	return r.repeat(plain(" "), asInt(v))
}

func (w jsonWriter) value(v Value, depth int) {
	w.r.visit(depth)
	if t, ok := toText(v); ok {
		w.quoted(t)
	} else if s, ok := v.(*sequence); ok && s.concrete() {
		w.container("[]", s.items, depth, func(item Value) { w.value(item, depth+1) })
	} else if d, ok := v.(*dict); ok {
		pairs := w.r.pairs(d)
		if w.sortKeys {
			pairs = w.r.sorted(pairs, func(pair Value) Value { return pair }, false)
		}
		w.container("{}", pairs, depth, func(pair Value) {
			both := pair.(*sequence).items
			key, ok := toText(both[0])
			if !ok {
				key = plain(jsonScalar(both[0]))
			}
			w.quoted(key)
			w.write(w.colon)
			w.value(both[1], depth+1)
		})
	} else {
		w.own(jsonScalar(v))
	}
}

func jsonScalar(v Value) string {
	switch v := v.(type) {
	case nil:
		return "null"
	case bool, int:
		return fmt.Sprint(v)
	case float64:
		if math.IsNaN(v) {
			return "NaN"
		}
		return strings.Replace(formatFloat(v), "inf", "Infinity", 1)
	}
	panic(wrongType(v, "something that JSON can hold"))
}

func (w jsonWriter) container(brackets string, items []Value, depth int, write func(Value)) {
	newLine := func(depth int) {
		if w.indent != nil && len(items) > 0 {
			w.own("\n")
			w.write(w.r.repeat(*w.indent, depth))
		}
	}
	w.own(brackets[:1])
	for i, item := range items {
		if i > 0 {
			w.write(w.comma)
		}
		newLine(depth + 1)
		write(item)
	}
	newLine(depth)
	w.own(brackets[1:])
}

func (w jsonWriter) quoted(t Text) {
	const escaped, letters = "\"\\\b\f\n\r\t", `"\bfnrt`
	w.own(`"`)
	w.writeEscaped(t, func(c rune) string {
		switch i := strings.IndexRune(escaped, c); {
		case i >= 0:
			return `\` + letters[i:i+1]
		case c >= ' ' && (c <= '~' || !w.ascii):
			return ""
		case c > 0xffff:
			high, low := utf16.EncodeRune(c)
			return fmt.Sprintf(`\u%04x\u%04x`, high, low)
		}
		return fmt.Sprintf(`\u%04x`, c)
	})
	w.own(`"`)
}
