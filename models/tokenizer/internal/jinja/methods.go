package jinja

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A method table has every public method of a Python type, with nil for one that
// is not implemented, since x.name finds a method before it finds a key.
type methods[T any] map[string]func(r *renderer, self T, a arguments) Value

func boundMethod[T any](table methods[T], self T, name string) (Value, bool) {
	method, ok := table[name]
	if !ok {
		return nil, false
	} else if method == nil {
		return &function{name: name}, true
	}
	return &function{name, func(r *renderer, a arguments) Value { return method(r, self, a) }}, true
}

// The sandbox has these methods undefined.
var (
	dictMutators = []string{"clear", "pop", "popitem", "setdefault", "update"}
	listMutators = []string{"append", "clear", "extend", "insert", "pop", "remove", "reverse", "sort"}
)

var dictMethods = methods[*dict]{
	"keys":   func(_ *renderer, d *dict, a arguments) Value { a.bind(); return &sequence{keysKind, d.keys} },
	"values": func(_ *renderer, d *dict, a arguments) Value { a.bind(); return &sequence{valuesKind, d.values} },
	"items":  func(r *renderer, d *dict, a arguments) Value { a.bind(); return &sequence{itemsKind, r.pairs(d)} },
	"copy":   func(_ *renderer, d *dict, a arguments) Value { a.bind(); return new(*d) },
	"get": func(r *renderer, d *dict, a arguments) Value {
		p := a.bind("", required{}, "", nil)
		if v, ok := r.get(d, p[0]); ok {
			return v
		}
		return p[1]
	},
	"fromkeys": nil,
}

var sequenceMethods = methods[*sequence]{
	"copy": func(_ *renderer, s *sequence, a arguments) Value { a.bind(); return s },
	"index": func(r *renderer, s *sequence, a arguments) Value {
		if len(a.positional) > 1 {
			panic(unsupported("index with a start"))
		}
		v := a.one()
		if i := slices.IndexFunc(s.items, func(item Value) bool { return r.equalAt(item, v, 1) }); i >= 0 {
			return i
		}
		panic(fail("index does not find the value"))
	},
	"count": func(r *renderer, s *sequence, a arguments) Value {
		v, count := a.one(), 0
		for _, item := range s.items {
			if r.equalAt(item, v, 1) {
				count++
			}
		}
		return count
	},
}

var textMethods = methods[Text]{
	"strip":  stripMethod(true, true),
	"lstrip": stripMethod(true, false),
	"rstrip": stripMethod(false, true),

	"split":  splitMethod(false),
	"rsplit": splitMethod(true),
	"splitlines": func(r *renderer, t Text, a arguments) Value {
		return textList(r.splitLines(t, truth(a.bind("keepends", false)[0])))
	},
	"partition":  partitionMethod(false),
	"rpartition": partitionMethod(true),
	"join":       func(r *renderer, t Text, a arguments) Value { return r.join(t, texts(r.collect(a.one()), asText)) },
	"format":     formatMethod,
	"replace": func(r *renderer, t Text, a arguments) Value {
		p := a.bind("", required{}, "", required{}, "", -1)
		return r.replace(t, asText(p[0]).s, asText(p[1]), asInt(p[2]))
	},
	"removeprefix": func(r *renderer, t Text, a arguments) Value {
		r.read(t.s)
		return r.cut(t, len(t.s)-len(strings.TrimPrefix(t.s, asText(a.one()).s)), len(t.s))
	},
	"removesuffix": func(r *renderer, t Text, a arguments) Value {
		r.read(t.s)
		return r.cut(t, 0, len(strings.TrimSuffix(t.s, asText(a.one()).s)))
	},

	"startswith": affixMethod(strings.HasPrefix),
	"endswith":   affixMethod(strings.HasSuffix),
	"find":       findMethod(strings.Index, false),
	"rfind":      findMethod(strings.LastIndex, false),
	"index":      findMethod(strings.Index, true),
	"rindex":     findMethod(strings.LastIndex, true),
	"count": func(r *renderer, t Text, a arguments) Value {
		sought, within, _, ok := r.searchArguments(t, a)
		if r.read(within); !ok {
			asText(sought)
			return 0
		}
		return strings.Count(within, asText(sought).s)
	},

	"lower":      caseMethod((*renderer).lower),
	"upper":      caseMethod((*renderer).upper),
	"capitalize": caseMethod((*renderer).capitalize),
	"title":      caseMethod((*renderer).title),

	"isspace": classMethod(isSpace, isSpace),
	"isalpha": classMethod(unicode.IsLetter, unicode.IsLetter),
	"isalnum": classMethod(isAlphanumeric, isAlphanumeric),
	"isdigit": classMethod(isDigit, isDigit),
	"islower": classMethod(isLower, func(c rune) bool { return isLower(c) || !isCased(c) }),
	"isupper": classMethod(isUpper, func(c rune) bool { return isUpper(c) || !isCased(c) }),

	"casefold": nil, "center": nil, "encode": nil, "expandtabs": nil, "format_map": nil, "isascii": nil, "isdecimal": nil,
	"isidentifier": nil, "isnumeric": nil, "isprintable": nil, "istitle": nil, "ljust": nil, "maketrans": nil, "rjust": nil,
	"swapcase": nil, "translate": nil, "zfill": nil,
}

