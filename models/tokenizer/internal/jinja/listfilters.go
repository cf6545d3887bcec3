package jinja

import (
	"slices"
	"strconv"
	"strings"
)

// This file has the filters that go over a value's items.

func (r *renderer) first(items *iterator) Value {
	if item, ok := r.next(items); ok {
		return item
	}
	return undefined{name: "an item of an empty sequence"}
}

func (r *renderer) backwards(v Value) []Value {
	items := r.collect(v)
	slices.Reverse(items)
	return items
}

func lastFilter(r *renderer, v Value) Value {
	if isText(v) || is[*sequence](v) && isSequence(v) {
		return r.item(v, -1)
	} else if is[*iterator](v) {
		panic(wrongType(v, "something with a last item"))
	}
	return r.first(over(r.backwards(v)))
}

func reverseFilter(r *renderer, v Value) Value {
	if isText(v) {
		return r.slice(v, nil, nil, -1)
	} else if is[*iterator](v) {
		return List(r.backwards(v)...)
	}
	return over(r.backwards(v))
}

func itemsFilter(r *renderer, v Value) Value {
	return lazily(func() *iterator {
		if isUndefined(v) {
			return over(nil)
		}
		return over(r.pairs(asDict(v)))
	})
}

// getter returns a function that follows a path such as "function.name" from an
// item. If otherwise is not nil, it replaces what is undefined on the way.
func (r *renderer) getter(path, otherwise Value) func(Value) Value {
	var keys []Value
	if t, ok := toText(path); ok {
		r.spend(len(t.s))
		for name := range strings.SplitSeq(t.s, ".") {
			if i, err := strconv.ParseUint(numeral(name), 10, 31); err == nil && isDigit(rune(name[0])) {
				keys = append(keys, int(i))
			} else {
				keys = append(keys, plain(name))
			}
		}
	} else if path != nil {
		keys = []Value{path}
	}
	return func(v Value) Value {
		for _, key := range keys {
			if v = r.item(v, key); otherwise != nil && isUndefined(v) {
				v = otherwise
			}
		}
		return v
	}
}

// sortKey is a getter that ignores case, unless told otherwise.
func (r *renderer) sortKey(path, caseSensitive Value) func(Value) Value {
	get := r.getter(path, nil)
	return func(v Value) Value {
		if v = get(v); isText(v) && !truth(caseSensitive) {
			return r.lower(asText(v))
		}
		return v
	}
}

func joinFilter(r *renderer, v Value, a arguments) Value {
	p := a.bind("d", Text{}, "attribute", nil)
	get := r.getter(p[1], nil)
	return r.join(r.str(p[0]), texts(r.collect(v), func(item Value) Text { return r.str(get(item)) }))
}

// generate is a generator over the items of v, if v is true. prepare is called
// when the first item is needed, and returns a function for [renderer.transform].
func (r *renderer) generate(v Value, prepare func() func(Value) (Value, bool)) Value {
	return lazily(func() *iterator {
		if !truth(v) {
			return over(nil)
		}
		return r.transform(r.iterate(v), prepare())
	})
}

// shift takes the first positional argument off a.
func (a *arguments) shift() Value {
	if len(a.positional) == 0 {
		panic(fail("%s needs more arguments", a.of))
	}
	first := a.positional[0]
	a.positional = a.positional[1:]
	return first
}

func mapFilter(r *renderer, v Value, a arguments) Value {
	return r.generate(v, func() func(Value) (Value, bool) {
		if len(a.positional) == 0 {
			p := a.bind("attribute", required{}, "default", nil)
			get := r.getter(p[0], p[1])
			return func(item Value) (Value, bool) { return get(item), true }
		}
		name := a.shift()
		return func(item Value) (Value, bool) { return r.filter(asText(name).s, item, a), true }
	})
}

// selection makes a filter that keeps the items for which a test gives want.
func selection(want, ofAttribute bool) filter {
	return func(r *renderer, v Value, a arguments) Value {
		return r.generate(v, func() func(Value) (Value, bool) {
			get, passes := r.getter(nil, nil), truth
			if ofAttribute {
				get = r.getter(a.shift(), nil)
			}
			if len(a.positional) > 0 {
				name := a.shift()
				passes = func(v Value) bool { return r.test(asText(name).s, v, a) }
			}
			return func(item Value) (Value, bool) { return item, passes(get(item)) == want }
		})
	}
}

func sortFilter(r *renderer, v Value, a arguments) Value {
	p := a.bind("reverse", false, "case_sensitive", false, "attribute", nil)
	paths := p[2:]
	if t, ok := toText(p[2]); ok {
		paths = r.collect(textList(r.split(t, ",", -1)))
	}
	return List(r.sorted(r.collect(v), func(item Value) Value {
		keys := make([]Value, len(paths))
		for i, path := range paths {
			keys[i] = r.sortKey(path, p[1])(item)
		}
		return List(keys...)
	}, p[0])...)
}

func dictsortFilter(r *renderer, v Value, a arguments) Value {
	p := a.bind("case_sensitive", false, "by", plain("key"), "reverse", false)
	by := slices.Index([]string{"key", "value"}, asText(p[1]).s)
	if by < 0 {
		panic(fail("dictsort sorts by key or by value"))
	}
	return List(r.sorted(r.pairs(asDict(v)), r.sortKey(by, p[0]), p[2])...)
}

func uniqueFilter(r *renderer, v Value, a arguments) Value {
	p := a.bind("case_sensitive", false, "attribute", nil)
	key, seen := r.sortKey(p[1], p[0]), map[any]bool{}
	return lazily(func() *iterator {
		return r.transform(r.iterate(v), func(item Value) (Value, bool) {
			h := r.mustHash(key(item))
			isNew := !seen[h]
			seen[h] = true
			return item, isNew
		})
	})
}

// extreme makes min or max.
func extreme(op string) filter {
	return func(r *renderer, v Value, a arguments) Value {
		p := a.bind("case_sensitive", false, "attribute", nil)
		key, items := r.sortKey(p[1], p[0]), r.collect(v)
		best, bestKey := r.first(over(items)), Value(nil)
		for i, item := range items {
			if k := key(item); i == 0 || r.compare(op, k, bestKey) {
				best, bestKey = item, k
			}
		}
		return best
	}
}

func sumFilter(r *renderer, v Value, a arguments) Value {
	p := a.bind("attribute", nil, "start", 0)
	get, total := r.getter(p[0], nil), p[1]
	if isText(total) {
		panic(fail("sum does not add strings; join does"))
	}
	for _, item := range r.collect(v) {
		if total = r.binary("+", total, get(item)); is[float64](total) {
			panic(unsupported("a sum of floats")) // its rounding depends on Python's version
		}
	}
	return total
}
