package jinja

import "unicode/utf8"

// A Value is a Python value: nil for None, a bool, an int, a float64, a [Text], or
// one of this package's own types, as [List], [Message] and [FromJSON] return.
// Only a namespace, a loop and an iterator ever change.
type Value = any

// undefined is what a missing variable, attribute or item gives. It prints as
// nothing, is false and is empty; any other use of it fails.
type undefined struct {
	name   string
	unsafe bool // it is a method that would change a value
}

func (u undefined) failure() failure {
	if u.unsafe {
		return fail("a template may not call %s, which changes a value", u.name)
	}
	return fail("%.60s is undefined", u.name)
}

// markup is a string that the filters safe and escape return. Adding another
// string to it escapes that one for HTML.
type markup struct{ Text }

// A sequence is any of Python's collections that is only items in an order.
type sequence struct {
	kind  sequenceKind
	items []Value
}

// A sequenceKind is Python's name for the type.
type sequenceKind string

const (
	listKind   sequenceKind = "list"
	tupleKind  sequenceKind = "tuple"
	rangeKind  sequenceKind = "range"
	keysKind   sequenceKind = "dict_keys"
	valuesKind sequenceKind = "dict_values"
	itemsKind  sequenceKind = "dict_items"
)

// concrete reports whether s is a list or a tuple, which can be added and ordered.
func (s *sequence) concrete() bool { return s.kind == listKind || s.kind == tupleKind }

// indexed reports whether s takes a subscript, as the views of a dict do not.
func (s *sequence) indexed() bool { return s.concrete() || s.kind == rangeKind }

// List returns a list of the items.
func List(items ...Value) Value { return &sequence{listKind, items} }

func tuple(items ...Value) Value { return &sequence{tupleKind, items} }

func textList(texts []Text) Value {
	items := make([]Value, len(texts))
	for i, t := range texts {
		items[i] = t
	}
	return List(items...)
}

// A namespace has attributes that can be assigned.
type namespace struct{ dict *dict }

func typeName(v Value) string {
	switch v := v.(type) {
	case nil:
		return "None"
	case bool:
		return "a bool"
	case int:
		return "an int"
	case float64:
		return "a float"
	case Text:
		return "a string"
	case markup:
		return "a string marked safe"
	case *sequence:
		return "a " + string(v.kind)
	case *dict:
		return "a dict"
	case namespace:
		return "a namespace"
	case *iterator:
		return "a generator"
	case *loop:
		return "a loop"
	case *function:
		return "a function"
	}
	return "an undefined value"
}

// wrongType is the error for v where something else is needed.
func wrongType(v Value, want string) failure {
	switch v := v.(type) {
	case undefined:
		return v.failure()
	case markup, *loop: // Python can do more with these than this package does
		return unsupported("%s in place of %s", typeName(v), want)
	}
	return fail("expected %s, not %s", want, typeName(v))
}

func truth(v Value) bool {
	switch v := v.(type) {
	case nil, undefined:
		return false
	case bool:
		return v
	case int:
		return v != 0
	case float64:
		return v != 0
	case Text, markup:
		return asText(v).s != ""
	case *sequence:
		return len(v.items) > 0
	case *dict:
		return len(v.keys) > 0
	}
	return true
}

// toText returns the characters of a string, whether or not it is marked safe.
func toText(v Value) (Text, bool) {
	if m, ok := v.(markup); ok {
		return m.Text, true
	}
	t, ok := v.(Text)
	return t, ok
}

func isText(v Value) bool {
	_, ok := toText(v)
	return ok
}

func asText(v Value) Text {
	t, ok := toText(v)
	if !ok {
		panic(wrongType(v, "a string"))
	}
	return t
}

func asDict(v Value) *dict {
	d, ok := v.(*dict)
	if !ok {
		panic(wrongType(v, "a dict"))
	}
	return d
}

// length is Python's len.
func (r *renderer) length(v Value) int {
	if t, ok := toText(v); ok {
		r.read(t.s)
		return utf8.RuneCountInString(t.s)
	}
	switch v := v.(type) {
	case undefined:
		return 0
	case *sequence:
		return len(v.items)
	case *dict:
		return len(v.keys)
	case *loop:
		return r.loopLength(v)
	}
	panic(wrongType(v, "something with a length"))
}