type textMethod = func(*renderer, Text, arguments) Value

func stripMethod(left, right bool) textMethod {
	return func(r *renderer, t Text, a arguments) Value { return r.strip(t, a.bind("", nil)[0], left, right) }
}

func separator(v Value) string {
	s := asText(v).s
	if s == "" {
		panic(fail("the separator is empty"))
	}
	return s
}

func splitMethod(fromRight bool) textMethod {
	return func(r *renderer, t Text, a arguments) Value {
		p := a.bind("sep", nil, "maxsplit", -1)
		switch limit := asInt(p[1]); {
		case p[0] == nil:
			return textList(r.fields(t, limit, fromRight))
		case fromRight:
			return textList(r.splitFromRight(t, separator(p[0]), limit))
		default:
			return textList(r.split(t, separator(p[0]), limit))
		}
	}
}

func partitionMethod(fromRight bool) textMethod {
	return func(r *renderer, t Text, a arguments) Value {
		r.read(t.s)
		sep := separator(a.one())
		start, end := strings.Index(t.s, sep), len(t.s)
		if fromRight {
			start, end = strings.LastIndex(t.s, sep), 0
		}
		if start < 0 {
			start = end
		} else {
			end = start + len(sep)
		}
		return tuple(r.cut(t, 0, start), r.cut(t, start, end), r.cut(t, end, len(t.s)))
	}
}

// searchArguments reads (sought, start, end). It returns the part of t to search
// and the characters before it, or false if the part starts after its end.
func (r *renderer) searchArguments(t Text, a arguments) (sought Value, within string, before int, ok bool) {
	p := a.bind("", required{}, "", nil, "", nil)
	if p[1] == nil && p[2] == nil {
		return p[0], t.s, 0, true
	}
	n := r.length(t)
	start, end := sliceBound(p[1], 0, n, 0), sliceBound(p[2], n, n, 0)
	if start > end || p[1] != nil && asInt(p[1]) > n {
		return p[0], "", 0, false
	}
	return p[0], t.s[r.offset(t.s, start):r.offset(t.s, end)], start, true
}

func affixMethod(has func(s, affix string) bool) textMethod {
	return func(r *renderer, t Text, a arguments) Value {
		sought, within, _, ok := r.searchArguments(t, a)
		choices := []Value{sought}
		if s, isSequence := sought.(*sequence); isSequence && s.kind == tupleKind {
			choices = s.items
		}
		return slices.ContainsFunc(choices, func(v Value) bool {
			r.read(asText(v).s)
			return ok && has(within, asText(v).s)
		})
	}
}

func findMethod(index func(s, sought string) int, mustFind bool) textMethod {
	return func(r *renderer, t Text, a arguments) Value {
		sought, within, before, ok := r.searchArguments(t, a)
		r.read(within)
		if i := index(within, asText(sought).s); ok && i >= 0 {
			return before + utf8.RuneCountInString(within[:i])
		} else if mustFind {
			panic(fail("%s does not find the string", a.of))
		}
		return -1
	}
}

func caseMethod(f func(*renderer, Text) Text) textMethod {
	return func(r *renderer, t Text, a arguments) Value {
		a.bind()
		return f(r, t)
	}
}

// classMethod makes a method that is true if some character passes one test, and all pass the other.
func classMethod(some, all func(rune) bool) textMethod {
	return func(r *renderer, t Text, a arguments) Value {
		a.bind()
		r.read(t.s)
		return strings.ContainsFunc(t.s, some) && strings.TrimLeftFunc(t.s, all) == ""
	}
}
