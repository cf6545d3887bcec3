package jinja

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// attribute is x.name: Python's attribute if there is one, or else the item.
func (r *renderer) attribute(x Value, name string) Value {
	r.read(name)
	if v, ok := r.pythonAttribute(x, name); ok {
		return v
	}
	if d, ok := x.(*dict); ok {
		if v, ok := d.byHash(name); ok {
			return v
		}
	}
	return undefined{name: name}
}

// item is x[key]: the item if there is one, or else Python's attribute.
func (r *renderer) item(x, key Value) Value {
	i, isIndex := toInt(key)
	switch x := x.(type) {
	case undefined:
		panic(x.failure())
	case *dict:
		if h, ok := r.hash(key, 0); ok {
			if v, ok := x.byHash(h); ok {
				return v
			}
		}
	case *sequence:
		if n := len(x.items); isIndex && x.indexed() && -n <= i && i < n {
			return x.items[(i+n)%n]
		}
	case Text, markup:
		if c, ok := r.characterAt(asText(x), i); ok && isIndex {
			return like(x, c)
		}
	}
	name, ok := toText(key)
	if !ok {
		return undefined{name: "an item of " + typeName(x)}
	}
	r.read(name.s)
	if v, ok := r.pythonAttribute(x, name.s); ok {
		return v
	}
	return undefined{name: name.s}
}

// like returns t, marked safe if model is.
func like(model Value, t Text) Value {
	if _, ok := model.(markup); ok {
		return markup{t}
	}
	return t
}

func (r *renderer) characterAt(t Text, i int) (Text, bool) {
	if i < 0 {
		if i += r.length(t); i < 0 {
			return Text{}, false
		}
	}
	start := r.offset(t.s, i)
	_, n := utf8.DecodeRuneInString(t.s[start:])
	return r.cut(t, start, start+n), n > 0
}

// offset returns where character i of s starts, or len(s) if there is none.
func (r *renderer) offset(s string, i int) int {
	at := 0
	for ; i > 0 && at < len(s); i-- {
		_, n := utf8.DecodeRuneInString(s[at:])
		at += n
	}
	r.read(s[:at])
	return at
}

// otherAttributes are those of Python's numbers, ranges, views, generators, macros
// and classes. To take them for undefined would give other text than Python's.
var otherAttributes = strings.Fields(`real imag numerator denominator conjugate bit_length bit_count to_bytes from_bytes
	as_integer_ratio is_integer hex fromhex start stop step mapping isdisjoint close send throw gi_running gi_suspended gi_yieldfrom`)

var macroAttributes = strings.Fields(`name arguments caller explicit_caller catch_kwargs catch_varargs`)

func (r *renderer) pythonAttribute(x Value, name string) (Value, bool) {
	if strings.HasPrefix(name, "__") && strings.HasSuffix(name, "__") {
		panic(unsupported("the attribute %.40s", name))
	}
	lacking := otherAttributes
	switch x := x.(type) {
	case undefined:
		panic(x.failure())
	case nil:
		return nil, false
	case namespace:
		v, ok := x.dict.byHash(name)
		return v, ok && !strings.HasPrefix(name, "_") // the sandbox hides these
	case *loop:
		return r.loopAttribute(x, name)
	case Text:
		return boundMethod(textMethods, x, name)
	case markup:
		if _, ok := textMethods[name]; ok || name == "striptags" || name == "unescape" || name == "escape" {
			return &function{name: name + " of a string marked safe"}, true
		}
		return nil, false
	case *dict:
		if slices.Contains(dictMutators, name) {
			return undefined{name, true}, true
		}
		return boundMethod(dictMethods, x, name)
	case *sequence:
		if x.kind == listKind && slices.Contains(listMutators, name) {
			return undefined{name, true}, true
		} else if v, ok := boundMethod(sequenceMethods, x, name); ok && x.indexed() && (name != "copy" || x.kind == listKind) {
			return v, true
		} else if x.concrete() {
			return nil, false
		}
	case *function:
		if _, ok := dictMethods[name]; ok && x == globals["dict"] {
			panic(unsupported("dict.%s", name))
		}
		lacking = macroAttributes
	}
	if slices.Contains(lacking, name) {
		panic(unsupported("the attribute %s of %s", name, typeName(x)))
	}
	return nil, false
}

// slice is x[start:stop:step], with nil for what is left out.
func (r *renderer) slice(x, start, stop, step Value) Value {
	s, isSequence := x.(*sequence)
	if u, ok := x.(undefined); ok {
		panic(u.failure())
	} else if !isText(x) && (!isSequence || !s.indexed()) {
		panic(unsupported("slicing %s", typeName(x))) // Jinja fails too, unless it is a constant
	}
	by, n := 1, r.length(x)
	if step != nil {
		if by = asInt(step); by == 0 {
			panic(fail("a slice's step cannot be 0"))
		}
		by = max(-n-1, min(by, n+1))
	}
	from, to := sliceBound(start, 0, n, 0), sliceBound(stop, n, n, 0)
	if by < 0 {
		from, to = sliceBound(start, n-1, n, -1), sliceBound(stop, -1, n, -1)
	}
	if t, ok := toText(x); ok && by == 1 {
		return like(x, r.cut(t, r.offset(t.s, from), r.offset(t.s, max(from, to))))
	}
	if isSequence && by == 1 {
		return &sequence{s.kind, s.items[from:max(from, to)]}
	}
	var items []Value
	for i, all := from, r.collect(x); by > 0 && i < to || by < 0 && i > to; i += by {
		items = append(items, all[i])
	}
	if isSequence {
		return &sequence{s.kind, items}
	}
	return like(x, r.concat(texts(items, asText)...))
}

// sliceBound resolves an end of a slice of n items, to between lowest and n+lowest.
func sliceBound(v Value, otherwise, n, lowest int) int {
	if v == nil {
		return otherwise
	}
	i := asInt(v)
	if i < 0 {
		i += n
	}
	return max(lowest, min(i, n+lowest))
}

func texts(items []Value, convert func(Value) Text) []Text {
	all := make([]Text, len(items))
	for i, item := range items {
		all[i] = convert(item)
	}
	return all
}
