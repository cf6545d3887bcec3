package jinja

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

var (
	// The groups are a key, the flags with the width and precision, and the verb.
	percentField = regexp.MustCompile(`(?s)%(?:\(([^()]*)\))?([-+ 0]*\d{0,3}(?:\.\d{1,2})?)(.?)`)
	// The groups are an index or a keyword, and a conversion.
	braceField = regexp.MustCompile(`\{\{|\}\}|\{(\w*)(![rs])?\}|[{}]`)
)

// substitute returns t with what field makes of each match and its groups.
func (r *renderer) substitute(t Text, pattern *regexp.Regexp, field func(match Text, groups []string) Text) Text {
	r.spend(len(t.s)) // a regular expression is slower than a copy
	b, done := r.builder(), 0
	for _, at := range pattern.FindAllStringIndex(t.s, -1) {
		match := r.cut(t, at[0], at[1])
		b.write(r.cut(t, done, at[0]))
		b.write(field(match, pattern.FindStringSubmatch(match.s)))
		done = at[1]
	}
	b.write(r.cut(t, done, len(t.s)))
	return b.text()
}

// percentFormat is Python's format % v.
func (r *renderer) percentFormat(format, v Value) Text {
	if is[markup](format) {
		panic(unsupported("%% on %s", typeName(format)))
	}
	// Python lets anything with a subscript go unused, taking it for a source of keys.
	values, keyed := []Value{v}, is[*dict](v) || isUndefined(v)
	if s, ok := v.(*sequence); ok && s.kind == tupleKind {
		values = s.items
	} else if ok {
		keyed = s.indexed()
	}
	text := r.substitute(asText(format), percentField, func(match Text, groups []string) Text {
		var value Value
		switch {
		case match.s == "%%":
			return r.cut(match, 0, 1)
		case strings.HasPrefix(match.s, "%(") && groups[3] != "(":
			var ok bool
			if value, ok = asDict(v).byHash(groups[1]); !ok {
				panic(fail("the format has no value for %.40s", match.s))
			}
			values = nil
		case len(values) == 0:
			panic(fail("the format has too few values"))
		default:
			value, values = values[0], values[1:]
		}
		return r.convert(value, groups[2], groups[3])
	})
	if len(values) > 0 && !keyed {
		panic(fail("the format has too many values"))
	}
	return text
}

// convert formats one value for %.
func (r *renderer) convert(v Value, flags, verb string) Text {
	switch {
	case verb == "s" && flags == "":
		return r.str(v)
	case verb == "r" && flags == "":
		return r.repr(v)
	case verb == "c" && flags == "":
		if t, ok := toText(v); ok && r.length(t) == 1 {
			return t
		}
		// A number has no origin, and may have been read from a message.
		return NewText(character(asInt(v)), Data)
	case (verb == "d" || verb == "i") && !strings.Contains(flags, "."):
		if f, ok := v.(float64); ok {
			v = truncate(f)
		}
		return plain(fmt.Sprintf("%"+flags+"d", asInt(v)))
	case verb == "x" && !strings.Contains(flags, "."):
		return plain(fmt.Sprintf("%"+flags+"x", asInt(v)))
	case verb == "f" && !math.IsInf(asFloat(v), 0) && !math.IsNaN(asFloat(v)):
		return plain(fmt.Sprintf("%"+flags+"f", asFloat(v)))
	}
	panic(unsupported("the format %%%s%s", flags, verb))
}

func formatFilter(r *renderer, v Value, a arguments) Value {
	format := like(v, r.str(v))
	if len(a.positional) == 0 && len(a.keywords) > 0 {
		return r.percentFormat(format, r.keywords(a))
	}
	return r.percentFormat(format, tuple(a.unnamed()...))
}

// formatMethod is Python's str.format, without format specifications.
func formatMethod(r *renderer, t Text, a arguments) Value {
	keywords, automatic, numbered := r.keywords(a), 0, false
	return r.substitute(t, braceField, func(match Text, groups []string) Text {
		switch match.s {
		case "{{", "}}":
			return r.cut(match, 0, 1)
		case "{", "}":
			panic(unsupported("a field of format other than {}, {0} or {name}"))
		}
		v, ok := keywords.byHash(groups[1])
		if strings.Trim(groups[1], "0123456789") == "" {
			i, _ := strconv.Atoi(groups[1])
			if groups[1] == "" {
				i, automatic = automatic, automatic+1
			} else {
				numbered = true
			}
			if ok = i < len(a.positional) && (automatic == 0 || !numbered); ok {
				v = a.positional[i]
			}
		}
		if !ok {
			panic(fail("the format has no value for %.40s", match.s))
		} else if groups[2] == "!r" {
			return r.repr(v)
		}
		return r.str(v)
	})
}
